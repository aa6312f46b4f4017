/*
 * Decides the verdict of every packet in a burst, and rewrites those that are forwarded.
 *
 * forward_packet() is the definition. The vector variants only prove, for many packets at once,
 * that a packet is plain transit, to a neighbour or a blackhole, and hand it any other.
 */
#pragma once

#include <rte_mbuf.h>

#include "fwd/packet/parse.h"
#include "fwd/packet/reason.h"
#include "fwd/policy/route_rules.h"
#include "fwd/table/flow.h"

/* The logical port by which a packet leaves, or LOGICAL_PORTS plus the reason that it does not. */
typedef uint8_t verdict_t;

enum {
	VERDICT_HELD = 0x7f,     /* it must wait for earlier packets; held_note() has its verdict */
	VERDICT_UNSERVED = 0x80, /* added to PUNT_LOCAL's: no service may take the packet */
};

static_assert((int)LOGICAL_PORTS + REASONS <= VERDICT_HELD, "verdicts differ");

/* What a packet for the router is to fwd's services, in the terms of conntrack. */
enum service_claim {
	CLAIM_NONE,
	CLAIM_STRAY, /* a service would take it, but it neither opens nor belongs to a connection */
	CLAIM_NEW,
	CLAIM_ESTABLISHED,
	CLAIM_RELATED, /* an ICMP error about a connection */
};

/* Changes nothing. `packet` is sound and whole, and its destination is the router's. */
typedef enum service_claim claim_function(void *context, unsigned worker, const struct iface *in,
                                          const struct ip_packet *packet);

/* What the firewall made of a packet that was tried out. */
struct firewall_trace {
	uint32_t slot;  /* of the last rule or chain that gave it a verdict, or NO_SLOT */
	uint8_t action; /* enum rule_action: accept, drop or punt */

	struct route_trace route; /* what routed it, if ip rules did */
	uint32_t out;             /* the id of the iface that it leaves by */

	/* What conntrack made of it. flows_look_up() tells more of its connection. */
	bool is_tracked; /* it was looked up among the flows */
	bool has_flow, is_reply;
	bool is_translated; /* it leaves as flow_tuple_inverse() of the other direction's tuple */
};

struct burst {
	struct rte_mbuf *packets[BURST_MAX];
	verdict_t verdicts[BURST_MAX + 64]; /* the rest is scratch, for writing whole vectors */
	unsigned count;
};

/*
 * The tickets under which a worker holds packets back, as worker/hold.h tells: the open one, and
 * with `waiting` at 2 the one before it. With 0, nothing is ever held.
 */
struct hold_tickets {
	uint8_t open, waiting;
};

static inline bool ticket_is_waiting(const struct hold_tickets *tickets, uint8_t ticket)
{
	return (uint8_t)(tickets->open - ticket) < tickets->waiting;
}

/* One worker's means of forwarding. */
struct forwarder {
	const struct fib *fib;
	unsigned worker; /* which of an iface's counters are its own */
	bool is_trial;   /* its packets are only tried out, and make no neighbour seem in use */

	struct filter_pass *pass; /* room for the firewall's work; it starts zeroed */
	claim_function *claim;    /* NULL without services */
	void *claim_context;
	struct firewall_trace *trace; /* or NULL; filled in for a trial */
	uint32_t mark;                /* with which a trial's packet arrives */
	struct hold_tickets tickets;
	const struct iface *member; /* the twin by which a bond's packets have come in, or NULL */
};

/* For the packets that have come in by a twin: returns their logical port, or NULL if it is down.
 */
static inline const struct iface *forwarder_enter(struct forwarder *forwarder, unsigned port)
{
	const struct iface *twin = iface_of_port(&forwarder->fib->ifaces, port), *above;

	if (unlikely(twin == NULL || !twin->up))
		return NULL;
	forwarder->member = twin->bond != 0 ? twin : NULL;
	above = iface_above_twin(&forwarder->fib->ifaces, twin);
	return likely(above != NULL && above->up) ? above : NULL;
}

/* Returns memory for free(), or NULL. */
struct filter_pass *filter_pass_create(void);

/* Of a packet that has just got DROP_FIREWALL: the slot of the rule or chain that dropped it. */
static inline uint32_t dropping_slot(const struct rte_mbuf *packet)
{
	return packet->hash.usr;
}

struct held_note {
	verdict_t verdict;
	uint8_t ticket;
};

/* Of a packet that has just got VERDICT_HELD. */
static inline struct held_note *held_note(struct rte_mbuf *packet)
{
	return (struct held_note *)&packet->hash;
}

typedef struct flow *loose_flow_pointer_t __attribute__((aligned(4)));

/* Of one that has just got PUNT_FLOW_REROUTED: the flow to mark GATE_TRIED, if Linux gets it. */
static inline loose_flow_pointer_t *rerouted_flow(struct rte_mbuf *packet)
{
	return (loose_flow_pointer_t *)&packet->hash;
}

/*
 * Fills in `verdicts` for one packet or more that came in by `port`, from forwarder_enter().
 * Packets may be regrouped by family and by whether they are tagged, but keep their order within a
 * group. A forwarded packet is one segment, without padding; any other keeps its bytes.
 */
typedef void forward_function(const struct forwarder *forwarder, const struct iface *port,
                              struct burst *burst);

/*
 * Copies those of up to 64 packets whose bit is in `chosen` to `group`, which has room for `count`.
 * Returns how many.
 */
typedef size_t select_function(struct rte_mbuf **group, struct rte_mbuf *const *packets,
                               size_t count, uint64_t chosen);

/* Up to 64 packets from the services, as untagged frames that lack their MAC addresses. */
struct replies {
	struct rte_mbuf **packets;
	verdict_t *verdicts;
	size_t count;
	const struct adjacency *const *adjacencies;
	const struct iface *vrf; /* the device of the VRF that they are all sent in, or NULL */
};

/*
 * Runs the firewall on those of the replies that are in `chosen`, which are all of one family and
 * fit their adjacencies. Returns those that may leave, and gives the other chosen their verdicts.
 * It may replace a bond in a verdict by one of its members.
 */
typedef uint64_t reply_function(const struct forwarder *forwarder, struct replies replies,
                                uint64_t chosen, enum ip_family family);

reply_function filter_replies_baseline, filter_replies_avx2;
forward_function forward_burst_scalar, forward_burst_baseline, forward_burst_avx2;
select_function select_packets_baseline, select_packets_avx2;

verdict_t forward_packet(const struct forwarder *forwarder, const struct iface *port,
                         struct rte_mbuf *mbuf);

struct forward_variant {
	const char *name;
	forward_function *forward;
	select_function *select;
	reply_function *filter_replies;
};

/* The named variant, or the fastest for NULL. Returns NULL if this CPU cannot run it. */
const struct forward_variant *forward_variant_find(const char *name);

/* By id. */
static inline struct iface_counters *forwarder_counters(const struct forwarder *forwarder)
{
	return iface_counters_of(&forwarder->fib->ifaces, forwarder->worker);
}

static inline verdict_t verdict_of_reason(enum reason reason)
{
	return LOGICAL_PORTS + reason;
}

static inline bool verdict_is_port(verdict_t verdict)
{
	return verdict < LOGICAL_PORTS;
}

static inline enum reason reason_of_verdict(verdict_t verdict)
{
	return verdict % VERDICT_UNSERVED - LOGICAL_PORTS;
}
