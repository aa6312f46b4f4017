/*
 * What sockrx has done and holds. For any thread but a worker; no call here holds a worker up.
 * Later versions add to the end of each enumeration.
 */
#pragma once

#include <sockrx/socket.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* sockrx_counter_help describes each. */
enum sockrx_counter {
	SOCKRX_READS,
	SOCKRX_READ_LOCKS,
	SOCKRX_BYTES_READ,
	SOCKRX_WRITES,
	SOCKRX_BYTES_WRITTEN,
	SOCKRX_LIMIT_SEND_MEMORY,
	SOCKRX_SEGMENTS_IN,
	SOCKRX_SEGMENTS_OUT,
	SOCKRX_BYTES_RECEIVED,
	SOCKRX_BYTES_COPIED,
	SOCKRX_BYTES_ACKED,
	SOCKRX_APPENDS,
	SOCKRX_WORKER_LOCKS,
	SOCKRX_WAKEUPS,
	SOCKRX_OUT_OF_ORDER,
	SOCKRX_RETRANSMISSIONS,
	SOCKRX_FAST_RECOVERIES,
	SOCKRX_TIMEOUTS,
	SOCKRX_TAIL_PROBES,
	SOCKRX_WINDOW_PROBES,
	SOCKRX_KEEPALIVES,
	SOCKRX_CHALLENGE_ACKS,
	SOCKRX_MTU_REDUCTIONS,
	SOCKRX_ESTABLISHED,
	SOCKRX_RESETS_IN,
	SOCKRX_RESETS_OUT,
	SOCKRX_PEERS_LOST,
	SOCKRX_HANDOFFS,
	SOCKRX_COOKIES_SENT,
	SOCKRX_COOKIES_ACCEPTED,
	SOCKRX_LIMIT_MBUFS,
	SOCKRX_LIMIT_TIME_WAIT,
	SOCKRX_LIMIT_OUTPUT_POOL,
	SOCKRX_REFUSED_NOT_ALLOWED,
	SOCKRX_REFUSED_CONNECTIONS,
	SOCKRX_REFUSED_MEMORY,
	SOCKRX_REFUSED_BACKLOG,
	SOCKRX_DROP_MALFORMED,
	SOCKRX_DROP_FRAGMENT,
	SOCKRX_DROP_CHECKSUM,
	SOCKRX_DROP_NO_CONNECTION,
	SOCKRX_DROP_SEQUENCE,
	SOCKRX_DROP_ACK,
	SOCKRX_DROP_PAWS,
	SOCKRX_DROP_DUPLICATE,
	SOCKRX_DROP_REASSEMBLY,
	SOCKRX_DROP_MEMORY,
	SOCKRX_DROP_HANDOFF,
	SOCKRX_DROP_ICMP,
	SOCKRX_LIMIT_STALLED,
	SOCKRX_CHECKS_DEFERRED,
	SOCKRX_COUNTERS
};

/* A name such as "drop_checksum", and a sentence. Both give NULL past the last counter. */
const char *sockrx_counter_name(enum sockrx_counter counter);
const char *sockrx_counter_help(enum sockrx_counter counter);

/* Each fills `values` with the first `count` counters. Totals include closed sockets. */
void sockrx_counters(struct sockrx *stack, uint64_t *values, unsigned count);
void sockrx_listener_counters(struct sockrx_listener *listener, uint64_t *values, unsigned count);
void sockrx_socket_counters(const struct sockrx_socket *socket, uint64_t *values, unsigned count);

enum sockrx_gauge {
	SOCKRX_CONNECTIONS,
	SOCKRX_HALF_OPEN,
	SOCKRX_TIME_WAIT,
	SOCKRX_MBUFS,
	SOCKRX_RECEIVE_MEMORY,
	SOCKRX_SEND_MEMORY,
	SOCKRX_GAUGES
};

/* Gives NULL past the last gauge. */
const char *sockrx_gauge_name(enum sockrx_gauge gauge);
uint64_t sockrx_gauge(const struct sockrx *stack, enum sockrx_gauge gauge);

enum sockrx_property {
	SOCKRX_UNREAD_BYTES,
	SOCKRX_UNACKED_BYTES, /* sent or still to send */
	SOCKRX_RTT_NS,
	SOCKRX_CWND_BYTES,
	SOCKRX_MSS_BYTES,
	SOCKRX_WORKER_INDEX,
};

/* Returns the value or -ENOPROTOOPT. */
int64_t sockrx_get(const struct sockrx_socket *socket, enum sockrx_property property);

/* The TCP state as RFC 9293 spells it, such as "CLOSE-WAIT". */
const char *sockrx_state(const struct sockrx_socket *socket);

/*
 * Visits every accepted socket that is not yet closed. Accept, close and totals wait meanwhile, so
 * `visit` may only inspect or abort the socket. `listener` may be closed: use it only to compare.
 */
void sockrx_list(struct sockrx *stack,
                 void (*visit)(void *context, const struct sockrx_listener *listener,
                               struct sockrx_socket *socket),
                 void *context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
