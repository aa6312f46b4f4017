/*
 * One direction of a conntrack entry: all that a packet of it reads and writes, in one cache line.
 * IPv6 has its addresses in a second line.
 *
 * The conntrack thread makes flows. Workers write the counters, the time of use, the way out and
 * TCP's numbers with plain stores, as one direction nearly always reaches one worker. Where two
 * share one, a count can be lost, and nothing else.
 */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "fwd/base/counter.h"
#include "fwd/table/flow_tuple.h"

enum {
	FLOW_TICKS_PER_SECOND = 10,
	UNANSWERED_PACKETS_MAX =
		64, /* more than TCP sends to a silent peer, with all its retries */
};

/* What keeps a flow's packets from the quickest loop. Any thread changes these, atomically. */
enum flow_gate {
	GATE_GONE = 1 << 0,      /* it is not in the table */
	GATE_LINUX = 1 << 1,     /* Linux must see every packet */
	GATE_UNREPLIED = 1 << 2, /* of a reply direction: Linux must see its first packet */
	GATE_DIVERTED = 1 << 3,  /* a packet is changing Linux's entry, which is not yet known */
	GATE_FRESH = 1 << 4,     /* earlier packets may still be on their way through Linux */
	GATE_HELD = 1 << 5,      /* and later ones wait for those, under the entry's ticket */
	GATE_TRIED = 1 << 6,     /* Linux was given a packet that leaves by the entry's `tried` */
	GATE_ASKED = 1 << 7,     /* the other end has sent a SYN, which a RST may refuse */

	GATES_SHUT = GATE_LINUX | GATE_UNREPLIED | GATE_DIVERTED,
};

/* A flow's `way` is one of these, or 1 + the iface_id() by which its packets may leave. */
#define WAY_ANY 0
#define WAY_UNKNOWN UINT32_MAX
#define WAY_FIRST (UINT32_MAX - 1) /* only an `uplink`: the first that a packet takes is right */

/* As they lie in a packet. An echo has its type, code and identifier for ports. */
struct flow_ends {
	uint32_t source, destination; /* IPv4 */
	uint32_t ports;
};

struct flow_addresses {
	uint8_t source[IP_ADDRESS_BYTES], destination[IP_ADDRESS_BYTES];
};

struct flow {
	/* These sixteen bytes lie as in an IPv4 packet from its TTL on, so one vector compares
	 * them. */
	_Alignas(64) _Atomic uint8_t gate;
	uint8_t protocol;
	_Atomic uint16_t status; /* conntrack's IPS_* bits */
	struct flow_ends arrives;

	/* What translation adds to each checksummed sum (RFC 1624), or 0 if it changes nothing. */
	uint16_t ip_delta, transport_delta;
	struct flow_ends leaves;

	counter_t packets, bytes; /* of IP */
	_Atomic uint32_t used_at; /* by flow_clock(), or 0 */
	_Atomic uint32_t way;
	_Atomic uint32_t ack, end; /* of the last TCP segment: what it acknowledged, and its end */
};

struct flow_ipv6 {
	struct flow flow;
	struct flow_addresses arrives, leaves;
};

/* What the two flows of a conntrack entry share, and few packets need. */
struct flow_entry {
	_Atomic uint32_t mark;

	/*
	 * Linux ends a masqueraded connection when it leaves by another interface. `uplink` is the
	 * ifindex that is known to be right, or a WAY_*. Workers write `tried`, and replace
	 * WAY_FIRST.
	 */
	_Atomic uint32_t uplink, tried;
	_Atomic uint8_t tickets[FLOW_DIRECTIONS]; /* workers': see GATE_HELD */

	/* The rest is the conntrack thread's. Times are by flow_clock(). */
	_Atomic uint16_t flags; /* enum entry_flag */
	uint32_t id;            /* Linux's; in a free entry, the number of the next */
	union {
		uint32_t made_at; /* unless it is TCP */

		/* Workers': flows_packets() just after the last segment with a zero window. */
		_Atomic uint32_t zero_window_at;
	};
	uint32_t asked_at;
	_Atomic uint32_t expires_at; /* about when Linux ends it, unless that sees packets */
};

enum entry_flag {
	ENTRY_ANNOUNCED = 1 << 0,   /* Linux sends events for it, so its end will be heard of */
	ENTRY_PROBED = 1 << 1,      /* it has been asked to send one */
	ENTRY_HELPED = 1 << 2,      /* it has a helper, SYN proxy or timeout policy, or is muted */
	ENTRY_ESTABLISHED = 1 << 3, /* TCP's state */
	ENTRY_CLOSING = 1 << 4,     /* likewise */
	ENTRY_LIBERAL = 1 << 5,     /* Linux no longer checks its windows */
	ENTRY_WAITED = 1 << 6,      /* the last pass found it diverted or tried */
	ENTRY_VERIFYING = 1 << 7,   /* if Linux still has it, `tried` is right */
	ENTRY_STALE = 1 << 8,       /* events were lost, and Linux has not told of it since */
	ENTRY_INHERITED =
		1 << 9, /* a dump brought it, so it may be muted by a rule that has gone */
	ENTRY_PASSED_PORT = 1 << 10, /* a worker saw its handshake */
	ENTRY_SURVIVED = 1 << 11,    /* Linux has kept it after one packet by another way */
};

_Static_assert(sizeof(struct flow) == 64 && sizeof(struct flow_ipv6) == 128, "whole cache lines");
_Static_assert(sizeof(struct flow_entry) == 32, "two to a cache line");

/* In ticks, and never 0. It costs a few nanoseconds, and no system call. */
static inline uint32_t flow_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * FLOW_TICKS_PER_SECOND +
	       (uint32_t)now.tv_nsec / (1000000000 / FLOW_TICKS_PER_SECOND) + 1;
}

static inline struct flow_ipv6 *flow_as_ipv6(const struct flow *flow)
{
	return (struct flow_ipv6 *)flow;
}

static inline bool flow_is_translated(const struct flow *flow)
{
	return flow->transport_delta != 0;
}

static inline uint32_t flows_packets(const struct flow *one, const struct flow *other)
{
	return one->packets + other->packets;
}

/*
 * Whether TCP's segments stay with Linux because no worker has seen the other end. fwd then does
 * not know what has been acknowledged, and Linux does. If many come, the answers take another way.
 */
static inline bool flow_is_unanswered(const struct flow *flow, const struct flow *opposite)
{
	return flow->protocol == IPPROTO_TCP && flow->gate & GATE_FRESH && opposite->used_at == 0 &&
	       flow->packets < UNANSWERED_PACKETS_MAX;
}

static inline uint32_t ports_of_tuple(const struct flow_tuple *tuple)
{
	return __builtin_bswap32((uint32_t)tuple->source_port << 16 | tuple->destination_port);
}

/* Writes all but the gate, for packets that arrive as one tuple and leave as the other. */
void flow_init(struct flow *flow, const struct flow_tuple *arrives,
               const struct flow_tuple *leaves);

/* The tuple that its packets arrive with. */
struct flow_tuple flow_tuple_of(const struct flow *flow, enum ip_family family);
