/* Tells which flow a packet belongs to, so that all of a flow takes one of several equal paths. */
#pragma once

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <nmmintrin.h>

#include "fwd/packet/datagram.h"
#include "fwd/table/fib.h"

enum {
	ICMP_HEADER_BYTES = 8
};

static inline bool is_icmp_error(const struct datagram *datagram)
{
	uint8_t type;

	if (likely(datagram->protocol !=
	           (datagram->family == IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6)) ||
	    datagram->payload == NULL)
		return false;
	type = datagram->payload[0];
	if (datagram->family == IPV6)
		return !(type & ICMP6_INFOMSG_MASK);
	return type == ICMP_DEST_UNREACH || type == ICMP_TIME_EXCEEDED ||
	       type == ICMP_PARAMETERPROB;
}

/* Both ports as they lie, or 0. A fragment has none here, so that it stays with the others. */
static inline uint32_t flow_ports(const uint8_t *frame, const struct datagram *datagram)
{
	uint8_t protocol = datagram->protocol;

	if (datagram->payload == NULL ||
	    (datagram->family == IPV4 && read_be16(frame + IPV4_FRAGMENT) & MORE_FRAGMENTS))
		return 0;
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP
	               ? read_word(datagram->payload)
	               : 0;
}

static inline uint32_t mix_address(uint32_t hash, const uint8_t *address, enum ip_family family)
{
	if (family == IPV4)
		return _mm_crc32_u32(hash, read_word(address));
	hash = _mm_crc32_u64(hash, *(const loose_uint64_t *)address);
	return _mm_crc32_u64(hash, *(const loose_uint64_t *)(address + 8));
}

/* With `answered`, the hash is that of the packets that go the other way. */
static __rte_always_inline uint32_t hash_fields(const uint8_t *frame,
                                                const struct datagram *datagram, unsigned fields,
                                                bool answered)
{
	enum ip_family family = datagram->family;
	uint32_t hash = 0;

	if (fields & FLOW_SOURCE)
		hash = mix_address(hash, answered ? datagram->destination : datagram->source,
		                   family);
	if (fields & FLOW_DESTINATION)
		hash = mix_address(hash, answered ? datagram->source : datagram->destination,
		                   family);
	if (family == IPV6 && fields & FLOW_LABEL)
		hash = _mm_crc32_u32(hash, read_word(frame + FRAME_IP) & RTE_BE32(0xfffff));
	if (fields & FLOW_PROTOCOL) {
		bool is_fragment = family == IPV6 && datagram->protocol == IPPROTO_FRAGMENT &&
		                   datagram->payload != NULL;

		hash = _mm_crc32_u8(hash, is_fragment ? datagram->payload[0] : datagram->protocol);
	}
	if (fields & (FLOW_SOURCE_PORT | FLOW_DESTINATION_PORT)) {
		uint32_t ports = flow_ports(frame, datagram);
		uint32_t mask = (fields & FLOW_SOURCE_PORT ? 0xffff : 0) |
		                (fields & FLOW_DESTINATION_PORT ? 0xffff0000 : 0);

		hash = _mm_crc32_u32(hash, (answered ? ports << 16 | ports >> 16 : ports) & mask);
	}
	return hash;
}

/*
 * For a packet whose IP header is sound. An ICMP error follows the flow whose answer it quotes, and
 * so reaches the right one of several servers that share an address (RFC 7690).
 */
static __rte_always_inline uint32_t flow_hash(const uint8_t *frame, unsigned length,
                                              enum ip_family family, unsigned fields)
{
	struct datagram datagram = datagram_in(frame, length, family);

	if (unlikely(is_icmp_error(&datagram))) {
		unsigned skipped = datagram.payload + ICMP_HEADER_BYTES - FRAME_IP - frame;

		if (skipped + (family == IPV4 ? IPV4_PAYLOAD : IPV6_PAYLOAD) <= length) {
			datagram = datagram_in(frame + skipped, length - skipped, family);
			return hash_fields(frame + skipped, &datagram, fields, true);
		}
	}
	return hash_fields(frame, &datagram, fields, false);
}
