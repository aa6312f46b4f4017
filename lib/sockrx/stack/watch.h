/*
 * Readiness. A poller has a bit for each socket and listener, which anyone may set. A bit is only
 * a hint to look, so the handle's own state is the one truth, and there is no list to keep.
 */
#pragma once

#include "sockrx/stack/stack.h"

struct sockrx_poller {
	struct sockrx *stack;
	SLIST_ENTRY(sockrx_poller) link;
	bool open;          /* under the stack's lock */
	uint32_t resume_at; /* the bit that the next scan starts from, for fairness */
	int fd;        /* an eventfd or -1. A worker may hold it, so it lasts as the poller does */
	bool shows_fd; /* its present user has asked for it */

	struct waitq waitq __rte_cache_aligned;
	_Atomic bool interrupted;
	_Atomic bool fd_is_armed;                     /* the next wake-up makes it readable */
	_Atomic uint64_t hints[] __rte_cache_aligned; /* the listeners, then the sockets */
};

struct watch {
	_Atomic(struct sockrx_poller *) poller;
	_Atomic uint32_t events;
	_Atomic(void *) context;
};

uint32_t socket_bit(const struct sockrx_socket *socket);
uint32_t listener_bit(const struct sockrx_listener *listener);

/* These four return how many wake-ups they made. */
unsigned poller_wake(struct sockrx_poller *poller);

static inline unsigned poller_hint(struct sockrx_poller *poller, uint32_t bit)
{
	_Atomic uint64_t *word = &poller->hints[bit / 64];
	uint64_t mask = UINT64_C(1) << bit % 64;

	if (atomic_load(word) & mask)
		return 0;
	atomic_fetch_or(word, mask);
	return poller_wake(poller);
}

unsigned socket_wake_waiters(struct sockrx_socket *socket);
unsigned listener_wake_waiters(struct sockrx_listener *listener);

uint32_t socket_events(const struct sockrx_socket *socket);
uint32_t listener_events(const struct sockrx_listener *listener);

/* Whether a read waiting for the stream to reach `position` should go ahead. */
bool socket_readable_at(const struct sockrx_socket *socket, int64_t position);
bool socket_writable(const struct sockrx_socket *socket);

/* Records the first failure. The caller then wakes the waiters. */
void socket_fail(struct sockrx_socket *socket, int error);
