/*
 * Listeners, as workers see them. A slot is in use while it has references: one for the handle, one
 * for each connection, and one for a worker that is looking. Without one, only the atomics may be
 * read.
 */
#pragma once

#include "sockrx/stack/watch.h"

struct sockrx_listener {
	struct {
		_Atomic uint32_t family_and_port;
		_Atomic uint64_t ip[2];
	} match;
	_Atomic bool open;
	struct sockrx *stack;
	struct sockrx_listen_config config;
	struct counter_set *worker_counters; /* one for each worker */

	_Atomic uint32_t references __rte_cache_aligned;
	_Atomic int64_t cookies_until;            /* a cookie sent earlier may yet come back */
	_Atomic(struct sockrx_socket *) arrivals; /* newest first; LISTENER_SHUT refuses more */
	_Atomic int32_t waiting;                  /* counted after arrival, so briefly too low */
	struct page_counts pages;
	struct waitq waitq;
	struct watch watch;

	/* Under the stack's lock. */
	struct sockrx_socket *ready; /* oldest first */
	uint64_t closed_totals[CALLER_COUNTERS];
};

/* A pointer that is no socket's. */
#define LISTENER_SHUT(listener) ((struct sockrx_socket *)(void *)(listener))

void listener_set_match(struct sockrx_listener *listener, const struct sockrx_address *address);

/* Whether any listener in use, open or not, has this address. */
bool listener_exists(const struct sockrx *stack, const struct sockrx_address *local);

/* Whether the open listener for an address has sent a SYN cookie that may yet come back. */
bool listener_expects_cookies(const struct sockrx *stack, const struct sockrx_address *local,
                              int64_t now);

/* Gives a reference to the open listener for an address, or NULL. */
struct sockrx_listener *listener_acquire(struct sockrx *stack, const struct sockrx_address *local);
void listener_release(struct sockrx_listener *listener);

bool listener_allows(const struct sockrx_listener *listener, const struct sockrx_address *peer);

/* Queues a socket for accept. Fails if the listener is shut. */
bool listener_offer(struct sockrx_listener *listener, struct sockrx_socket *socket);

/* sockrx_listener_shutdown, for a caller that holds the stack's lock. */
void listener_shut(struct sockrx_listener *listener);
