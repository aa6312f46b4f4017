/* One connection's protocol state. Positions are stream offsets; times are the worker's. */
#pragma once

#include "sockrx/buffer/sockbuf.h"
#include "sockrx/tcp/cubic.h"
#include "sockrx/wire/segment.h"

#define NEVER INT64_MAX

enum tcp_state {
	STATE_CLOSED,
	STATE_SYN_RECEIVED,
	STATE_ESTABLISHED,
	STATE_CLOSE_WAIT,
	STATE_LAST_ACK,
	STATE_FIN_WAIT_1,
	STATE_FIN_WAIT_2,
	STATE_CLOSING,
	STATE_TIME_WAIT,
};

/* All that a handshake settles, and so all that a SYN cookie has to bring back. */
struct terms {
	uint32_t local_isn, peer_isn;
	uint32_t clock_offset;
	struct tcp_offer peer;
	bool timestamps;
	uint8_t window_shift; /* ours */
	uint16_t port;
};

/* Segments beyond a hole: single mbufs, ascending and disjoint, linked by `next`. */
struct reassembly {
	struct rte_mbuf *first, *last;
	uint32_t mbufs;
	int64_t newest; /* leads the SACK blocks */
	struct ranges ranges;
};

struct receiver {
	int64_t next;
	int64_t acked; /* the last `next` that the peer was told */
	int64_t edge;  /* the furthest that the window has ever reached */
	int64_t fin_at;
	uint32_t largest_segment;
	uint32_t quick_acks;
	bool ack_now;
	bool short_of_memory;
	uint32_t timestamp; /* to echo */
	int64_t timestamp_at;
	struct range duplicate; /* to report once (RFC 2883) */
	struct reassembly reassembly;
};

enum loss_timer {
	TIMER_OFF,
	TIMER_REORDER,
	TIMER_TAIL_PROBE,
	TIMER_RTO,
	TIMER_PERSIST
};

/*
 * Loss is one model, whatever revealed it: every byte below `lost_end` that is neither acknowledged
 * nor in `sacked` is lost, and those below `repair_next` have been sent again.
 */
struct sender {
	int64_t unacked, next;
	int64_t end; /* of the bytes written so far */
	bool closing;
	int64_t edge, edge_sequence, largest_window;
	uint32_t mss;           /* the payload beside timestamps */
	int64_t guess_kept_for; /* the last MSS that was lowered without evidence */
	struct cursor cursor;
	int64_t last_sent_at;
	int64_t window_used_until; /* what was sent below this made use of the congestion window */

	int64_t srtt, rtt_variance;
	int64_t timed_end, timed_at; /* the segment being timed, if timed_end is not 0 */
	enum loss_timer timer;
	uint32_t backoff, unanswered;
	bool rtt_in_doubt;     /* nothing has been timed since a timer last fired */
	uint32_t kept_backoff; /* of those timers */

	bool recovering;    /* fast recovery, as opposed to what follows a timeout */
	int64_t recover_at; /* one episode of loss lasts until this is acknowledged */
	int64_t lost_end, repair_next;
	int64_t repair_mark; /* `next` at the last retransmission */
	bool repair_now;     /* one retransmission may ignore the congestion window */
	bool probed;
	int64_t probe_end;
	uint32_t duplicate_acks;
	struct cubic cubic;
	struct ranges sacked;
};

struct tcp {
	_Atomic enum tcp_state state;
	struct terms terms;
	int64_t heard_at, challenge_after;
	uint32_t keepalives;
	struct {
		int64_t loss, ack, resume, mtu, expiry;
	} due;
	struct receiver receiver;
	struct sender sender;
};

/* The position nearest to `near` that has this sequence number. */
static inline int64_t position_of(uint32_t sequence, uint32_t isn, int64_t near)
{
	return near + (int32_t)(sequence - isn - 1 - (uint32_t)near);
}

static inline uint32_t sequence_of(int64_t position, uint32_t isn)
{
	return isn + 1 + (uint32_t)position;
}
