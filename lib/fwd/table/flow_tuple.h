/* What conntrack knows one direction of a connection by. */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include "fwd/base/ip.h"

enum flow_direction {
	FLOW_ORIGINAL,
	FLOW_REPLY,
	FLOW_DIRECTIONS
};

/* For an echo, `source_port` is ICMP's type and code, and `destination_port` its identifier. */
struct flow_tuple {
	struct ip_address source, destination;
	uint16_t source_port, destination_port;
	uint8_t protocol;
};

static inline uint8_t icmp_protocol_of(enum ip_family family)
{
	return family == IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
}

static inline bool flow_tuple_is_echo(const struct flow_tuple *tuple)
{
	return tuple->protocol == icmp_protocol_of(tuple->source.family);
}

/* The type and code of an echo request or reply (RFC 792, RFC 4443 4). */
static inline uint16_t echo_kind(enum ip_family family, enum flow_direction direction)
{
	static const uint8_t types[IP_FAMILIES][FLOW_DIRECTIONS] = {{8, 0}, {128, 129}};

	return types[family][direction] << 8;
}

static inline bool flow_tuple_equal(const struct flow_tuple *a, const struct flow_tuple *b)
{
	return memcmp(&a->source, &b->source, sizeof(a->source)) == 0 &&
	       memcmp(&a->destination, &b->destination, sizeof(a->destination)) == 0 &&
	       a->source_port == b->source_port && a->destination_port == b->destination_port &&
	       a->protocol == b->protocol;
}

/* The tuple of an answer. A packet leaves as the inverse of its connection's other tuple. */
static inline struct flow_tuple flow_tuple_inverse(const struct flow_tuple *tuple)
{
	const enum ip_family family = tuple->source.family;
	struct flow_tuple inverse = {tuple->destination, tuple->source, tuple->destination_port,
	                             tuple->source_port, tuple->protocol};

	if (flow_tuple_is_echo(tuple)) {
		inverse.source_port =
			echo_kind(family, tuple->source_port == echo_kind(family, FLOW_ORIGINAL));
		inverse.destination_port = tuple->destination_port;
	}
	return inverse;
}
