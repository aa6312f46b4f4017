#include "fwd/worker/local.h"

#include "fwd/base/simd.h"
#include "fwd/forward/egress.h"
#include "fwd/punt/raw_output.h"
#include "fwd/worker/dispatch.h"
#include "fwd/worker/nic_checksum.h"

static_assert((int)DISPATCH_SLICE <= LOCAL_OFFER_MAX, "a whole slice may be for the router");

enum {
	ORIGIN_SLOT_SHIFT = 8,
};

static_assert(PORTS_MAX <= 1 << ORIGIN_SLOT_SHIFT && VRF_SLOTS << ORIGIN_SLOT_SHIFT <= 1 << 16,
              "an origin fits an mbuf's port");

/* A reply knows only its port, and no route leads to a link-local peer on anything above that. */
static bool could_be_answered(const struct ip_packet *packet, const struct iface *in,
                              const struct iface *twin)
{
	return in == twin || packet->family == IPV4 ||
	       !(ipv6_is_link_local(packet->source) || ipv6_is_link_local(packet->destination));
}

/* The slot of the VRF in which the frame is offered, or NOT_OFFERED. `tag` is its tag's size. */
static int admit(const struct worker *worker, const struct iface *twin, const struct rte_mbuf *mbuf,
                 unsigned tag)
{
	const struct iface_table *ifaces = &worker->forwarder.fib->ifaces;
	const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
	const struct iface *above = twin != NULL ? iface_above_twin(ifaces, twin) : NULL;
	const struct iface *in = above != NULL ? iface_of_frame(ifaces, above, frame) : NULL;
	const bool is_ipv4 = read_be16(frame + tag + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4;
	const struct ip_packet packet =
		ip_parse_frame(frame + tag, mbuf->data_len - tag, is_ipv4 ? IPV4 : IPV6);

	if (unlikely(in == NULL || !could_be_answered(&packet, in, twin)))
		return NOT_OFFERED;
	return service_vrf_of_arrival(worker->service->vrfs, ifaces, in, &packet);
}

unsigned local_offer(struct worker *worker, unsigned port, struct rte_mbuf **frames, unsigned count)
{
	const struct iface *twin = iface_of_port(&worker->forwarder.fib->ifaces, port);
	const struct local_service *service = worker->service;
	struct rte_mbuf *packets[LOCAL_OFFER_MAX];
	unsigned offered = 0, kept = 0, declined;

	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = frames[i];
		const unsigned tag =
			frame_is_tagged(rte_pktmbuf_mtod(mbuf, const uint8_t *)) ? TAG_BYTES : 0;
		const int slot = admit(worker, twin, mbuf, tag);

		if (slot == NOT_OFFERED) {
			frames[kept++] = mbuf;
			continue;
		}
		mbuf->port = slot << ORIGIN_SLOT_SHIFT | port;
		mbuf->l2_len = FRAME_IP + tag;
		rte_pktmbuf_adj(mbuf, mbuf->l2_len);
		packets[offered++] = mbuf;
	}
	for (unsigned i = 0; i < offered; i++) {
		if (!nic_vouches_for_checksum(packets[i],
		                              worker->ports[port].negotiated.rx_offloads))
			packets[i]->ol_flags &= ~RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	}
	declined = service->take(service->context, worker->index, packets, offered, worker->now);
	counter_add(&worker->counters[port].consumed, offered - declined);
	for (unsigned i = 0; i < declined; i++) {
		(void)rte_pktmbuf_prepend(packets[i], packets[i]->l2_len);
		frames[kept++] = packets[i];
	}
	return kept;
}

/* What all replies of one origin share. */
struct reply_origin {
	unsigned port;
	const struct iface *iface; /* the port's or its bond's, or NULL */
	const struct iface *vrf;   /* the device, or NULL */
	bool has_lost_vrf;
};

static struct reply_origin origin_of(const struct worker *worker, unsigned origin)
{
	const struct iface_table *ifaces = &worker->forwarder.fib->ifaces;
	const unsigned port = origin % (1 << ORIGIN_SLOT_SHIFT), slot = origin >> ORIGIN_SLOT_SHIFT;
	const struct iface *twin = iface_of_port(ifaces, port);
	const struct iface *vrf = slot != SLOT_OF_MAIN_VRF
	                                  ? service_vrf_device(worker->service->vrfs, ifaces, slot)
	                                  : NULL;

	return (struct reply_origin){port, twin != NULL ? iface_above_twin(ifaces, twin) : NULL,
	                             vrf, slot != SLOT_OF_MAIN_VRF && vrf == NULL};
}

/* As for a socket of the router's that is bound to the VRF's device. `key` has the headers. */
static uint16_t nexthop_by_rules(const struct fib *fib, struct route_key key,
                                 const struct iface *vrf)
{
	const struct route_rules *rules = fib_rules(fib, key.family);

	if (vrf != NULL &&
	    (rules == NULL || rules->match_vrf_as_iif || !iface_is_plainly_routed(vrf, key.family)))
		return NEXTHOP_SLOW;
	route_key_set_vrf(&key, vrf);
	key.fields[ROUTE_IIF] = LOOPBACK_IFINDEX;
	key.fields[ROUTE_OIF] = key.fields[ROUTE_VRF];
	return route_look_up(fib, rules, &key, NULL);
}

/* NEXTHOP_DEEPER if it takes nexthop_by_rules(). Sixteen bytes must be readable at `peer`. */
static uint16_t nexthop_towards(const struct fib *fib, const struct reply_origin *origin,
                                enum ip_family family, const uint8_t *peer)
{
	if (unlikely(origin->has_lost_vrf))
		return NEXTHOP_NONE;
	if ((family == IPV6 && ipv6_is_link_local(peer)) || origin->iface == NULL ||
	    !iface_is_plainly_routed(origin->iface, family))
		return NEXTHOP_SLOW;
	if (unlikely(fib_rules(fib, family) != NULL || origin->vrf != NULL))
		return NEXTHOP_DEEPER;
	return table_lookup(&fib->tables[family], peer);
}

static uint16_t nexthop_of_frame(const struct fib *fib, const struct reply_origin *origin,
                                 const uint8_t *frame, unsigned length, enum ip_family family)
{
	const uint16_t nexthop =
		nexthop_towards(fib, origin, family, frame + destination_offset(family));
	struct ip_packet reply;

	if (likely(nexthop != NEXTHOP_DEEPER))
		return nexthop;
	reply = ip_parse_frame(frame, length, family);
	return nexthop_by_rules(fib, route_key_of(&reply), origin->vrf);
}

static uint16_t nexthop_of_tuple(const struct fib *fib, const struct reply_origin *origin,
                                 const struct flow_tuple *reply)
{
	struct route_key key = {.family = reply->destination.family};
	const uint16_t nexthop = nexthop_towards(fib, origin, key.family, reply->destination.bytes);

	if (likely(nexthop != NEXTHOP_DEEPER))
		return nexthop;
	route_key_set_address(&key, ROUTE_SOURCE, reply->source.bytes);
	route_key_set_address(&key, ROUTE_DESTINATION, reply->destination.bytes);
	key.fields[ROUTE_PROTOCOL] = reply->protocol;
	key.fields[ROUTE_PORTS] = (uint32_t)reply->source_port << 16 | reply->destination_port;
	return nexthop_by_rules(fib, key, origin->vrf);
}

/* One slice of local_send()'s packets. */
struct reply_routes {
	const struct adjacency *routes[DISPATCH_SLICE], *adjacencies[DISPATCH_SLICE];
	uint64_t sendable[IP_FAMILIES];
};

/* Returns the verdict that the packet gets unless the firewall stops it. */
static verdict_t route_reply(struct worker *worker, const struct reply_origin *origin,
                             struct rte_mbuf *packet, struct reply_routes *found, size_t i)
{
	uint8_t *frame = (uint8_t *)rte_pktmbuf_prepend(packet, FRAME_IP);
	enum ip_family family = frame[FRAME_IP] >> 4 == 4 ? IPV4 : IPV6;
	const struct fib *fib = worker->forwarder.fib;
	uint16_t nexthop = nexthop_of_frame(fib, origin, frame, packet->data_len, family);
	const struct adjacency *route = nexthop_adjacency(&fib->nexthops, nexthop);
	const struct adjacency *adjacency =
		egress_choose(fib, route, frame, packet->pkt_len, family);

	write_be16(frame + FRAME_TYPE, ether_type_of(family));
	if (likely(packet->pkt_len <= adjacency->max_frame)) {
		found->routes[i] = route;
		found->adjacencies[i] = adjacency;
		found->sendable[family] |= UINT64_C(1) << i;
		return adjacency->port;
	}
	if (adjacency->kind == ADJACENCY_UNRESOLVED) {
		/* The mirror resolves the gateway if the reply cannot: see routes_by_port(). */
		adjacency_mark_used(route);
		return verdict_of_reason(PUNT_REPLY_UNRESOLVED);
	}
	if (adjacency->kind == ADJACENCY_SLOW_EGRESS || adjacency->kind == ADJACENCY_VRF ||
	    (adjacency->kind == ADJACENCY_SLOW && nexthop >= NEXTHOP_SLOW))
		return verdict_of_reason(PUNT_REPLY_SLOW_ROUTE);
	return verdict_of_reason(DROP_REPLY_UNROUTABLE);
}

static void address_replies(struct worker *worker, struct replies replies,
                            const struct reply_routes *found)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		uint64_t leaving = found->sendable[family];

		if (leaving != 0 && fib_firewall(worker->forwarder.fib) != NULL)
			leaving = worker->filter_replies(&worker->forwarder, replies, leaving,
			                                 family);
		FOR_EACH_BIT(i, leaving) {
			struct rte_mbuf *packet = replies.packets[i];

			egress_address(&worker->forwarder, packet,
			               rte_pktmbuf_mtod(packet, uint8_t *), packet->pkt_len,
			               found->adjacencies[i]);
			adjacency_mark_used(found->routes[i]);
		}
	}
}

/* Whether a reply might take another way if its protocol and ports were not looked at. */
static bool is_way_by_port(const struct fib *fib, const struct iface *vrf,
                           const struct ip_packet *reply)
{
	const struct route_rules *rules = fib_rules(fib, reply->family);
	struct route_key key;
	uint16_t nexthop;

	if (rules == NULL || !(rules->fields & ROUTE_TRANSPORT_BITS))
		return false;
	key = route_key_of(reply);
	nexthop = nexthop_by_rules(fib, key, vrf);
	key.fields[ROUTE_PROTOCOL] = key.fields[ROUTE_PORTS] = 0;
	return nexthop == NEXTHOP_SLOW || nexthop != nexthop_by_rules(fib, key, vrf);
}

/* For a reply that Linux is to send. */
static void leave_note(const struct fib *fib, const struct iface *vrf, struct rte_mbuf *packet)
{
	uint8_t *frame = rte_pktmbuf_mtod(packet, uint8_t *);
	const struct ip_packet reply =
		ip_parse_frame(frame, packet->data_len, frame[FRAME_IP] >> 4 == 4 ? IPV4 : IPV6);
	const struct raw_output_note note = {vrf != NULL ? vrf->ifindex : 0,
	                                     is_way_by_port(fib, vrf, &reply)};

	memcpy(frame, &note, sizeof(note));
}

void local_send(struct worker *worker, struct rte_mbuf **packets, unsigned count)
{
	while (count > 0) {
		const uint16_t first = packets[0]->port;
		const struct reply_origin origin = origin_of(worker, first);
		unsigned taken = 0;
		verdict_t verdicts[DISPATCH_SLICE] = {0};
		struct reply_routes found;

		found.sendable[IPV4] = found.sendable[IPV6] = 0;
		for (; taken < RTE_MIN(count, RTE_DIM(verdicts)) && packets[taken]->port == first;
		     taken++)
			verdicts[taken] =
				route_reply(worker, &origin, packets[taken], &found, taken);
		address_replies(
			worker,
			(struct replies){packets, verdicts, taken, found.adjacencies, origin.vrf},
			&found);
		for (unsigned i = 0; i < taken; i++) {
			if (unlikely(!verdict_is_port(verdicts[i])) &&
			    reason_is_reply(reason_of_verdict(verdicts[i])))
				leave_note(worker->forwarder.fib, origin.vrf, packets[i]);
		}
		counter_add(&worker->counters[origin.port].generated, taken);
		dispatch_slice(worker, origin.port, packets, verdicts, taken);
		packets += taken;
		count -= taken;
	}
}

struct route_metrics local_metrics(const struct worker *worker, const struct flow_tuple *reply,
                                   unsigned origin)
{
	const struct fib *fib = worker->forwarder.fib;
	const struct reply_origin from = origin_of(worker, origin);
	const struct adjacency *route =
		nexthop_adjacency(&fib->nexthops, nexthop_of_tuple(fib, &from, reply));
	unsigned max_frame = adjacency_surest_frame(route);
	unsigned port_mtu = from.iface != NULL ? from.iface->mtu : RTE_ETHER_MTU;
	struct route_metrics metrics = route->metrics;

	if (max_frame != 0)
		metrics.mtu = max_frame - FRAME_IP;
	else if (metrics.mtu == 0 || metrics.mtu > port_mtu)
		metrics.mtu = port_mtu;
	return metrics;
}
