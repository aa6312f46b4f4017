/* A worker's own state, and the two lock-free lists on which other threads leave it work. */
#pragma once

#include "sockrx/base/alarms.h"
#include "sockrx/buffer/sockbuf.h"
#include "sockrx/stack/stack.h"
#include "sockrx/wire/segment.h"

enum request {
	REQUEST_LOOK = 1, /* bytes were read or written; also marks the socket as listed */
	REQUEST_FIN = 2,
	REQUEST_ABORT = 4,
	REQUEST_CLOSE = 8,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a cache line for each writer */
struct sockrx_worker {
	struct sockrx *stack;
	unsigned index;
	uint32_t mbuf_limit, inbox_limit;

	_Atomic(struct sockrx_socket *) requests __rte_cache_aligned;
	_Atomic(struct rte_mbuf *) inbox; /* segments that arrived at other workers */
	_Atomic uint32_t inbox_count;

	int64_t now __rte_cache_aligned;
	struct alarms alarms;           /* has every connection in the table */
	struct sockrx_socket *recent;   /* spares most segments a look-up */
	struct sockrx_socket *touched;  /* to be settled at the end of the burst */
	struct sockrx_socket *unserved; /* requests that were taken, and left for the next poll */
	_Atomic uint32_t mbufs;
	struct {
		int64_t refill_at;
		unsigned left;
	} resets;
	struct mbuf_batch output, garbage;
	struct tally tally;
};

/* For any thread. After REQUEST_CLOSE the socket is the worker's alone. */
void worker_request(struct sockrx_socket *socket, enum request request);
void worker_wake(const struct sockrx_worker *worker);

/* Takes the segment's mbuf to the worker that owns its flow. */
void worker_hand_off(struct sockrx_worker *worker, unsigned owner, struct segment *segment);
void worker_read_inbox(struct sockrx_worker *worker);
void worker_drop_inbox(struct sockrx_worker *worker);

/* Takes up to MBUF_BATCH packets through TCP. */
void worker_receive(struct sockrx_worker *worker, struct rte_mbuf **packets, unsigned count);

/* Has tcp_settle called for the socket before the worker's call returns. */
void worker_touch(struct sockrx_socket *socket);
void worker_settle(struct sockrx_worker *worker);

/* Gives an mbuf with the segment's headers, or NULL; worker_transmit sends it with its payload. */
struct rte_mbuf *worker_start_packet(struct sockrx_worker *worker, struct segment *segment);
void worker_transmit(struct sockrx_worker *worker, const struct segment *segment,
                     struct rte_mbuf *packet);

/* Settles, sends and frees: the end of every call into a worker. */
void worker_finish(struct sockrx_worker *worker);

static inline void worker_count(struct sockrx_worker *worker, enum sockrx_counter counter)
{
	counter_add(&worker->tally.values[counter], 1);
}

static inline uint32_t worker_mbufs(const struct sockrx_worker *worker)
{
	return atomic_load_explicit(&worker->mbufs, memory_order_relaxed);
}

static inline void worker_pin(struct sockrx_worker *worker, int64_t mbufs)
{
	atomic_store_explicit(&worker->mbufs, worker_mbufs(worker) + mbufs, memory_order_relaxed);
}
