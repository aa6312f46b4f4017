/*
 * The mirror's part for conntrack. It has a thread of its own, which alone writes the flow tables,
 * and which has no sockets while no family needs it. These functions are for the control thread.
 */
#pragma once

#include <pthread.h>

#include "fwd/mirror/conntrack/follower.h"
#include "fwd/policy/conntrack_needs.h"

struct conntrack_part {
	/* The control thread's wishes. Each raises `asked`, which the thread copies to `served`. */
	_Atomic unsigned families, muted, timed; /* a bit for each family: see entry_mirror */
	_Atomic uint64_t asked, served;
	atomic_bool is_stopping;

	/* What the thread tells of itself. */
	_Atomic unsigned followed;
	_Atomic int failure; /* -errno, or 0 */
	atomic_bool is_full, lacks_memory;
	_Atomic size_t bytes;

	int wake_fd, served_fd, epoll_fd;
	bool is_open, has_thread;
	pthread_t thread;
	struct conntrack_follower follower;
};

int conntrack_part_open(struct conntrack_part *part, const struct netns *netns, struct fib *fib,
                        int epoll_fd);
void conntrack_part_close(struct conntrack_part *part);
void conntrack_part_step(struct conntrack_part *part);

/* Whether all is done that was asked for, by the next two. */
bool conntrack_part_is_settled(const struct conntrack_part *part);

void conntrack_part_follow(struct conntrack_part *part,
                           const struct conntrack_needs needs[IP_FAMILIES]);

/* Asks that all which has happened in conntrack by now be applied. */
void conntrack_part_request_sync(struct conntrack_part *part);

/* Waits until it is settled. */
void conntrack_part_wait(struct conntrack_part *part);

/* Before any family is followed. */
void conntrack_part_configure(struct conntrack_part *part, struct conntrack_settings settings);

/* Ends the thread for good, and leaves the tables. The close does that too. */
void conntrack_part_stop(struct conntrack_part *part);
