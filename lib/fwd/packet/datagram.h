/* As much of an IP packet as tells its flow, for triage and for the choice among equal paths. */
#pragma once

#include "fwd/packet/headers.h"

enum {
	FRAGMENT_OFFSET_MASK = 0x1fff,
	MORE_FRAGMENTS = 0x2000,
};

struct datagram {
	enum ip_family family;
	uint8_t protocol, ttl;
	uint16_t length; /* as an IPv4 header states it, or an IPv6 payload's */
	const uint8_t *source, *destination;
	const uint8_t *payload; /* its first four bytes, or NULL if they are not in this frame */
};

/* The fixed part of the IP header lies within `length`. */
static __rte_always_inline struct datagram datagram_in(const uint8_t *frame, unsigned length,
                                                       enum ip_family family)
{
	bool is_ipv4 = family == IPV4;
	unsigned payload = is_ipv4 ? FRAME_IP + ipv4_header_size(frame) : IPV6_PAYLOAD;
	bool is_first = !is_ipv4 || (read_be16(frame + IPV4_FRAGMENT) & FRAGMENT_OFFSET_MASK) == 0;

	return (struct datagram){
		.family = family,
		.protocol = frame[is_ipv4 ? IPV4_PROTOCOL : IPV6_NEXT_HEADER],
		.ttl = frame[is_ipv4 ? IPV4_TTL : IPV6_HOP_LIMIT],
		.length = read_be16(frame + (is_ipv4 ? IPV4_LENGTH : IPV6_LENGTH)),
		.source = frame + source_offset(family),
		.destination = frame + destination_offset(family),
		.payload = is_first && payload + 4 <= length ? frame + payload : NULL,
	};
}
