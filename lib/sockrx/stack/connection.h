/*
 * A connection, laid out by who writes it: its worker, its reader or its writer.
 *
 * Sequence numbers exist only on the wire. Inside, a position is a 64-bit offset into the stream,
 * which cannot wrap: the SYN is at -1, the first byte at 0, and the FIN after the last byte.
 */
#pragma once

#include "sockrx/stack/listener.h"
#include "sockrx/stack/tcb.h"
#include "sockrx/stack/worker.h"

enum ended {
	ENDED_BY_PEER = 1, /* set after the last byte is published */
	ENDED_READING = 2,
	ENDED_WRITING = 4,
};

/* The limit that a socket counts against. */
enum charge {
	CHARGE_HALF_OPEN,
	CHARGE_CONNECTION,
	CHARGE_TIME_WAIT
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a cache line for each writer */
struct sockrx_socket {
	struct watch watch; /* outlives the connection: a poller with a stale hint may look at it */

	/* These outlive it too, for flows_have. */
	_Atomic(struct sockrx_socket *) next_in_bucket;
	_Atomic uint64_t flow_hash;

	/* Fixed, or seldom written. */
	struct sockrx *stack;
	struct sockrx_worker *worker;
	struct sockrx_listener *listener;
	struct tcp_flow flow;
	uint32_t rcvbuf, sndbuf;
	bool generic;
	_Atomic int error;
	_Atomic uint32_t ended;
	_Atomic int64_t low_water, recv_timeout, send_timeout, busy_poll;
	struct sockrx_socket *next_arrival;
	LIST_ENTRY(sockrx_socket) accepted_link;

	struct sockbuf inbound, outbound;

	/* What the worker publishes to callers, besides inbound.tail. */
	_Atomic int64_t acked __rte_cache_aligned;
	_Atomic int64_t stalled_at; /* no more can arrive until the bytes below this are read */
	struct waitq readable, writable;

	struct {
		struct timed_lock lock; /* the socket's lock: it excludes only other readers */
		struct cursor cursor;
		int64_t lent;
		_Atomic uint64_t reads, locks;
		/* What the worker reads is kept apart from what changes during a read. */
		_Atomic int64_t head __rte_cache_aligned;
		_Atomic int64_t wanted;
		/* Where it has found a wrong checksum, and the repair that will mend that. */
		_Atomic int64_t bad_checksum_at;
		_Atomic uint32_t awaited_repair;
	} reader;

	struct {
		struct timed_lock lock;
		_Atomic int64_t resume_at; /* writable again once this is acknowledged */
		_Atomic uint64_t writes, short_of_memory;
	} writer __rte_cache_aligned;

	struct timed_lock buffer_lock __rte_cache_aligned; /* FreeBSD's socket-buffer mutex */

	_Atomic uint32_t requests __rte_cache_aligned;
	struct sockrx_socket *next_request;

	/* The worker's own; others only read the atomics, for statistics. */
	struct tcp tcp __rte_cache_aligned;
	struct share mbuf_share; /* set once established */
	struct bucket *bucket;
	struct sockrx_socket *next_dirty;
	struct alarm alarm;
	enum charge charge;
	bool dirty;
	bool held; /* by a listener's queue or a handle */
	_Atomic int64_t stat_rtt, stat_cwnd, stat_mss;
	struct counter_set counters;
};

static inline void listener_add(struct sockrx_listener *listener, struct sockrx_worker *worker,
                                enum sockrx_counter counter, uint64_t amount)
{
	counter_add(&listener->worker_counters[worker->index].values[counter], amount);
	counter_add(&worker->counters.values[counter], amount);
}

static inline void socket_add(struct sockrx_socket *socket, enum sockrx_counter counter,
                              uint64_t amount)
{
	counter_add(&socket->counters.values[counter], amount);
	listener_add(socket->listener, socket->worker, counter, amount);
}

static inline void socket_count(struct sockrx_socket *socket, enum sockrx_counter counter)
{
	socket_add(socket, counter, 1);
}

/* How far a read may go. */
static inline int64_t socket_readable_end(const struct sockrx_socket *socket)
{
	uint32_t repairs = atomic_load(&socket->inbound.repairs);

	return atomic_load(&socket->reader.awaited_repair) == repairs + 1
	               ? atomic_load(&socket->reader.bad_checksum_at)
	               : atomic_load(&socket->inbound.tail);
}

/* Counts mbufs that the socket has begun, or ceased, to keep between calls. */
static inline void socket_pin(struct sockrx_socket *socket, int32_t mbufs)
{
	if (mbufs)
		share_add_alone(&socket->mbuf_share, mbufs);
}

/* Adds the socket's first CALLER_COUNTERS counters to `totals`. */
static inline void socket_sum_calls(const struct sockrx_socket *socket, uint64_t *totals)
{
	totals[SOCKRX_READS] += atomic_load(&socket->reader.reads);
	totals[SOCKRX_READ_LOCKS] += atomic_load(&socket->reader.locks);
	totals[SOCKRX_BYTES_READ] += atomic_load(&socket->reader.head);
	totals[SOCKRX_WRITES] += atomic_load(&socket->writer.writes);
	totals[SOCKRX_BYTES_WRITTEN] += atomic_load(&socket->outbound.tail);
	totals[SOCKRX_LIMIT_SEND_MEMORY] += atomic_load(&socket->writer.short_of_memory);
}
