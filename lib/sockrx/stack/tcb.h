/*
 * The transmission control block: one connection's protocol state, with the names of RFC 9293
 * 3.3.1. Positions are stream offsets; times are the worker's.
 */
#pragma once

#include "sockrx/buffer/sockbuf.h"
#include "sockrx/wire/segment.h"

#define NEVER INT64_MAX

enum {
	RECENT_BLOCKS = 2 * SACK_BLOCKS,
	HYSTART_FLIGHTS = 16
};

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

/* What the handshake negotiated, and so all that a SYN cookie has to bring back. */
struct tcp_negotiated {
	uint32_t local_isn, peer_isn;
	uint32_t clock_offset;
	struct syn_options peer;
	bool timestamps;
	uint8_t window_shift; /* ours */
	uint16_t port;
};

/* Segments beyond a hole: single mbufs, ascending and disjoint, linked by `next`. */
struct reassembly {
	struct rte_mbuf *first, *last;
	uint32_t mbufs;
	unsigned recent_count;
	int64_t recent[RECENT_BLOCKS]; /* a byte of each range that grew lately, newest first */
	struct ranges ranges;
};

/* Of checksums that are left to the reader; see tcp/deferred.c. */
struct deferral {
	int64_t awaited; /* the reader must get this far by `due.check` */
	int64_t pause, paused_until;
};

struct receiver {
	int64_t rcv_nxt;
	int64_t last_ack_sent; /* the last `rcv_nxt` that the peer was told */
	int64_t rcv_wnd_end;   /* RCV.NXT + RCV.WND, at its highest so far */
	int64_t fin_at;
	uint32_t largest_segment;
	uint32_t quick_acks;
	bool ack_now;
	bool short_of_memory;
	uint32_t ts_recent; /* the peer's timestamp, to echo (RFC 7323) */
	int64_t ts_recent_at;
	struct range duplicate; /* to report once (RFC 2883) */
	struct deferral deferral;
	struct reassembly reassembly;
};

/* The variables of CUBIC (RFC 9438 4.1.2). Windows are in bytes. */
struct cubic {
	int64_t cwnd, ssthresh;
	int64_t epoch_at; /* when congestion avoidance began, or -1 */
	double w_max, seconds_to_peak, w_est;
	double fraction; /* of a byte, carried over to the next increase */
};

/* The variables of HyStart++ (RFC 9406 4.2). An RTT of 0 is unknown. */
struct hystart {
	int64_t round_end;
	int64_t min_rtt, last_min_rtt; /* of this round, and of the one before */
	int64_t css_baseline;          /* set during conservative slow start */
	uint32_t samples, css_rounds;
	uint32_t noted, forgotten; /* the ends of a ring */
	struct timed_flight {
		struct range span;
		int64_t sent_at;
	} flights[HYSTART_FLIGHTS];
};

/* The variables of proportional rate reduction (RFC 6937 3), in bytes. */
struct prr {
	int64_t recover_fs, delivered, out;
	int64_t window; /* stands in for cwnd during fast recovery */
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
 * nor in `sacked` is lost, and those below `high_rxt` have been sent again.
 */
struct sender {
	int64_t snd_una, snd_nxt;
	int64_t end; /* of the bytes written so far */
	bool closing;
	int64_t snd_wnd_end; /* SND.UNA + SND.WND */
	int64_t snd_wl1, max_snd_wnd;
	uint32_t mss;      /* the payload beside timestamps */
	uint32_t path_mss; /* what path MTU discovery has found, or 0 */
	bool may_fragment;
	int64_t black_hole_timeout; /* how long an MSS lowered for a black hole stays */
	struct cursor cursor;
	int64_t last_sent_at;
	int64_t window_used_until; /* what was sent below this made use of the congestion window */

	int64_t srtt, rttvar;
	int64_t timed_end, timed_at; /* the segment being timed, if timed_end is not 0 */
	enum loss_timer timer;
	uint32_t backoff, unanswered;
	bool rtt_is_stale;     /* nothing has been timed since a timer last fired */
	uint32_t kept_backoff; /* the backoff of those timers, kept until then */

	bool recovering;        /* fast recovery, as opposed to what follows a timeout */
	int64_t recovery_point; /* one episode of loss lasts until this is acknowledged */
	int64_t lost_end, high_rxt;
	int64_t snd_nxt_at_rxt; /* `snd_nxt` at the last retransmission */
	bool force_retransmit;  /* one retransmission may ignore the congestion window */
	bool probed;
	int64_t probe_end;
	uint32_t duplicate_acks;
	struct cubic cubic;
	struct prr prr;
	struct ranges sacked;
	struct hystart hystart;
};

struct tcp {
	_Atomic enum tcp_state state;
	struct tcp_negotiated negotiated;
	int64_t last_received_at, challenge_after;
	uint32_t keepalives;
	struct {
		int64_t loss, ack, check, resume, mtu, expiry;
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
