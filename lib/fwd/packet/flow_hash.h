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

/* A table, since a branch would be mispredicted wherever TCP and UDP are mixed. */
static __rte_always_inline bool protocol_has_ports(uint8_t protocol)
{
	static const bool has_ports[UINT8_MAX + 1] = {
		[IPPROTO_TCP] = true, [IPPROTO_UDP] = true, [IPPROTO_SCTP] = true};

	return has_ports[protocol];
}

/* Both ports as they lie, or 0. A fragment has none here, so that it stays with the others. */
static __rte_always_inline uint32_t flow_ports(const struct ip_packet *packet)
{
	const uint8_t *ports = ip_transport(packet, PORT_PAIR_BYTES);

	if (ports == NULL || packet->transport.is_fragment)
		return 0;
	return protocol_has_ports(packet->transport.protocol) ? read_word(ports) : 0;
}

static inline uint32_t mix_address(uint32_t hash, const uint8_t *address, enum ip_family family)
{
	if (family == IPV4)
		return _mm_crc32_u32(hash, read_word(address));
	/* A sum, since hosts that number their subnets and themselves alike would cancel in a XOR.
	 */
	return _mm_crc32_u64(hash, *(const loose_uint64_t *)address +
	                                   *(const loose_uint64_t *)(address + 8));
}

/* With `reversed`, the hash is that of the packets that go the other way. */
static __rte_always_inline uint32_t hash_fields(const struct ip_packet *packet, unsigned fields,
                                                bool reversed)
{
	const unsigned both = FLOW_SOURCE | FLOW_DESTINATION;
	enum ip_family family = packet->family;
	uint32_t hash = 0;

	/* IPv4's addresses lie side by side, and one step gives what two would. */
	if (family == IPV4 && !reversed && (fields & both) == both) {
		hash = _mm_crc32_u64(hash, *(const loose_uint64_t *)packet->source);
		fields &= ~both;
	}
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

/* Whether ports follow the fixed IP header, and it is no fragment. */
static __rte_always_inline bool has_plain_ports(const uint8_t *frame, enum ip_family family)
{
	const uint16_t fragment_bits = RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK;

	if (family == IPV6)
		return protocol_has_ports(frame[IPV6_NEXT_HEADER]) &&
		       read_be16(frame + IPV6_LENGTH) >= PORT_PAIR_BYTES;
	return protocol_has_ports(frame[IPV4_PROTOCOL]) && frame[FRAME_IP] == RTE_IPV4_VHL_DEF &&
	       (read_be16(frame + IPV4_FRAGMENT) & fragment_bits) == 0 &&
	       read_be16(frame + IPV4_LENGTH) >= sizeof(struct rte_ipv4_hdr) + PORT_PAIR_BYTES;
}

/* For an untagged frame that has those. */
static __rte_always_inline uint32_t flow_hash_plain(const uint8_t *frame, enum ip_family family,
                                                    unsigned fields)
{
	const struct ip_packet packet = {
		.family = family,
		.header = frame + FRAME_IP,
		.source = frame + (family == IPV4 ? IPV4_SOURCE : IPV6_SOURCE),
		.destination = frame + (family == IPV4 ? IPV4_DESTINATION : IPV6_DESTINATION),
		.transport.offset = ip_fixed_header_size(family),
		.transport.size = PORT_PAIR_BYTES,
		.transport.protocol = IPPROTO_TCP, /* any that has ports */
		.transport.fragment_protocol =
			frame[family == IPV4 ? IPV4_PROTOCOL : IPV6_NEXT_HEADER],
	};

	return hash_fields(&packet, fields, false);
}

/* For an untagged frame whose IP header is sound. */
static __rte_always_inline uint32_t flow_hash(const uint8_t *frame, unsigned length,
                                              enum ip_family family, unsigned fields)
{
	return likely(has_plain_ports(frame, family))
	               ? flow_hash_plain(frame, family, fields)
	               : flow_hash_any(frame, length, family, fields);
}
