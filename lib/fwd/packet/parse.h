/*
 * The daemon's one IP parser: finds a packet's addresses, protocol and transport header.
 *
 * Like Linux's firewall, it walks IPv6's hop-by-hop, routing, fragment and destination headers, and
 * takes any other, AH and ESP among them, for the protocol.
 */
#pragma once

#include <netinet/in.h>

#include <rte_ip.h>

#include "fwd/packet/headers.h"

enum {
	EXTENSION_UNIT = 8, /* RFC 8200 4: each header is a multiple of this many bytes */
};

/* What comes after the IP headers. */
struct transport {
	uint16_t offset; /* from the IP header */

	/*
	 * Its bytes that are both in the buffer and within the packet's stated length. None if the
	 * packet is a later fragment, or ends among its IP headers.
	 */
	uint16_t size;

	uint8_t protocol;
	uint8_t fragment_protocol; /* the protocol that every fragment of the datagram names */
	bool is_fragment, is_later_fragment, more_fragments, has_routing_header;
};

struct ip_packet {
	enum ip_family family;
	uint8_t ttl;
	uint32_t length; /* as the header states it, with the header; the buffer may hold less */
	const uint8_t *header, *source, *destination;
	struct transport transport;
};

static inline unsigned ip_fixed_header_size(enum ip_family family)
{
	return family == IPV4 ? sizeof(struct rte_ipv4_hdr) : sizeof(struct rte_ipv6_hdr);
}

static inline bool ipv6_is_extension_header(uint8_t next_header)
{
	return next_header == IPPROTO_HOPOPTS || next_header == IPPROTO_ROUTING ||
	       next_header == IPPROTO_FRAGMENT || next_header == IPPROTO_DSTOPTS;
}

/* For ip_parse(). `size` bytes of the packet may be read. */
struct transport ipv6_walk_extension_headers(const uint8_t *header, unsigned size);

static __rte_always_inline struct ip_packet ipv4_parse(const uint8_t *header, unsigned size)
{
	const struct rte_ipv4_hdr *ip = (const void *)header;
	unsigned length = __builtin_bswap16(ip->total_length), offset = rte_ipv4_hdr_len(ip),
		 fragment = __builtin_bswap16(ip->fragment_offset), end = RTE_MIN(size, length);
	bool has_transport = (fragment & RTE_IPV4_HDR_OFFSET_MASK) == 0 && offset >= sizeof(*ip) &&
	                     offset <= end;

	return (struct ip_packet){
		.family = IPV4,
		.ttl = ip->time_to_live,
		.length = length,
		.header = header,
		.source = header + offsetof(struct rte_ipv4_hdr, src_addr),
		.destination = header + offsetof(struct rte_ipv4_hdr, dst_addr),
		.transport.offset = offset,
		.transport.size = has_transport ? end - offset : 0,
		.transport.protocol = ip->next_proto_id,
		.transport.fragment_protocol = ip->next_proto_id,
		.transport.is_fragment =
			fragment & (RTE_IPV4_HDR_OFFSET_MASK | RTE_IPV4_HDR_MF_FLAG),
		.transport.is_later_fragment = fragment & RTE_IPV4_HDR_OFFSET_MASK,
		.transport.more_fragments = fragment & RTE_IPV4_HDR_MF_FLAG,
	};
}

static __rte_always_inline struct ip_packet ipv6_parse(const uint8_t *header, unsigned size)
{
	const struct rte_ipv6_hdr *ip = (const void *)header;
	unsigned length = sizeof(*ip) + __builtin_bswap16(ip->payload_len),
		 end = RTE_MIN(size, length);
	struct ip_packet packet = {
		.family = IPV6,
		.ttl = ip->hop_limits,
		.length = length,
		.header = header,
		.source = header + offsetof(struct rte_ipv6_hdr, src_addr),
		.destination = header + offsetof(struct rte_ipv6_hdr, dst_addr),
		.transport = {sizeof(*ip), end - sizeof(*ip), ip->proto,
	                      .fragment_protocol = ip->proto},
	};

	if (unlikely(ipv6_is_extension_header(ip->proto)))
		packet.transport = ipv6_walk_extension_headers(header, end);
	return packet;
}

/* `size` bytes at `header` may be read: any bytes at all, but ip_fixed_header_size() or more. */
static __rte_always_inline struct ip_packet ip_parse(const uint8_t *header, unsigned size,
                                                     enum ip_family family)
{
	return family == IPV4 ? ipv4_parse(header, size) : ipv6_parse(header, size);
}

/* The same for an untagged frame of `length` bytes. */
static __rte_always_inline struct ip_packet ip_parse_frame(const uint8_t *frame, unsigned length,
                                                           enum ip_family family)
{
	return ip_parse(frame + FRAME_IP, length - FRAME_IP, family);
}

/* The transport header, or NULL unless its first `bytes` are in this packet. */
static __rte_always_inline const uint8_t *ip_transport(const struct ip_packet *packet,
                                                       unsigned bytes)
{
	return packet->transport.size >= bytes ? packet->header + packet->transport.offset : NULL;
}
