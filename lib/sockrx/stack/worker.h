/* A worker's own state, and the two lock-free lists on which other threads leave it work. */
#pragma once

#include "sockrx/base/alarms.h"
#include "sockrx/buffer/sockbuf.h"
#include "sockrx/stack/stack.h"
#include "sockrx/wire/segment.h"

enum socket_request {
	REQUEST_UPDATE = 1, /* bytes were read or written; also marks the socket as listed */
	REQUEST_FIN = 2,
	REQUEST_ABORT = 4,
	REQUEST_CLOSE = 8,
	REQUEST_CHECK = 16, /* the reader has found a wrong checksum */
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
	struct alarms alarms;         /* has every connection in the table */
	struct sockrx_socket *recent; /* the last one found, which spares most look-ups */
	struct sockrx_socket *dirty;  /* to be flushed at the end of the burst */
	struct sockrx_socket
		*pending_requests; /* requests that were taken, and left for the next poll */
	struct rte_mempool *pool;  /* for output */
	uint32_t packet_room;      /* in its mbufs */
	uint16_t ip_id;
	_Atomic int32_t mbufs;                        /* that its sockets keep */
	_Atomic int32_t *listener_mbufs, *peer_mbufs; /* the same, by listener and by peer */
	struct {
		int64_t refill_at;
		unsigned left;
	} resets;
	struct mbuf_batch output, to_free;
	struct counter_set counters;
};

/* For any thread. After REQUEST_CLOSE the socket is the worker's alone. */
void worker_request(struct sockrx_socket *socket, enum socket_request request);
void worker_wake(const struct sockrx_worker *worker);

/* Has tcp_flush called for the socket before the worker's call returns. */
void worker_mark_dirty(struct sockrx_socket *socket);

/* Gives an mbuf with the segment's headers, or NULL; worker_transmit sends it with its payload. */
struct rte_mbuf *worker_start_packet(struct sockrx_worker *worker, struct segment *segment);
void worker_transmit(struct sockrx_worker *worker, const struct segment *segment,
                     struct rte_mbuf *packet);

/* Passes the packets that worker_transmit has queued to the `output` callback. */
void worker_flush_output(struct sockrx_worker *worker);

static inline void worker_count(struct sockrx_worker *worker, enum sockrx_counter counter)
{
	counter_add(&worker->counters.values[counter], 1);
}
