#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>

#include <rte_ip.h>

#include "sockrx/wire/checksum.h"
#include "sockrx/wire/segment.h"

enum {
	MAX_TCP_HEADER = 60,
	MAX_EXTENSION_HEADERS = 4,
	QUOTED_TCP = 8
};

/* What an IP header says, with offsets from the start of the packet. */
struct ip_layout {
	uint32_t transport_at, end;
	uint8_t protocol;
	bool fragment;
};

static uint16_t load16(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

static uint32_t load32(const uint8_t *bytes)
{
	return (uint32_t)load16(bytes) << 16 | load16(bytes + 2);
}

static __rte_always_inline void set_address(struct sockrx_address *address, int family,
                                            const uint8_t *ip)
{
	*address = (struct sockrx_address){.family = family};
	memcpy(address->ip, ip, family == AF_INET ? 4 : 16);
}

static bool skip_extension_headers(const struct rte_mbuf *packet, struct ip_layout *datagram)
{
	for (unsigned i = 0; i < MAX_EXTENSION_HEADERS; i++) {
		uint8_t kind = datagram->protocol, copy[4];

		if (kind != IPPROTO_HOPOPTS && kind != IPPROTO_DSTOPTS && kind != IPPROTO_FRAGMENT)
			break;
		const uint8_t *header = rte_pktmbuf_read(packet, datagram->transport_at, 4, copy);

		if (!header || (kind == IPPROTO_FRAGMENT && load16(header + 2) >> 3))
			return false;
		datagram->fragment |= kind == IPPROTO_FRAGMENT && (header[3] & 1);
		datagram->protocol = header[0];
		datagram->transport_at += kind == IPPROTO_FRAGMENT ? 8 : 8 * (header[1] + 1);
	}
	return true;
}

/* Fails for what has no transport header, which includes all fragments but the first. */
static __rte_always_inline bool parse_ip(const struct rte_mbuf *packet, uint32_t at,
                                         struct ip_layout *datagram, struct sockrx_address *source,
                                         struct sockrx_address *destination)
{
	uint8_t copy[sizeof(struct rte_ipv6_hdr)];
	const uint8_t *ip = rte_pktmbuf_read(packet, at, sizeof(struct rte_ipv4_hdr), copy);

	if (ip && ip[0] >> 4 == 4) {
		*datagram = (struct ip_layout){
			.transport_at = at + 4 * (ip[0] & 15),
			.end = at + load16(ip + 2),
			.protocol = ip[9],
			.fragment = load16(ip + 6) & RTE_IPV4_HDR_MF_FLAG,
		};
		set_address(source, AF_INET, ip + 12);
		set_address(destination, AF_INET, ip + 16);
		return (ip[0] & 15) >= 5 && !(load16(ip + 6) & RTE_IPV4_HDR_OFFSET_MASK);
	}
	ip = rte_pktmbuf_read(packet, at, sizeof(copy), copy);
	if (!ip || ip[0] >> 4 != 6)
		return false;
	*datagram = (struct ip_layout){
		.transport_at = at + sizeof(copy),
		.end = at + sizeof(copy) + load16(ip + 4),
		.protocol = ip[6],
	};
	set_address(source, AF_INET6, ip + 8);
	set_address(destination, AF_INET6, ip + 24);
	return skip_extension_headers(packet, datagram);
}

/* RFC 9293 3.9.2.3: TCP is between two single hosts. */
static bool is_unicast(const struct sockrx_address *address)
{
	if (address->family == AF_INET)
		return address->ip[0] != 0 && address->ip[0] < 224;
	return address->ip[0] != 0xff && memcmp(address->ip, &in6addr_any, 16) != 0;
}

static inline void parse_option(const uint8_t *option, unsigned size, struct segment *segment)
{
	if (option[0] == OPTION_TIMESTAMPS && size == 10) {
		segment->timestamps = true;
		segment->timestamp = load32(option + 2);
		segment->echo = load32(option + 6);
	} else if (option[0] == OPTION_SACK && size % 8 == 2) {
		segment->sack_count = size / 8;
		for (unsigned i = 0; i < segment->sack_count; i++) {
			segment->sack[i].start = load32(option + 2 + 8 * i);
			segment->sack[i].end = load32(option + 6 + 8 * i);
		}
	} else if (option[0] == OPTION_MSS && size == 4) {
		segment->offer.mss = load16(option + 2);
	} else if (option[0] == OPTION_WINDOW_SCALE && size == 3) {
		segment->offer.window_scale = true;
		segment->offer.window_shift = RTE_MIN(option[2], MAX_WINDOW_SHIFT);
	} else if (option[0] == OPTION_SACK_PERMITTED && size == 2) {
		segment->offer.sack = true;
	}
}

static bool parse_options(const uint8_t *option, const uint8_t *end, struct segment *segment)
{
	/* Try the layout of RFC 7323 appendix A first: nearly every segment has it. */
	if (end - option == TIMESTAMP_SPACE && load32(option) == 0x0101080a) {
		parse_option(option + 2, 10, segment);
		return true;
	}
	while (option < end && *option != OPTION_END) {
		if (*option == OPTION_NOP) {
			option++;
			continue;
		}
		if (end - option < 2 || option[1] < 2 || option[1] > end - option)
			return false;
		parse_option(option, option[1], segment);
		option += option[1];
	}
	return true;
}

static enum parse_result parse_tcp(const struct ip_layout *datagram, struct segment *segment)
{
	const struct rte_mbuf *packet = segment->mbuf;
	uint32_t at = datagram->transport_at;
	uint8_t copy[MAX_TCP_HEADER];

	if (at + QUOTED_TCP > packet->pkt_len)
		return PARSE_FOREIGN;
	uint32_t present = RTE_MIN(packet->pkt_len - at, (uint32_t)sizeof(copy));
	const uint8_t *tcp = rte_pktmbuf_read(packet, at, present, copy);

	segment->flow.peer.port = load16(tcp);
	segment->flow.local.port = load16(tcp + 2);
	if (datagram->fragment)
		return PARSE_FRAGMENT;
	if (datagram->end > packet->pkt_len || present < sizeof(struct rte_tcp_hdr))
		return PARSE_MALFORMED;
	unsigned size = 4 * (tcp[12] >> 4);

	if (size < sizeof(struct rte_tcp_hdr) || at + size > datagram->end ||
	    !is_unicast(&segment->flow.peer) || !is_unicast(&segment->flow.local))
		return PARSE_MALFORMED;
	segment->sequence = load32(tcp + 4);
	segment->ack = load32(tcp + 8);
	segment->flags = tcp[13];
	segment->window = load16(tcp + 14);
	segment->payload_at = at + size;
	segment->length = datagram->end - segment->payload_at;
	return parse_options(tcp + sizeof(struct rte_tcp_hdr), tcp + size, segment)
	               ? PARSE_OK
	               : PARSE_MALFORMED;
}

static enum parse_result parse_too_big(const struct ip_layout *outer, struct segment *segment)
{
	struct tcp_flow *flow = &segment->flow;
	int family = flow->local.family;
	uint8_t copy[ICMP_HEADER];
	const uint8_t *icmp = rte_pktmbuf_read(segment->mbuf, outer->transport_at, 8, copy);
	struct ip_layout quoted;

	if (!icmp || outer->fragment || outer->end > segment->mbuf->pkt_len)
		return PARSE_FOREIGN;
	if (family == AF_INET ? icmp[0] != ICMP_DEST_UNREACH || icmp[1] != ICMP_FRAG_NEEDED
	                      : icmp[0] != ICMP6_PACKET_TOO_BIG)
		return PARSE_FOREIGN;
	segment->too_big_mtu = RTE_MAX(family == AF_INET ? load16(icmp + 6) : load32(icmp + 4), 1U);
	segment->payload_at = outer->transport_at + ICMP_HEADER;
	if (!parse_ip(segment->mbuf, segment->payload_at, &quoted, &flow->local, &flow->peer) ||
	    flow->local.family != family || quoted.protocol != IPPROTO_TCP ||
	    quoted.transport_at + QUOTED_TCP > outer->end)
		return PARSE_FOREIGN;
	const uint8_t *tcp = rte_pktmbuf_read(segment->mbuf, quoted.transport_at, QUOTED_TCP, copy);

	flow->local.port = load16(tcp);
	flow->peer.port = load16(tcp + 2);
	segment->sequence = load32(tcp + 4);
	segment->length = outer->end - segment->payload_at;
	return PARSE_OK;
}

enum parse_result segment_parse(struct rte_mbuf *packet, struct segment *segment)
{
	struct ip_layout datagram;

	segment->mbuf = packet;
	segment->port = packet->port;
	segment->offer = (struct syn_options){0};
	segment->sack_count = 0;
	segment->timestamps = false;
	segment->timestamp = 0;
	segment->too_big_mtu = 0;
	segment->least_isn = 0;
	segment->merged = 0;
	if (!parse_ip(packet, 0, &datagram, &segment->flow.peer, &segment->flow.local))
		return PARSE_FOREIGN;
	segment->transport_at = datagram.transport_at;
	if (datagram.protocol == IPPROTO_TCP)
		return parse_tcp(&datagram, segment);
	if (datagram.protocol ==
	    (segment->flow.local.family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		return parse_too_big(&datagram, segment);
	return PARSE_FOREIGN;
}

bool segment_parse_local(const struct rte_mbuf *packet, struct sockrx_address *local)
{
	struct segment segment;
	struct ip_layout datagram;
	uint8_t copy[QUOTED_TCP];

	if (!parse_ip(packet, 0, &datagram, &segment.flow.peer, local))
		return false;
	if (datagram.protocol != IPPROTO_TCP) {
		if (datagram.protocol == IPPROTO_UDP ||
		    segment_parse((struct rte_mbuf *)packet, &segment) == PARSE_FOREIGN)
			return false;
		*local = segment.flow.local;
		return true;
	}
	const uint8_t *tcp = rte_pktmbuf_read(packet, datagram.transport_at, QUOTED_TCP, copy);

	if (tcp)
		local->port = load16(tcp + 2);
	return tcp;
}

bool segment_checksum_is_good(const struct segment *segment, const struct rte_mbuf *next)
{
	uint32_t length = segment->payload_at + segment->length - segment->transport_at;
	uint16_t sum = 0;

	if (!segment->too_big_mtu)
		return checksum_is_good(segment, segment->mbuf, segment->length, next);
	if (segment->flow.local.family == AF_INET6) {
		struct ip_layout datagram;
		struct tcp_flow outer = {0};

		parse_ip(segment->mbuf, 0, &datagram, &outer.peer, &outer.local);
		sum = checksum_pseudo_header(&outer, IPPROTO_ICMPV6, length);
	}
	return checksum_chain(segment->mbuf, segment->transport_at, length, sum, NULL) ==
	       UINT16_MAX;
}
