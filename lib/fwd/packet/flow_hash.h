/* Tells which flow a packet belongs to, so that all of a flow takes one of several equal paths. */
#pragma once

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <nmmintrin.h>

#include "fwd/packet/flow_field.h"
#include "fwd/packet/parse.h"

enum {
	ICMP_HEADER_BYTES = 8,
	PORT_PAIR_BYTES = 4,
};

/* Whether it is an ICMP error, and whole, and quotes at least a fixed IP header. */
static __rte_always_inline bool quotes_a_packet(const struct ip_packet *packet)
{
	enum ip_family family = packet->family;
	const uint8_t *icmp;

	if (likely(packet->transport.protocol != (family == IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6)))
		return false;
	icmp = ip_transport(packet, ICMP_HEADER_BYTES + ip_fixed_header_size(family));
	if (icmp == NULL || packet->transport.is_fragment)
		return false;
	if (family == IPV6)
		return !(icmp[0] & ICMP6_INFOMSG_MASK);
	return icmp[0] == ICMP_DEST_UNREACH || icmp[0] == ICMP_TIME_EXCEEDED ||
	       icmp[0] == ICMP_PARAMETERPROB;
}

/* Both ports as they lie, or 0. A fragment has none here, so that it stays with the others. */
static __rte_always_inline uint32_t flow_ports(const struct ip_packet *packet)
{
	const uint8_t *ports = ip_transport(packet, PORT_PAIR_BYTES);
	uint8_t protocol = packet->transport.protocol;

	if (ports == NULL || packet->transport.is_fragment)
		return 0;
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP
	               ? read_word(ports)
	               : 0;
}

static inline uint32_t mix_address(uint32_t hash, const uint8_t *address, enum ip_family family)
{
	if (family == IPV4)
		return _mm_crc32_u32(hash, read_word(address));
	hash = _mm_crc32_u64(hash, *(const loose_uint64_t *)address);
	return _mm_crc32_u64(hash, *(const loose_uint64_t *)(address + 8));
}

/* With `reversed`, the hash is that of the packets that go the other way. */
static __rte_always_inline uint32_t hash_fields(const struct ip_packet *packet, unsigned fields,
                                                bool reversed)
{
	enum ip_family family = packet->family;
	uint32_t hash = 0;

	if (fields & FLOW_SOURCE)
		hash = mix_address(hash, reversed ? packet->destination : packet->source, family);
	if (fields & FLOW_DESTINATION)
		hash = mix_address(hash, reversed ? packet->source : packet->destination, family);
	if (family == IPV6 && fields & FLOW_LABEL)
		hash = _mm_crc32_u32(hash,
		                     read_word(packet->header) & RTE_BE32(RTE_IPV6_HDR_FL_MASK));
	if (fields & FLOW_PROTOCOL)
		hash = _mm_crc32_u8(hash, packet->transport.fragment_protocol);
	if (fields & (FLOW_SOURCE_PORT | FLOW_DESTINATION_PORT)) {
		uint32_t ports = flow_ports(packet);
		uint32_t mask = (fields & FLOW_SOURCE_PORT ? 0xffff : 0) |
		                (fields & FLOW_DESTINATION_PORT ? 0xffff0000 : 0);

		hash = _mm_crc32_u32(hash, (reversed ? ports << 16 | ports >> 16 : ports) & mask);
	}
	return hash;
}

/*
 * An ICMP error follows the flow whose answer it quotes, and so reaches the right one of several
 * servers that share an address (RFC 7690).
 */
static __rte_noinline __rte_unused uint32_t flow_hash_any(const uint8_t *frame, unsigned length,
                                                          enum ip_family family, unsigned fields)
{
	struct ip_packet packet = ip_parse_frame(frame, length, family), quoted;

	if (!quotes_a_packet(&packet))
		return hash_fields(&packet, fields, false);
	quoted = ip_parse(packet.header + packet.transport.offset + ICMP_HEADER_BYTES,
	                  packet.transport.size - ICMP_HEADER_BYTES, family);
	return hash_fields(&quoted, fields, true);
}

/* For an untagged frame whose IP header is sound. Only the common protocols are done inline. */
static __rte_always_inline uint32_t flow_hash(const uint8_t *frame, unsigned length,
                                              enum ip_family family, unsigned fields)
{
	const uint8_t protocol = frame[family == IPV4 ? IPV4_PROTOCOL : IPV6_NEXT_HEADER];

	if (unlikely(family == IPV4
	                     ? protocol == IPPROTO_ICMP
	                     : protocol == IPPROTO_ICMPV6 || ipv6_is_extension_header(protocol)))
		return flow_hash_any(frame, length, family, fields);

	const struct ip_packet packet = ip_parse_frame(frame, length, family);

	return hash_fields(&packet, fields, false);
}
