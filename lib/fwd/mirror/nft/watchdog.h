/*
 * The nftables thread hears nothing while it compiles, builds a large set or works off a backlog.
 * The watchdog is a second thread that only listens. If a transaction has to wait for the first, it
 * closes the gate, so no packet is judged by the ruleset that the transaction has replaced.
 *
 * It cannot read the catalog, which tells what a change concerns, so it punts everything. A thread
 * that is free takes a transaction within the grace, and opens only the gap that is needed. The
 * time that a transaction of elements takes itself is no waiting.
 */
#pragma once

#include <time.h>

#include "fwd/base/clock.h"
#include "fwd/linux/netlink.h"
#include "fwd/mirror/nft/gate.h"

/* The grace ends when either has passed. */
#define GRACE_OF_WORK (2 * NANOSECONDS_PER_MILLISECOND) /* in the thread's CPU time */
#define GRACE (50 * NANOSECONDS_PER_MILLISECOND)        /* for one that is blocked or starved */

struct watchdog_time {
	uint64_t wall, work;
};

/* What the watchdog has heard. It starts zeroed, and knows nothing of sockets or clocks. */
struct nft_watch {
	struct nft_gate *gate;
	uint32_t generation_id;               /* at the last NEWGEN */
	bool changes_rules, changes_elements; /* the transaction that is being announced does */

	bool has_news, is_waiting;
	struct nft_progress wanted, awaited; /* for all that was heard, and for the oldest of it */
	struct watchdog_time since;
};

/* A netlink_reader, whose context is the watch. */
void nft_watch_hear(const struct nlmsghdr *message, void *context);

/* Returns whether it has closed the gate. While `is_waiting`, it must be called again soon. */
bool nft_watch_judge(struct nft_watch *watch, struct watchdog_time now);

struct nft_watchdog {
	struct nft_watch watch;
	struct netlink notifications;
	int epoll_fd, stop_fd;
	int wake_fd; /* the watched thread's eventfd */
	clockid_t work_clock;

	bool is_open, has_thread;
	pthread_t thread;
};

/* `watchdog` is zeroed. Returns 0 or -errno; it must be closed either way, and before the gate. */
int nft_watchdog_open(struct nft_watchdog *watchdog, const struct netns *netns,
                      struct nft_gate *gate, int wake_fd);
void nft_watchdog_close(struct nft_watchdog *watchdog);

/* Starts its thread, unless that runs already. */
void nft_watchdog_start(struct nft_watchdog *watchdog, pthread_t watched);
