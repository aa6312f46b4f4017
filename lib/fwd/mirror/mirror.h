/*
 * Follows Linux's links, routes and neighbours over netlink, into the tables that workers read.
 * For the control thread. It works in short turns, so that a large table holds up nothing else.
 */
#pragma once

#include "fwd/mirror/cause/interface.h"
#include "fwd/table/fib.h"

struct mirror;

/* A twin, or a VLAN on one, as Linux has it. */
struct interface_view {
	struct link link;
	struct interface_hooks hooks;

	/* Why transit must go through Linux: if it comes in by this interface, and if it leaves by
	 * it. */
	struct cause slow_causes[IP_FAMILIES], slow_egress;
	struct cause bypassed; /* would be among them, but for `bypass = tc` */

	struct iface iface; /* all this, as workers need it */
};

struct mirror_client {
	/*
	 * Called before the tables follow, so that a port is ready for what they then send it.
	 * Returns false if it has undone part of the change in Linux; the twin is then read again.
	 */
	bool (*twin_changed)(void *context, unsigned port, const struct interface_view *view);
	/* Whether `link` is still the port's twin, and not another that has come by its ifindex. */
	bool (*is_twin)(void *context, unsigned port, const struct link *link);
	void (*addresses_may_differ)(void *context); /* called at least once a tick */
	void *context;
};

struct mirror_stats {
	size_t routes[IP_FAMILIES];
	size_t neighbors, next_hops;
	size_t bytes;
	uint64_t resyncs;
	const char *bypassed[IP_FAMILIES]; /* what the fast path ignores by choice, or NULL */
};

struct mirror_settings {
	int ifindexes[PORTS_MAX]; /* the twins' */
	bool is_xdp[PORTS_MAX];   /* so the XDP program on the twin is fwd's own */
	unsigned port_count;
	unsigned bypass; /* a bit for each enum bypass_kind that transit is to escape */
};

/* Returns NULL with an error. */
struct mirror *mirror_create(const struct netns *netns, struct fib *fib,
                             const struct mirror_settings *settings, struct mirror_client client,
                             struct error *error);
void mirror_destroy(struct mirror *mirror);

/* Readable when Linux has news. */
int mirror_fd(const struct mirror *mirror);

enum mirror_progress {
	MIRROR_BUSY,    /* it needs another turn at once */
	MIRROR_UNSURE,  /* it will read the routes again at a later tick */
	MIRROR_IN_STEP, /* all that Linux had announced is in the tables */
};

/* Takes turns until all is read, and faster, before any worker has started. */
void mirror_load(struct mirror *mirror);

/* Takes one turn. */
enum mirror_progress mirror_work(struct mirror *mirror);

/* Every MIRROR_POLL_MILLISECONDS: looks for the firewalls and programs that come unannounced. */
#define MIRROR_POLL_MILLISECONDS 25
void mirror_poll(struct mirror *mirror);

/* Once a second: reads what changes in silence, and has Linux confirm the neighbours in use. */
void mirror_tick(struct mirror *mirror);

struct mirror_stats mirror_stats(const struct mirror *mirror);
