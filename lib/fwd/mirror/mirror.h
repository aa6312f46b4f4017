/*
 * Follows Linux's links, routes, rules, neighbours and nftables over netlink, into the tables that
 * workers read. For the control thread. It works in short turns, so that a large table holds up
 * nothing else.
 *
 * Each subfolder is a part with netlink sockets of its own, and with the same entry points:
 *   open        subscribes, and asks for a first resync. The part is zeroed. Returns 0 or -errno
 *   close       frees all, also after a failed open or none
 *   resync      has the coming steps read everything afresh
 *   step        handles some notifications, and does a bounded share of other work. Returns
 *               whether it needs another at once
 *   poll, tick  look for what Linux does not announce, as mirror_poll() and mirror_tick()
 *   is_settled  whether nothing is left to do, also at a later tick
 */
#pragma once

#include "fwd/mirror/link/link_part.h"

struct mirror;

struct mirror_stats {
	size_t routes[IP_FAMILIES]; /* of all tables */
	size_t ip_rules[IP_FAMILIES];
	size_t neighbors, next_hops;
	size_t bytes;
	uint64_t resyncs;
	const char *bypassed[IP_FAMILIES]; /* what the fast path ignores by choice, or NULL */
};

/* Returns NULL with an error. */
struct mirror *mirror_create(const struct netns *netns, struct fib *fib,
                             const struct link_settings *settings, struct link_client client,
                             struct error *error);
void mirror_destroy(struct mirror *mirror);

/*
 * The `bypass` of its settings. A change is in the tables once the mirror is no longer busy, and
 * what a ruleset may concern is punted until that has been compiled. A failure changes nothing.
 */
unsigned mirror_bypass(const struct mirror *mirror);
int mirror_set_bypass(struct mirror *mirror, unsigned bypass, struct error *error);

/* Readable when Linux has sent a notification. */
int mirror_fd(const struct mirror *mirror);

enum mirror_progress {
	MIRROR_BUSY,    /* it needs another turn at once */
	MIRROR_UNSURE,  /* it has work left for a later tick */
	MIRROR_IN_STEP, /* all that Linux had announced is in the tables */
};

/* Takes turns until all is read, and faster, before any worker has started. */
void mirror_load(struct mirror *mirror);

/* Takes one turn. */
enum mirror_progress mirror_work(struct mirror *mirror);

/* Every MIRROR_POLL_MILLISECONDS: looks for the firewalls and programs that come unannounced. */
#define MIRROR_POLL_MILLISECONDS 35
void mirror_poll(struct mirror *mirror);

/*
 * The first looks for all that Linux does not announce, also what only ticks look for. Part of that
 * runs on other threads, so it gives a ticket, never 0. The second tells whether a turn has taken
 * in the result, and nftables' commits are in force.
 */
uint64_t mirror_request_poll(struct mirror *mirror);
bool mirror_has_polled(const struct mirror *mirror, uint64_t ticket);

/* Once a second: reads what changes in silence, and has Linux confirm the neighbours in use. */
void mirror_tick(struct mirror *mirror);

struct mirror_stats mirror_stats(const struct mirror *mirror);
