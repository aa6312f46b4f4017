/*
 * What happens to one packet, in the order in which Linux would find it out. Only what Linux would
 * discard whatever its settings is dropped here; where a sysctl has a say, the packet is punted.
 */
#include <netinet/icmp6.h>
#include <netinet/in.h>

#include <rte_ip.h>

#include "fwd/forward/control_traffic.h"
#include "fwd/forward/egress.h"
#include "fwd/forward/filter.h"
#include "fwd/forward/forward_scalar.h"
#include "fwd/forward/reverse_path.h"
#include "fwd/forward/triage.h"

static enum reason for_linux(const struct packet *packet, enum reason otherwise)
{
	return triage(packet->fib, packet->frame, packet->length, otherwise);
}

static bool is_ip(uint16_t type)
{
	return type == RTE_ETHER_TYPE_IPV4 || type == RTE_ETHER_TYPE_IPV6;
}

static void count_arrival(const struct packet *packet, const struct iface *iface, unsigned tag)
{
	if (packet->counters != NULL)
		traffic_count(&packet->counters[iface_id_of(iface)].received, packet->length - tag);
}

/* Counts a frame for the port's VLAN or macvlan and, if it is IP, takes it as having arrived there.
 */
static bool enter_upper(struct packet *packet)
{
	const struct iface_table *ifaces = &packet->fib->ifaces;
	const uint8_t *frame = packet->frame;
	const unsigned tag =
		packet->length >= TAG_BYTES + FRAME_IP && frame_is_tagged(frame) ? TAG_BYTES : 0;
	const struct iface *in = packet->in;

	if (tag != 0) {
		in = iface_of_vlan(ifaces, in->port, frame_vlan(frame));
		if (in == NULL)
			return false;
		count_arrival(packet, in, tag);
	}
	in = iface_of_mac(ifaces, in, frame);
	if (in == NULL || in == packet->in)
		return false;
	if (in->macvlan != 0)
		count_arrival(packet, in, tag);
	if (!is_ip(read_be16(frame + tag + FRAME_TYPE)))
		return false;
	packet->in = in;
	packet->frame += tag;
	packet->length -= tag;
	return true;
}

static enum reason check_untagged(const struct packet *packet)
{
	const struct rte_ether_addr *destination = (const void *)packet->frame;
	uint16_t type = read_be16(packet->frame + FRAME_TYPE);

	if (!rte_is_multicast_ether_addr(destination) &&
	    memcmp(destination, packet->in->mac, MAC_BYTES) != 0)
		return packet->in->promiscuous || packet->in->has_macvlans
		               ? for_linux(packet, PUNT_PROMISCUOUS)
		               : DROP_OTHER_MAC;
	if (type == RTE_ETHER_TYPE_VLAN || type == RTE_ETHER_TYPE_QINQ)
		return for_linux(packet, PUNT_VLAN);
	if (!is_ip(type))
		return for_linux(packet, PUNT_NOT_IP);
	/* RFC 1812 5.3.4: what arrived as a link-layer broadcast or multicast is not forwarded. */
	if (rte_is_multicast_ether_addr(destination))
		return for_linux(packet, rte_is_broadcast_ether_addr(destination) ? PUNT_BROADCAST
		                                                                  : PUNT_MULTICAST);
	return REASON_NONE;
}

static enum reason check_ethernet(struct packet *packet)
{
	enum reason reason;

	if (packet->length < FRAME_IP)
		return DROP_RUNT;
	reason = enter_upper(packet) ? REASON_NONE : check_untagged(packet);
	packet->family = read_be16(packet->frame + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	return reason;
}

/* RFC 1812 5.2.2. */
static enum reason check_ipv4_header(struct packet *packet)
{
	const uint8_t *frame = packet->frame;
	unsigned header_size, total;

	if (packet->length < IPV4_PAYLOAD)
		return DROP_RUNT;
	header_size = ipv4_header_size(frame);
	total = read_be16(frame + IPV4_LENGTH);
	if (frame[FRAME_IP] >> 4 != 4)
		return DROP_BAD_VERSION;
	if (header_size < sizeof(struct rte_ipv4_hdr))
		return DROP_BAD_HEADER_LENGTH;
	if (total < header_size || FRAME_IP + total > packet->length)
		return DROP_BAD_LENGTH;
	if (rte_raw_cksum(frame + FRAME_IP, header_size) != 0xffff)
		return DROP_BAD_CHECKSUM;
	packet->length = FRAME_IP + total;
	return REASON_NONE;
}

static enum reason check_ipv6_header(struct packet *packet)
{
	const uint8_t *frame = packet->frame;

	if (packet->length < IPV6_PAYLOAD)
		return DROP_RUNT;
	if (frame[FRAME_IP] >> 4 != 6)
		return DROP_BAD_VERSION;
	if (IPV6_PAYLOAD + (unsigned)read_be16(frame + IPV6_LENGTH) > packet->length)
		return DROP_BAD_LENGTH;
	/* RFC 4291 2.7: a multicast address is never a source. */
	if (frame[IPV6_SOURCE] == 0xff)
		return DROP_MARTIAN_SOURCE;
	packet->length = IPV6_PAYLOAD + read_be16(frame + IPV6_LENGTH);
	return REASON_NONE;
}

/* The nexthop back to an IPv4 packet's source, once its destination has been looked up. */
static uint16_t route_back(const struct packet *packet)
{
	const struct fib *fib = packet->fib;
	const struct adjacency *way_out;
	struct route_key back;

	if (packet->key == NULL)
		return table_lookup(&fib->tables[IPV4], packet->frame + IPV4_SOURCE);
	way_out = nexthop_adjacency(&fib->nexthops, packet->nexthop);
	way_out = egress_choose(fib, way_out, packet->frame, packet->length, IPV4);
	back = route_key_reversed(packet->rules, packet->key, packet->in,
	                          way_out->kind == ADJACENCY_VRF
	                                  ? iface_at(&fib->ifaces, VRF_IDS_START + way_out->vrf)
	                                  : adjacency_iface(&fib->ifaces, way_out));
	return route_look_up(fib, packet->rules, &back, NULL);
}

static enum reason check_reverse_path(const struct packet *packet)
{
	if (packet->family != IPV4 || packet->in->rp_filter == RP_FILTER_OFF ||
	    !iface_is_plainly_routed(packet->in, IPV4))
		return REASON_NONE;
	return reverse_path_check(nexthop_adjacency(&packet->fib->nexthops, route_back(packet)),
	                          packet->in);
}

/* RFC 1812 5.3.7, unless route_localnet or accept_local is set; RFC 4291 2.5.2 and 2.5.3. */
static bool has_suspect_source(const struct packet *packet)
{
	const uint8_t *source = packet->frame + source_offset(packet->family);
	uint16_t back;

	if (packet->family == IPV6)
		return read_word(source) == 0;
	if (source[0] == 0 || source[0] == IN_LOOPBACKNET)
		return true;
	if (!own_sources_may_have(&packet->fib->own_sources, read_word(source)))
		return false;
	back = route_back(packet);
	return nexthop_is_own(back) ||
	       (back == NEXTHOP_SLOW && packet->key != NULL && packet->nexthop != NEXTHOP_LOCAL);
}

/* Linux would check the source itself, but a service may take what is punted as `local`. */
static enum reason check_local(const struct packet *packet)
{
	bool is_filtered = check_reverse_path(packet) == DROP_RP_FILTER;

	/* A firewall may change the packet before Linux filters it. */
	if (is_filtered && iface_is_fast(packet->in, IPV4))
		return DROP_RP_FILTER;
	return for_linux(packet, is_filtered || has_suspect_source(packet) ? PUNT_SUSPECT_SOURCE
	                                                                   : PUNT_LOCAL);
}

static enum reason check_destination(struct packet *packet)
{
	packet->nexthop =
		packet->key != NULL
			? route_look_up(packet->fib, packet->rules, packet->key, packet->trace)
			: table_lookup(&packet->fib->tables[packet->family], packet->destination);
	switch (packet->nexthop) {
	case NEXTHOP_LOCAL:
		return check_local(packet);
	case NEXTHOP_BROADCAST:
		return for_linux(packet, PUNT_BROADCAST);
	case NEXTHOP_MULTICAST:
		return for_linux(packet, PUNT_MULTICAST);
	case NEXTHOP_MARTIAN:
		return PUNT_SUSPECT_DESTINATION;
	default:
		return iface_is_fast(packet->in, packet->family)
		               ? REASON_NONE
		               : for_linux(packet, PUNT_SLOW_PORT);
	}
}

static enum reason check_ipv4_transit(const struct packet *packet)
{
	if (has_suspect_source(packet))
		return PUNT_SUSPECT_SOURCE;
	if (ipv4_header_size(packet->frame) > sizeof(struct rte_ipv4_hdr))
		return PUNT_IP_OPTIONS;
	return REASON_NONE;
}

static enum reason check_ipv6_transit(const struct packet *packet)
{
	/* RFC 4291 2.5.6: a link-local source stays on its link. */
	if (has_suspect_source(packet) || ipv6_is_link_local(packet->frame + IPV6_SOURCE))
		return PUNT_SUSPECT_SOURCE;
	if (packet->frame[IPV6_NEXT_HEADER] == IPPROTO_HOPOPTS)
		return PUNT_IP_OPTIONS;
	return REASON_NONE;
}

/*
 * A route to a VRF's device has Linux send the packet as that VRF's own, so through the firewall
 * once more. Returns the route that it then takes, or NULL if that is left to Linux.
 */
static const struct adjacency *route_in_vrf(const struct packet *packet, unsigned number)
{
	const struct fib *fib = packet->fib;
	const struct iface *vrf = iface_at(&fib->ifaces, VRF_IDS_START + number);
	const struct adjacency *route;
	struct route_key key;

	if (vrf == NULL || packet->key == NULL || packet->length > FRAME_IP + (unsigned)vrf->mtu ||
	    firewall_filters(fib_firewall(fib), packet->family))
		return NULL;
	key = *packet->key;
	key.fields[ROUTE_IIF] = LOOPBACK_IFINDEX;
	key.unknown |= ROUTE_TRANSPORT_BITS | 1 << ROUTE_OIF;
	route_key_set_vrf(&key, vrf);
	route = nexthop_adjacency(&fib->nexthops,
	                          route_look_up(fib, packet->rules, &key, packet->trace));
	return adjacency_has_interface(route) || route->kind == ADJACENCY_GROUP ? route : NULL;
}

static enum reason check_way_out(struct packet *packet)
{
	const struct adjacency *adjacency =
		nexthop_adjacency(&packet->fib->nexthops, packet->nexthop);
	bool is_ipv4 = packet->family == IPV4;
	enum reason reason;

	if (adjacency->kind == ADJACENCY_NONE)
		return packet->nexthop == NEXTHOP_REJECT ? PUNT_REJECT_ROUTE : PUNT_NO_ROUTE;
	if (adjacency->kind == ADJACENCY_BLACKHOLE)
		return DROP_BLACKHOLE;
	reason = check_reverse_path(packet);
	if (reason != REASON_NONE)
		return reason;
	/* RFC 1812 5.3.1, RFC 8200 3. */
	if (packet->frame[is_ipv4 ? IPV4_TTL : IPV6_HOP_LIMIT] <= 1)
		return PUNT_TTL_EXPIRED;
	if (adjacency->kind == ADJACENCY_VRF)
		adjacency = route_in_vrf(packet, adjacency->vrf);
	if (adjacency == NULL || adjacency->kind == ADJACENCY_SLOW)
		return for_linux(packet, PUNT_SLOW_ROUTE);
	packet->route = adjacency;
	packet->adjacency = egress_choose(packet->fib, adjacency, packet->frame, packet->length,
	                                  packet->family);
	if (packet->adjacency->kind == ADJACENCY_SLOW_EGRESS)
		return for_linux(packet, PUNT_SLOW_PORT);
	if (packet->adjacency->kind == ADJACENCY_UNRESOLVED)
		return PUNT_UNRESOLVED;
	if (packet->length <= packet->adjacency->max_frame)
		return REASON_NONE;
	if (is_ipv4 && !(read_be16(packet->frame + IPV4_FRAGMENT) & RTE_IPV4_HDR_DF_FLAG))
		return PUNT_NEEDS_FRAGMENTING;
	return PUNT_TOO_BIG;
}

/* The frame has a whole fixed IP header, and Linux would drop it only after reading that. */
static bool is_dropped_by_ip(enum reason reason)
{
	return reason == DROP_BAD_VERSION || reason == DROP_BAD_LENGTH ||
	       reason == DROP_BAD_CHECKSUM || reason == DROP_MARTIAN_SOURCE ||
	       reason == DROP_RP_FILTER || reason == DROP_BLACKHOLE;
}

/* Linux shows a frame to packet sockets before IP forwards or drops it. */
static enum reason check_packet_sockets(const struct packet *packet, enum reason reason)
{
	struct ip_packet ip;

	if (reason != REASON_NONE && !is_dropped_by_ip(reason))
		return reason;
	ip = ip_parse_frame(packet->frame, packet->length, packet->family);
	if (is_dhcp(&ip))
		return PUNT_DHCP;
	if (reason == DROP_RP_FILTER && is_bfd_echo(&ip))
		return for_linux(packet, reason);
	return reason;
}

enum reason packet_check_arrival(struct packet *packet, struct rte_mbuf *mbuf)
{
	enum reason reason;

	/* A buffer has room for a whole frame, even where the NIC fills only part of it. */
	if (rte_pktmbuf_linearize(mbuf) != 0)
		return DROP_GIANT;
	packet->frame = rte_pktmbuf_mtod(mbuf, uint8_t *);
	packet->length = mbuf->pkt_len;
	reason = check_ethernet(packet);
	if (reason == REASON_NONE)
		reason = packet->family == IPV4 ? check_ipv4_header(packet)
		                                : check_ipv6_header(packet);
	packet->destination = packet->frame + destination_offset(packet->family);
	packet->rules = fib_rules(packet->fib, packet->family);
	return reason == REASON_NONE ? reason : check_packet_sockets(packet, reason);
}

/* RFC 1812 5.3.7. */
static bool has_martian_ipv4_source(const uint8_t *frame)
{
	return frame[IPV4_SOURCE] >> 4 == 0xe || read_word(frame + IPV4_SOURCE) == INADDR_BROADCAST;
}

static enum reason check_route(struct packet *packet)
{
	const bool is_ipv4 = packet->family == IPV4;
	enum reason reason = is_ipv4 && has_martian_ipv4_source(packet->frame)
	                             ? DROP_MARTIAN_SOURCE
	                             : check_destination(packet);

	if (reason == REASON_NONE)
		reason = is_ipv4 ? check_ipv4_transit(packet) : check_ipv6_transit(packet);
	if (reason == REASON_NONE)
		reason = check_way_out(packet);
	return check_packet_sockets(packet, reason);
}

/* Linux routes neighbour discovery by the interface where it arrived, also in a VRF. */
static bool keeps_its_interface(const struct ip_packet *ip)
{
	const uint8_t *icmp = ip_transport(ip, sizeof(struct icmp6_hdr));

	return ip->family == IPV6 && ip->header[IPV6_NEXT_HEADER - FRAME_IP] == IPPROTO_ICMPV6 &&
	       icmp != NULL && icmp[0] >= ND_ROUTER_SOLICIT && icmp[0] <= ND_REDIRECT;
}

enum reason packet_check_route(struct packet *packet)
{
	struct route_key key;
	struct ip_packet ip;
	enum reason reason;

	if (likely(packet->rules == NULL && packet->in->vrf == 0) || packet->key != NULL)
		return check_route(packet);
	ip = ip_parse_frame(packet->frame, packet->length, packet->family);
	key = route_key_of(&ip);
	route_key_set_arrival(&key, packet->in);
	if (keeps_its_interface(&ip))
		key.fields[ROUTE_IIF] = packet->in->ifindex;
	key.fields[ROUTE_MARK] = packet->mark;
	packet->key = &key;
	reason = check_route(packet);
	packet->key = NULL;
	return reason;
}

static void decrement_ttl(const struct packet *packet)
{
	uint8_t *frame = packet->frame;
	unsigned checksum;

	if (packet->family == IPV6) {
		frame[IPV6_HOP_LIMIT]--;
		return;
	}
	frame[IPV4_TTL]--;
	/* RFC 1624 3: the carry goes round, and the result is never 0xffff. */
	checksum = read_be16(frame + IPV4_CHECKSUM) + 0x100;
	write_be16(frame + IPV4_CHECKSUM, checksum + (checksum >= 0xffff));
}

verdict_t packet_send(const struct forwarder *forwarder, const struct packet *packet,
                      struct rte_mbuf *mbuf)
{
	decrement_ttl(packet);
	egress_address(forwarder, mbuf, packet->frame, packet->length, packet->adjacency);
	if (!forwarder->is_trial)
		adjacency_mark_used(packet->route);
	else if (forwarder->trace != NULL)
		forwarder->trace->out = adjacency_iface_id(packet->adjacency);
	return packet->adjacency->port;
}

verdict_t forward_exception(const struct forwarder *forwarder, const struct iface *port,
                            struct rte_mbuf *mbuf, bool is_counted)
{
	const struct firewall *firewall = fib_firewall(forwarder->fib);
	struct packet packet = packet_arriving(forwarder, port);
	enum reason reason;
	verdict_t verdict;

	if (firewall != NULL && firewall_filters(firewall, family_of_frame(mbuf))) {
		filter_slice_baseline(forwarder, port, (struct slice){&mbuf, &verdict, 1},
		                      (struct shape){family_of_frame(mbuf), false}, firewall, 1);
		return verdict;
	}
	if (is_counted)
		packet.counters = NULL;
	reason = packet_check_arrival(&packet, mbuf) ?: packet_check_route(&packet);
	if (reason == REASON_NONE)
		return packet_send(forwarder, &packet, mbuf);
	if (reason == PUNT_LOCAL && !iface_is_served(packet.in, packet.family))
		return verdict_of_reason(reason) | VERDICT_UNSERVED;
	return verdict_of_reason(reason);
}

verdict_t forward_packet(const struct forwarder *forwarder, const struct iface *port,
                         struct rte_mbuf *mbuf)
{
	return forward_exception(forwarder, port, mbuf, false);
}

void forward_burst_scalar(const struct forwarder *forwarder, const struct iface *port,
                          struct burst *burst)
{
	for (unsigned i = 0; i < burst->count; i++)
		burst->verdicts[i] = forward_packet(forwarder, port, burst->packets[i]);
}
