/*
 * One direction of a conntrack entry: all that a packet of it reads and writes, in one cache line.
 * Only a translated IPv6 packet needs more. It leaves with the opposite flow's addresses and ports.
 *
 * The conntrack thread makes flows. Workers write the counters, the time of use, the uplink and
 * TCP's numbers with plain stores, as one direction nearly always reaches one worker. Where two
 * share one, a count can be lost, and nothing else.
 */
#pragma once

#include <linux/netfilter/nf_conntrack_common.h>
#include <stdatomic.h>
#include <time.h>

#include "fwd/base/counter.h"
#include "fwd/table/flow_tuple.h"

enum {
	FLOW_TICKS_PER_SECOND = 10,
	UNANSWERED_PACKETS_MAX =
		64,    /* more than TCP sends to a silent peer, with all its retries */
	FLOW_RUN = 64, /* entries whose flows of one direction lie side by side */
	HALF_LAP_BITS = 31,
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

/* An `uplink` is one of these, or the ifindex by which a flow's packets must leave. */
#define UPLINK_ANY 0
#define UPLINK_UNKNOWN UINT32_MAX
#define UPLINK_FIRST (UINT32_MAX - 1) /* the first that a packet takes is right */

/* As they lie in a packet. An echo has its type, code and identifier for ports. */
struct ipv4_ends {
	uint32_t source, destination, ports;
};

struct ipv6_ends {
	uint32_t ports;
	uint8_t source[IP_ADDRESS_BYTES], destination[IP_ADDRESS_BYTES];
};

/* Its order suits the vector code, which takes sixteen bytes at a time. */
struct ipv4_flow {
	struct ipv4_ends arrives;
	uint32_t for_ttl; /* unused: with `leaves`, it lies as a packet does from its TTL on */
	struct ipv4_ends leaves;
	_Atomic uint32_t uplink; /* the entry's, so that a packet need not read that */

	/* What translation adds to each checksummed sum (RFC 1624). */
	uint16_t ip_delta, transport_delta;
};

struct flow {
	_Alignas(64) _Atomic uint8_t gate;
	uint8_t protocol;
	_Atomic uint16_t status; /* conntrack's IPS_* bits */
	union {
		struct ipv4_flow ipv4;
		struct ipv6_ends ipv6; /* as its packets arrive */
	};

	counter_t bytes;           /* of IP */
	_Atomic uint32_t packets;  /* it wraps: see flow_packets() */
	_Atomic uint32_t used_at;  /* by flow_clock(), or 0 */
	_Atomic uint32_t ack, end; /* of the last TCP segment: what it acknowledged, and its end */
};

/* What the two flows of a conntrack entry share, and few packets need. */
struct flow_entry {
	_Atomic uint32_t mark;

	/*
	 * Linux ends a masqueraded connection when its original direction leaves by another
	 * interface than `uplink`. Workers write `tried`, and replace UPLINK_FIRST.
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
	uint32_t refreshed_for;      /* Linux's timeout allows for the packets up to this time */
	_Atomic uint32_t expires_at; /* about when Linux ends it, unless that sees packets */

	/* How often the top bit of each flow's `packets` has changed. */
	_Atomic uint16_t half_laps[FLOW_DIRECTIONS];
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

_Static_assert(sizeof(struct flow) == 64, "one cache line");

/* In ticks, and never 0. It costs a few nanoseconds, and no system call. */
static inline uint32_t flow_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * FLOW_TICKS_PER_SECOND +
	       (uint32_t)now.tv_nsec / (1000000000 / FLOW_TICKS_PER_SECOND) + 1;
}

/* The other direction of its entry. A table begins on a huge page: see FLOW_POSITION(). */
static inline struct flow *flow_opposite(const struct flow *flow)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the two differ in one bit of the address */
	return (struct flow *)((uintptr_t)flow ^ FLOW_RUN * sizeof(*flow));
}

static inline bool flow_is_translated(const struct flow *flow)
{
	return (flow->status & IPS_NAT_MASK) != 0;
}

/* The source and then the destination that its packets arrive with, as they lie in a packet. */
static inline const void *flow_old_addresses(const struct flow *flow, enum ip_family family)
{
	return family == IPV4 ? (const void *)&flow->ipv4.arrives : flow->ipv6.source;
}

static inline uint32_t flow_old_ports(const struct flow *flow, enum ip_family family)
{
	return family == IPV4 ? flow->ipv4.arrives.ports : flow->ipv6.ports;
}

/* The source or destination that its packets leave with, as it lies in a packet. */
static inline const void *flow_new_address(const struct flow *flow, enum ip_family family,
                                           bool is_source)
{
	if (family == IPV4)
		return is_source ? &flow->ipv4.leaves.source : &flow->ipv4.leaves.destination;
	return is_source ? flow_opposite(flow)->ipv6.destination : flow_opposite(flow)->ipv6.source;
}

/* Likewise their ports. An echo keeps its type and code. */
static inline uint32_t flow_new_ports(const struct flow *flow, enum ip_family family, bool is_echo)
{
	uint32_t answer;

	if (family == IPV4)
		return flow->ipv4.leaves.ports;
	answer = flow_opposite(flow)->ipv6.ports;
	return is_echo ? (answer & ~UINT16_MAX) | (flow->ipv6.ports & UINT16_MAX)
	               : answer << 16 | answer >> 16;
}

/* The whole count. `half_laps` may be one behind, and the top bit of `packets` shows if it is. */
static inline uint64_t flow_packets(const struct flow *flow, unsigned half_laps)
{
	const uint64_t known = (uint64_t)half_laps << HALF_LAP_BITS;

	return known + (uint32_t)(flow->packets - known);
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
