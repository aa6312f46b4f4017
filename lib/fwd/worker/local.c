#include "fwd/worker/local.h"

#include "fwd/base/simd.h"
#include "fwd/forward/egress.h"
#include "fwd/worker/dispatch.h"
#include "fwd/worker/nic_checksum.h"

static_assert((int)DISPATCH_SLICE <= LOCAL_OFFER_MAX, "a whole slice may be for the router");

/* False for a link-local peer on a VLAN: a reply knows only its port, and no route leads there. */
static bool could_be_answered(const uint8_t *frame)
{
	return !frame_is_tagged(frame) ||
	       read_be16(frame + TAG_BYTES + FRAME_TYPE) != RTE_ETHER_TYPE_IPV6 ||
	       !ipv6_is_link_local(frame + TAG_BYTES + IPV6_SOURCE);
}

unsigned local_offer(struct worker *worker, unsigned port, struct rte_mbuf **frames, unsigned count)
{
	const struct local_service *service = worker->service;
	struct rte_mbuf *packets[LOCAL_OFFER_MAX];
	unsigned offered = 0, kept = 0, declined;

	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = frames[i];
		const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);

		if (unlikely(!could_be_answered(frame))) {
			frames[kept++] = mbuf;
			continue;
		}
		mbuf->port = port;
		mbuf->l2_len = FRAME_IP + (frame_is_tagged(frame) ? TAG_BYTES : 0);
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

/* Sixteen bytes must be readable at `peer`. */
static uint16_t nexthop_towards(const struct worker *worker, enum ip_family family,
                                const uint8_t *peer, unsigned port)
{
	const struct iface *iface = iface_of_port(&worker->forwarder.fib->ifaces, port);
	bool is_link_local = family == IPV6 && ipv6_is_link_local(peer);

	if (is_link_local || iface == NULL || !iface_is_plainly_routed(iface, family))
		return NEXTHOP_SLOW;
	return table_lookup(&worker->forwarder.fib->tables[family], peer);
}

/* One slice of local_send()'s packets. */
struct reply_routes {
	const struct adjacency *routes[DISPATCH_SLICE], *adjacencies[DISPATCH_SLICE];
	uint64_t sendable[IP_FAMILIES];
};

/* Returns the verdict that the packet gets unless the firewall stops it. */
static verdict_t route_reply(struct worker *worker, struct rte_mbuf *packet,
                             struct reply_routes *found, size_t i)
{
	uint8_t *frame = (uint8_t *)rte_pktmbuf_prepend(packet, FRAME_IP);
	enum ip_family family = frame[FRAME_IP] >> 4 == 4 ? IPV4 : IPV6;
	uint16_t nexthop =
		nexthop_towards(worker, family, frame + destination_offset(family), packet->port);
	const struct fib *fib = worker->forwarder.fib;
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
	if (adjacency->kind == ADJACENCY_UNRESOLVED)
		return verdict_of_reason(PUNT_REPLY_UNRESOLVED);
	if (adjacency->kind == ADJACENCY_SLOW_EGRESS ||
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

void local_send(struct worker *worker, struct rte_mbuf **packets, unsigned count)
{
	while (count > 0) {
		unsigned port = packets[0]->port, taken = 0;
		verdict_t verdicts[DISPATCH_SLICE] = {0};
		struct reply_routes found;

		found.sendable[IPV4] = found.sendable[IPV6] = 0;
		for (; taken < RTE_MIN(count, RTE_DIM(verdicts)) && packets[taken]->port == port;
		     taken++)
			verdicts[taken] = route_reply(worker, packets[taken], &found, taken);
		address_replies(worker,
		                (struct replies){packets, verdicts, taken, found.adjacencies, NULL},
		                &found);
		counter_add(&worker->counters[port].generated, taken);
		dispatch_slice(worker, port, packets, verdicts, taken);
		packets += taken;
		count -= taken;
	}
}

struct route_metrics local_metrics(const struct worker *worker, const struct ip_address *peer,
                                   unsigned port)
{
	uint16_t nexthop = nexthop_towards(worker, peer->family, peer->bytes, port);
	const struct adjacency *route =
		nexthop_adjacency(&worker->forwarder.fib->nexthops, nexthop);
	const struct iface *iface = iface_of_port(&worker->forwarder.fib->ifaces, port);
	unsigned max_frame = adjacency_surest_frame(route);
	unsigned port_mtu = iface != NULL ? iface->mtu : RTE_ETHER_MTU;
	struct route_metrics metrics = route->metrics;

	if (max_frame != 0)
		metrics.mtu = max_frame - FRAME_IP;
	else if (metrics.mtu == 0 || metrics.mtu > port_mtu)
		metrics.mtu = port_mtu;
	return metrics;
}
