/*
 * What happens to one packet, in the order in which Linux would find it out. Only what Linux would
 * discard whatever its settings is dropped here; where a sysctl has a say, the packet is punted.
 */
#include <netinet/in.h>

#include <rte_ip.h>

#include "fwd/path/forward.h"
#include "fwd/path/headers.h"
#include "fwd/path/triage.h"

struct packet {
	const struct fib *fib;
	struct ingress ingress;
	uint8_t *frame;
	unsigned length; /* of the frame; without padding once the IP header has been checked */
	enum ip_family family;
	uint16_t hop;
	const struct adjacency *adjacency;
};

static enum reason for_linux(const struct packet *packet, enum reason otherwise)
{
	return triage(packet->fib, packet->frame, packet->length, otherwise);
}

static enum reason check_ethernet(struct packet *packet)
{
	const struct rte_ether_addr *destination = (const void *)packet->frame;
	uint16_t type;

	if (packet->length < FRAME_IP)
		return DROP_RUNT;
	type = read_be16(packet->frame + FRAME_TYPE);
	if (!rte_is_multicast_ether_addr(destination) &&
	    memcmp(destination, packet->ingress.mac, MAC_BYTES) != 0)
		return packet->ingress.promiscuous ? for_linux(packet, PUNT_PROMISCUOUS)
		                                   : DROP_OTHER_MAC;
	if (type == RTE_ETHER_TYPE_VLAN || type == RTE_ETHER_TYPE_QINQ)
		return for_linux(packet, PUNT_VLAN);
	if (type != RTE_ETHER_TYPE_IPV4 && type != RTE_ETHER_TYPE_IPV6)
		return for_linux(packet, PUNT_NOT_IP);
	/* RFC 1812 5.3.4: what arrived as a link-layer broadcast or multicast is not forwarded. */
	if (rte_is_multicast_ether_addr(destination))
		return for_linux(packet, rte_is_broadcast_ether_addr(destination) ? PUNT_BROADCAST
		                                                                  : PUNT_MULTICAST);
	packet->family = type == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	return REASON_NONE;
}

/* RFC 1812 5.2.2 and 5.3.7. */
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
	if (frame[IPV4_SOURCE] >> 4 == 0xe || read_word(frame + IPV4_SOURCE) == INADDR_BROADCAST)
		return DROP_MARTIAN_SOURCE;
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

static enum reason check_destination(struct packet *packet)
{
	packet->hop = prefix_table_lookup(&packet->fib->tables[packet->family],
	                                  packet->frame + destination_offset(packet->family));
	switch (packet->hop) {
	case HOP_LOCAL:
		return for_linux(packet, PUNT_LOCAL);
	case HOP_BROADCAST:
		return for_linux(packet, PUNT_BROADCAST);
	case HOP_MULTICAST:
		return for_linux(packet, PUNT_MULTICAST);
	case HOP_MARTIAN:
		return PUNT_SUSPECT_DESTINATION;
	default:
		return ingress_is_fast(packet->ingress, packet->family)
		               ? REASON_NONE
		               : for_linux(packet, PUNT_SLOW_PORT);
	}
}

static enum reason check_ipv4_transit(const struct packet *packet)
{
	const uint8_t *source = packet->frame + IPV4_SOURCE;

	/* RFC 1812 5.3.7, unless route_localnet or accept_local says otherwise. */
	if (source[0] == 0 || source[0] == IN_LOOPBACKNET)
		return PUNT_SUSPECT_SOURCE;
	if (packet->fib->source_filter[SOURCE_FILTER_SLOT(read_word(source))] != 0 &&
	    hop_is_own(prefix_table_lookup(&packet->fib->tables[IPV4], source)))
		return PUNT_SUSPECT_SOURCE;
	if (ipv4_header_size(packet->frame) > sizeof(struct rte_ipv4_hdr))
		return PUNT_IP_OPTIONS;
	return REASON_NONE;
}

static enum reason check_ipv6_transit(const struct packet *packet)
{
	const uint8_t *source = packet->frame + IPV6_SOURCE;

	/* RFC 4291 2.5.2, 2.5.3 and 2.5.6: unspecified, loopback and link-local. */
	if (read_word(source) == 0 || ipv6_is_link_local(source))
		return PUNT_SUSPECT_SOURCE;
	if (packet->frame[IPV6_NEXT_HEADER] == IPPROTO_HOPOPTS)
		return PUNT_IP_OPTIONS;
	return REASON_NONE;
}

static enum reason check_way_out(struct packet *packet)
{
	bool is_ipv4 = packet->family == IPV4;

	switch (packet->hop) {
	case HOP_NONE:
		return PUNT_NO_ROUTE;
	case HOP_BLACKHOLE:
		return DROP_BLACKHOLE;
	case HOP_REJECT:
		return PUNT_REJECT_ROUTE;
	default:
		break;
	}
	/* RFC 1812 5.3.1, RFC 8200 3. */
	if (packet->frame[is_ipv4 ? IPV4_TTL : IPV6_HOP_LIMIT] <= 1)
		return PUNT_TTL_EXPIRED;
	if (packet->hop == HOP_SLOW)
		return PUNT_SLOW_ROUTE;
	packet->adjacency = hop_adjacency(&packet->fib->hops, packet->hop);
	if (packet->adjacency->max_frame == 0)
		return PUNT_UNRESOLVED;
	if (packet->length <= packet->adjacency->max_frame)
		return REASON_NONE;
	if (is_ipv4 && !(read_be16(packet->frame + IPV4_FRAGMENT) & RTE_IPV4_HDR_DF_FLAG))
		return PUNT_NEEDS_FRAGMENTING;
	return PUNT_TOO_BIG;
}

static enum reason check(struct packet *packet)
{
	enum reason reason = check_ethernet(packet);
	bool is_ipv4 = packet->family == IPV4;

	if (reason == REASON_NONE)
		reason = is_ipv4 ? check_ipv4_header(packet) : check_ipv6_header(packet);
	if (reason == REASON_NONE)
		reason = check_destination(packet);
	if (reason == REASON_NONE)
		reason = is_ipv4 ? check_ipv4_transit(packet) : check_ipv6_transit(packet);
	if (reason == REASON_NONE)
		reason = check_way_out(packet);
	return reason;
}

static void rewrite(const struct packet *packet)
{
	uint8_t *frame = packet->frame;
	unsigned checksum;

	memcpy(frame, packet->adjacency->destination, MAC_BYTES);
	memcpy(frame + MAC_BYTES, packet->adjacency->source, MAC_BYTES);
	if (packet->family == IPV6) {
		frame[IPV6_HOP_LIMIT]--;
		return;
	}
	frame[IPV4_TTL]--;
	/* RFC 1624 3: the carry goes round, and the result is never 0xffff. */
	checksum = read_be16(frame + IPV4_CHECKSUM) + 0x100;
	checksum += checksum >= 0xffff;
	frame[IPV4_CHECKSUM] = checksum >> 8;
	frame[IPV4_CHECKSUM + 1] = checksum;
}

fate_t forward_packet(const struct forwarder *forwarder, struct ingress ingress,
                      struct rte_mbuf *mbuf)
{
	struct packet packet = {
		.fib = forwarder->fib,
		.ingress = ingress,
		.frame = rte_pktmbuf_mtod(mbuf, uint8_t *),
		.length = mbuf->pkt_len,
	};
	/* A buffer has room for a whole frame, even where the NIC fills only part of it. */
	enum reason reason = rte_pktmbuf_linearize(mbuf) == 0 ? check(&packet) : DROP_GIANT;

	if (reason != REASON_NONE)
		return fate_of_reason(reason);
	rewrite(&packet);
	mbuf->pkt_len = mbuf->data_len = packet.length;
	atomic_store_explicit(&forwarder->hops_used[packet.hop], true, memory_order_relaxed);
	return packet.adjacency->port;
}

void forward_burst_scalar(const struct forwarder *forwarder, struct ingress ingress,
                          struct burst *burst)
{
	for (unsigned i = 0; i < burst->count; i++)
		burst->fates[i] = forward_packet(forwarder, ingress, burst->packets[i]);
}
