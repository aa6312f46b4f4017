/* The conntrack thread's work: its sockets, its dumps and its passes. For that thread alone. */
#pragma once

#include "fwd/linux/subscription.h"
#include "fwd/mirror/conntrack/entries.h"

/* A walk over all entries, a share in each turn. */
struct upkeep_pass {
	bool is_running, is_thorough;
	bool is_urgent; /* after lost events: it visits only what is open, and a whole pass follows
	                 */
	unsigned family;
	uint32_t next;
	uint64_t due; /* of the next, by clock_now() */
};

struct conntrack_follower {
	struct entry_mirror entries;
	struct fib *fib;
	struct reclaim reclaim;
	int epoll_fd;

	unsigned families; /* a bit for each that is followed. With none, the sockets are closed */
	unsigned undumped; /* likewise */
	int dumping;       /* a family, or -1 */
	uint64_t refill_due;
	struct upkeep_pass pass;
	unsigned drains; /* turns in a row that have left no event, dump or thorough pass */
	counter_t resyncs;
	bool had_events; /* in the last turn */

	struct subscription events;
	struct netlink requests, dump, address_changes, address_requests;
};

/* `follower` is zeroed. Its sockets join `epoll_fd`. */
void follower_init(struct conntrack_follower *follower, const struct netns *netns, struct fib *fib,
                   int epoll_fd);

/* Starts and stops following. After a failure, as -errno, it follows none. */
int follower_choose(struct conntrack_follower *follower, unsigned families);

/* Has `drains` count from nothing, and reach 2 once all that has happened by now is applied. */
void follower_begin_sync(struct conntrack_follower *follower);

/* Returns the milliseconds until the next is due unless a socket is readable, or -errno. */
int follower_turn(struct conntrack_follower *follower);

/* requests.c: sends all that `entries` has left, and applies the answers. Returns 0 or -errno. */
int requests_send(struct entry_mirror *entries, struct netlink *netlink);
