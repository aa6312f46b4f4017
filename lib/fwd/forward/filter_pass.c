/* What the filter's stages do for one packet at a time. */
#include "fwd/forward/filter_pass.h"

#include "fwd/forward/control_traffic.h"
#include "fwd/forward/egress.h"
#include "fwd/packet/checksum.h"

enum {
	TRANSPORT_OFFSET_MAX = 1024, /* a row read from there ends within any mbuf */
	AH_BYTES_MIN = 8,
};

struct filter_pass *filter_pass_create(void)
{
	struct filter_pass *pass = aligned_alloc(_Alignof(struct filter_pass), sizeof(*pass));

	return pass != NULL ? memset(pass, 0, sizeof(*pass)) : NULL;
}

const struct iface *filter_pass_in(const struct filter_pass *pass, size_t i)
{
	size_t group = 0;

	while (!(pass->ins.packets[group] & bit_of(i)))
		group++;
	return pass->ins.ifaces[group];
}

static struct ip_packet ip_of(const struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;

	return ip_parse(inspection->headers[i], inspection->lengths[i], inspection->family);
}

/*
 * Packet sockets hear DHCP and BFD echoes before any hook. Linux acts on a hop-by-hop header, and
 * drops some IPv6 addresses, before prerouting; and IPv4 options may give a packet another way.
 */
static bool is_for_linux(const struct ip_packet *ip)
{
	if (is_dhcp(ip) || is_bfd_echo(ip))
		return true;
	if (ip->family == IPV4)
		return ip->transport.offset > sizeof(struct rte_ipv4_hdr);
	return ip->header[IPV6_NEXT_HEADER - FRAME_IP] == IPPROTO_HOPOPTS ||
	       read_word(ip->source) == 0 || ip->destination[0] == 0 || ip->destination[0] == 0xff;
}

/* Without the firewall's verdict, what would have been dropped or served is left to Linux. */
static verdict_t unjudged_verdict(enum reason reason)
{
	if (reason == REASON_NONE || reason_is_drop(reason))
		return verdict_of_reason(PUNT_FIREWALL);
	return verdict_of_reason(reason) | (reason == PUNT_LOCAL ? VERDICT_UNSERVED : 0);
}

void filter_pass_admit(struct filter_pass *pass, size_t i)
{
	struct inspection *inspection = &pass->inspection;
	struct packet packet = packet_arriving(pass->forwarder, pass->port);
	struct rte_mbuf *mbuf = pass->slice.packets[i];
	enum reason reason;
	struct ip_packet ip;

	if (pass->entered & bit_of(i))
		packet.counters = NULL;
	reason = packet_check_arrival(&packet, mbuf);
	if (reason != REASON_NONE) {
		/* An ingress chain sees a frame before IP finds fault with it. */
		bool is_seen = reason != DROP_GIANT && mbuf->pkt_len >= FRAME_IP &&
		               (inspection->program->places[PLACE_INGRESS].count > 0 ||
		                inspection->firewall->gaps[inspection->family] == GAP_ALL);

		pass->slice.verdicts[i] =
			is_seen ? unjudged_verdict(reason) : verdict_of_reason(reason);
		return;
	}
	if (!iface_is_judged(packet.in, packet.family)) {
		pass->slice.verdicts[i] = unjudged_verdict(packet_check_route(&packet));
		return;
	}
	inspection->live |= bit_of(i);
	inspection->tagged |= packet.in->vlan != 0 ? bit_of(i) : 0;
	inspection->in_vrf |= packet.in->vrf != 0 ? bit_of(i) : 0;
	inspection->headers[i] = packet.frame + FRAME_IP;
	inspection->lengths[i] = packet.length - FRAME_IP;
	iface_groups_add(&pass->ins, packet.in, bit_of(i));
	if (!iface_is_plainly_routed(packet.in, packet.family))
		inspection->routed_by_table &= ~bit_of(i);
	ip = ip_of(pass, i);
	pass->for_linux |= is_for_linux(&ip) ? bit_of(i) : 0;
}

/* Whether Linux finds the same protocol and transport header as our parser. */
static bool is_understood(const struct ip_packet *ip)
{
	const struct transport transport = ip->transport;

	if (ip->family == IPV4)
		return true;
	if (ipv6_is_extension_header(transport.protocol) ||
	    transport.offset > TRANSPORT_OFFSET_MAX ||
	    (transport.protocol == IPPROTO_AH && transport.size < AH_BYTES_MIN))
		return false;
	/* The parser gives no offset for a later fragment, nor if a header outruns the packet. */
	return transport.offset != 0 || transport.is_later_fragment;
}

void filter_pass_parse(struct filter_pass *pass, size_t i)
{
	struct inspection *inspection = &pass->inspection;
	const struct ip_packet ip = ip_of(pass, i);

	inspection->columns[FIELD_PROTOCOL][i] = ip.transport.protocol;
	pass->fragments |= ip.transport.is_fragment ? bit_of(i) : 0;
	if (!is_understood(&ip)) {
		inspection_punt(inspection, bit_of(i), NO_SLOT);
		return;
	}
	inspection->transport_offsets[i] = ip.transport.offset;
	inspection->least_transport = RTE_MIN(inspection->least_transport, ip.transport.size);
	if (!ip.transport.is_later_fragment)
		return;
	inspection->traits[TRAIT_HAS_TRANSPORT] &= ~bit_of(i);
	if (!inspection->program->may_read_later_fragments)
		inspection->transport_offsets[i] = NO_TRANSPORT;
}

static struct packet packet_at(const struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	struct packet packet = packet_arriving(pass->forwarder, filter_pass_in(pass, i));

	packet.family = inspection->family;
	packet.rules = inspection->rules;
	packet.frame = inspection->headers[i] - FRAME_IP;
	packet.length = inspection->lengths[i] + FRAME_IP;
	packet.destination = packet.frame + destination_offset(packet.family);
	return packet;
}

static bool has_rules(const struct filter_pass *pass, size_t i)
{
	return pass->inspection.rules != NULL || pass->inspection.in_vrf & bit_of(i);
}

/* What ip rules see of a packet, with all that the firewall and NAT have changed. */
static struct route_key key_of(const struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	const struct ip_packet ip = ip_of(pass, i);
	struct route_key key = route_key_of(&ip);

	route_key_set_arrival(&key, filter_pass_in(pass, i));
	if (inspection_has(inspection, FIELD_MARK))
		key.fields[ROUTE_MARK] = inspection->columns[FIELD_MARK][i];
	if (inspection->edited & bit_of(i))
		key.fields[ROUTE_FIRST_WORD] = inspection->columns[FIELD_NETWORK][i];
	if (inspection->traits[TRAIT_UNTRANSLATED] & bit_of(i))
		return key;
	route_key_set_address(&key, ROUTE_DESTINATION,
	                      inspection_address(inspection, i, false).bytes);
	if (!(pass->flows.masks.echoes & bit_of(i)))
		key.fields[ROUTE_PORTS] = inspection->columns[FIELD_TRANSPORT][i];
	return key;
}

bool filter_pass_is_local(const struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	const size_t offset = destination_offset(inspection->family) - FRAME_IP;
	struct route_key key;

	if (!has_rules(pass, i))
		return table_lookup(&inspection->fib->tables[inspection->family],
		                    inspection->headers[i] + offset) == NEXTHOP_LOCAL;
	key = key_of(pass, i);
	return route_look_up(inspection->fib, inspection->rules, &key, NULL) == NEXTHOP_LOCAL;
}

static void set_way_out(struct filter_pass *pass, size_t i, const struct packet *packet)
{
	pass->outgoing |= bit_of(i);
	pass->routes[i] = packet->route;
	pass->inspection.adjacencies[i] = packet->adjacency;
	pass->ways_out[i] = adjacency_iface_id(packet->adjacency);
}

static bool goes_to_input(const struct packet *packet, enum reason reason)
{
	return packet->nexthop == NEXTHOP_LOCAL &&
	       (reason == PUNT_LOCAL || reason == PUNT_CONNECTION || reason == PUNT_TUNNEL ||
	        reason == PUNT_ROUTING_PROTOCOL || reason == PUNT_NEIGHBOR_DISCOVERY);
}

/*
 * Linux runs the forward hook before it looks for the neighbour, fragments or queues, but after it
 * has checked the MTU. An adjacency that cannot send has none, so its interface's is taken.
 */
static bool goes_to_forward(const struct packet *packet, enum reason reason)
{
	const struct iface *out;

	if (reason == REASON_NONE || reason == PUNT_NEEDS_FRAGMENTING)
		return true;
	if (packet->adjacency == NULL || (reason != PUNT_UNRESOLVED && reason != PUNT_SLOW_PORT))
		return false;
	out = adjacency_iface(&packet->fib->ifaces, packet->adjacency);
	return out != NULL && packet->length <= FRAME_IP + (unsigned)out->mtu;
}

void filter_pass_route(struct filter_pass *pass, size_t i)
{
	struct inspection *inspection = &pass->inspection;
	const bool is_translated = !(inspection->traits[TRAIT_UNTRANSLATED] & bit_of(i));
	struct packet packet = packet_at(pass, i);
	struct ip_address translated;
	struct route_key key;
	enum reason reason;

	if (pass->plain & bit_of(i)) {
		packet.route = inspection->adjacencies[i];
		packet.adjacency = egress_choose(packet.fib, packet.route, packet.frame,
		                                 packet.length, packet.family);
		if (packet.length <= packet.adjacency->max_frame) {
			set_way_out(pass, i, &packet);
			pass->transit |= bit_of(i);
			return;
		}
		packet.adjacency = NULL;
	}
	if (is_translated) {
		translated = inspection_address(inspection, i, false);
		packet.destination = translated.bytes;
	}
	if (has_rules(pass, i)) {
		key = key_of(pass, i);
		packet.key = &key;
	}
	reason = packet_check_route(&packet);
	pass->slice.verdicts[i] = unjudged_verdict(reason);
	if (goes_to_forward(&packet, reason)) {
		set_way_out(pass, i, &packet);
		pass->transit |= reason == REASON_NONE ? bit_of(i) : 0;
	} else if (goes_to_input(&packet, reason)) {
		pass->local |= bit_of(i);
	} else if (reason_is_drop(reason) && inspection->live & bit_of(i)) {
		pass->slice.verdicts[i] = verdict_of_reason(reason);
		pass->discarded |= bit_of(i);
	}
}

enum service_claim filter_pass_offer(struct filter_pass *pass, size_t i)
{
	const struct forwarder *forwarder = pass->forwarder;
	enum service_claim claim;
	struct ip_packet ip;

	if (forwarder->claim == NULL || (pass->offered | pass->fragments) & bit_of(i) ||
	    !iface_is_served(filter_pass_in(pass, i), pass->inspection.family))
		return CLAIM_NONE;
	ip = ip_of(pass, i);
	claim = forwarder->claim(forwarder->claim_context, forwarder->worker,
	                         filter_pass_in(pass, i), &ip);
	pass->offered |= bit_of(i);
	pass->claimed |= claim != CLAIM_NONE ? bit_of(i) : 0;
	pass->strays |= claim == CLAIM_STRAY ? bit_of(i) : 0;
	return claim;
}

/* RFC 1624 3. nftables writes a zero checksum as 0xffff, which a later TTL change undoes. */
void filter_pass_edit(const struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	uint8_t *header = inspection->headers[i], *checksum = header + IPV4_CHECKSUM - FRAME_IP;
	const uint32_t word = inspection->columns[FIELD_NETWORK][i];
	uint32_t sum = (uint16_t)~read_be16(checksum) + (uint16_t)~read_be16(header) + (word >> 16);

	*(loose_uint32_t *)header = __builtin_bswap32(word);
	if (inspection->family != IPV4)
		return;
	sum = (uint16_t)~checksum_fold(sum);
	write_be16(checksum, sum == 0 && inspection->edited_late & bit_of(i) ? 0xffff : sum);
}

void filter_pass_send(struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	const struct packet packet = {
		.frame = inspection->headers[i] - FRAME_IP,
		.length = inspection->lengths[i] + FRAME_IP,
		.family = inspection->family,
		.route = pass->direct & bit_of(i) ? inspection->adjacencies[i] : pass->routes[i],
		.adjacency = inspection->adjacencies[i],
	};

	pass->slice.verdicts[i] = packet_send(pass->forwarder, &packet, pass->slice.packets[i]);
	if (inspection->edited & bit_of(i))
		filter_pass_edit(pass, i);
}
