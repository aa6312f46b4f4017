/*
 * What the threads share.
 *
 * Sockets, listeners and pollers keep their type and address for the life of the stack, so a worker
 * may hold a stale pointer to one and at worst cause a needless wake-up. `lock` is for ordinary
 * threads only. Whatever a worker shares with another thread is atomic.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "sockrx/base/slab.h"
#include "sockrx/base/sleep.h"
#include "sockrx/driver.h"
#include "sockrx/stats.h"

enum {
	SECRET_SIZE = 16,
	PEER_SLOTS = 1 << 14 /* what a peer holds of a listener's is counted by a keyed hash */
};

/* The counters below this are kept by the threads that call the socket half. */
#define CALLER_COUNTERS SOCKRX_SEGMENTS_IN

/* Each counter has one writer at a time. */
struct counter_set {
	_Atomic uint64_t values[SOCKRX_COUNTERS];
} __rte_cache_aligned;

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
	                      memory_order_relaxed);
}

/* The pages that connections hold beyond the first of each buffer. See base/share.h. */
struct page_counts {
	_Atomic int32_t receive, send;
};

struct bucket {
	_Atomic uint32_t owner; /* a worker's index plus one, or 0 */
	_Atomic uint32_t removals;
	_Atomic(struct sockrx_socket *) first;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a cache line for each writer */
struct sockrx {
	struct sockrx_config config;
	struct sockrx_worker *workers;
	struct bucket *buckets;
	uint32_t bucket_mask;
	struct sockrx_listener *listeners;
	_Atomic uint32_t listener_slots; /* ever used */
	_Atomic uint32_t open_listeners;
	_Atomic bool stopped;
	struct {
		uint8_t table[SECRET_SIZE], sequence[SECRET_SIZE], cookie[SECRET_SIZE];
	} secrets;

	struct slab sockets, blocks, receive_pages, send_pages;
	_Atomic uint32_t connections, half_open, time_wait;
	struct page_counts pages, peer_pages[PEER_SLOTS];

	pthread_mutex_t lock __rte_cache_aligned;
	LIST_HEAD(, sockrx_socket) accepted;
	SLIST_HEAD(, sockrx_poller) pollers;
	uint64_t closed_totals[CALLER_COUNTERS];
};

uint64_t keyed_hash(const uint8_t secret[SECRET_SIZE], const void *data, size_t size);

/* Zeroed memory on a cache line's boundary, for free(). */
void *calloc_aligned(size_t size);
