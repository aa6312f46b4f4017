/*
 * Looks for what changes on an interface without a notification: BPF programs, and some sysctls,
 * and which members a bond sends by.
 *
 * It has a thread of its own, because these requests wait for Linux's RTNL lock. Linux holds that
 * for a tenth of a second whenever any interface goes down under a full table, and route changes
 * must not wait so long. The thread only compares; the control thread reads and applies a change.
 * All functions are for the control thread.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "fwd/base/array.h"
#include "fwd/mirror/link/interface_table.h"

/* An interface as the control thread knows it. */
struct polled_interface {
	struct link link;
	struct cause tcx[DIRECTIONS];
	bool differs; /* from Linux's, as the round has found */
};

struct link_poller {
	const struct netns *netns; /* NULL until it is open */
	uint64_t begun, finished;  /* rounds; at most one is running */
	size_t polled;             /* where in the table the next round goes on */
	bool has_thread;
	pthread_t thread;
	sem_t begin;
	int end_fd; /* an eventfd, readable once a round has ended */

	/* The thread's, during a round. */
	_Atomic bool is_closing;
	ARRAY(struct polled_interface) interfaces;
	struct netlink netlink;
	_Atomic bool differs;
};

/* `poller` is zeroed. Returns 0 or -errno; it must be closed either way. */
int link_poller_open(struct link_poller *poller, const struct netns *netns, int epoll_fd);
void link_poller_close(struct link_poller *poller);

/* Begins a round over the twins, the bonds, and some others in turn. Does nothing during a round.
 */
void link_poller_begin(struct link_poller *poller, const struct interface_table *table);

/* Ends the round if the thread is done. Returns whether it has found a difference, or failed. */
bool link_poller_collect(struct link_poller *poller);
