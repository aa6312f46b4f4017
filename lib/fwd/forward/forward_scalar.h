/*
 * forward_packet()'s three steps, between which the firewall does its work. They are for one
 * packet, and only the last changes its frame.
 */
#pragma once

#include "fwd/forward/forward.h"

struct packet {
	const struct fib *fib;
	struct iface_counters *counters; /* NULL if it has been counted for its VLAN or macvlan */
	const struct iface *in; /* once it is on a VLAN, `frame` and `length` leave out the tag */
	uint8_t *frame;
	unsigned length; /* of the frame; without padding once the IP header has been checked */
	enum ip_family family;
	const uint8_t *destination; /* to route by: the frame's, unless NAT changes it */

	/* If ip rules or a VRF have a say. The firewall may give a key, as it has changed things.
	 */
	const struct route_rules *rules;
	const struct route_key *key;
	struct route_trace *trace; /* or NULL */
	uint32_t mark;

	uint16_t nexthop;
	const struct adjacency *route;     /* what the nexthop leads to */
	const struct adjacency *adjacency; /* the same, or the chosen member of a group */
};

static inline struct packet packet_arriving(const struct forwarder *forwarder,
                                            const struct iface *port)
{
	return (struct packet){forwarder->fib, forwarder_counters(forwarder), .in = port,
	                       .trace = forwarder->trace != NULL ? &forwarder->trace->route : NULL,
	                       .mark = forwarder->mark};
}

/* The Ethernet and IP headers: all that Linux checks before its prerouting hook. */
enum reason packet_check_arrival(struct packet *packet, struct rte_mbuf *mbuf);

/* The rest. It finds the `adjacency` also for some punts, which Linux would send by it. */
enum reason packet_check_route(struct packet *packet);

/* For a packet for which neither has found a reason. */
verdict_t packet_send(const struct forwarder *forwarder, const struct packet *packet,
                      struct rte_mbuf *mbuf);

/* forward_packet() for the pipeline, which may have counted the packet for its VLAN or macvlan. */
verdict_t forward_exception(const struct forwarder *forwarder, const struct iface *port,
                            struct rte_mbuf *mbuf, bool is_counted);
