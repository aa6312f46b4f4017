/* Connections for tests: a client and a server, with or without NAT between them. */
#pragma once

#include <linux/netfilter/nf_conntrack_common.h>

#include "fwd/table/flow_tuple.h"
#include "support/prefixes.h"

struct tuple_pair {
	struct flow_tuple of[FLOW_DIRECTIONS];
	unsigned nat; /* IPS_SRC_NAT and IPS_DST_NAT */
};

/* The router's address on its uplink. */
static inline struct ip_address outside_address(enum ip_family family)
{
	return address(family == IPV4 ? "198.18.0.1" : "2001:db8::1");
}

/* Any number gives another connection. `protocol` may be IPPROTO_ICMP for either family. */
static inline struct tuple_pair connection(enum ip_family family, uint8_t protocol, uint32_t number,
                                           unsigned nat)
{
	static const uint8_t clients[IP_FAMILIES][IP_ADDRESS_BYTES] = {
		{198, 18, 1, 7}, {0x20, 0x01, 0x0d, 0xb8, 0, 1, [15] = 7}};
	static const uint8_t servers[IP_FAMILIES][IP_ADDRESS_BYTES] = {
		{198, 19, 128}, {0x20, 0x01, 0x0d, 0xb8, 0x01, 0x80}};
	struct flow_tuple sent = {ip_address_of(family, clients[family]),
	                          ip_address_of(family, servers[family]), number, 443, protocol};
	struct ip_address outside = sent.source;
	struct flow_tuple left;

	sent.destination.bytes[ip_bits(family) / 8 - 1] = 1 + (number >> 16);
	if (protocol == IPPROTO_ICMP) {
		sent.protocol = icmp_protocol_of(family);
		sent.source_port = echo_kind(family, FLOW_ORIGINAL);
		sent.destination_port = number;
	}
	left = sent;
	outside.bytes[family == IPV4 ? 2 : 5] = 0;
	outside.bytes[ip_bits(family) / 8 - 1] = 1;
	if (nat & IPS_SRC_NAT) {
		left.source = outside;
		*(protocol == IPPROTO_ICMP ? &left.destination_port : &left.source_port) ^= 0x5a5a;
	}
	if (nat & IPS_DST_NAT) {
		sent.destination = outside;
		sent.destination_port ^= 0x8000;
	}
	return (struct tuple_pair){{sent, flow_tuple_inverse(&left)}, nat};
}

static inline struct tuple_pair masqueraded(enum ip_family family, uint8_t protocol,
                                            uint32_t number)
{
	return connection(family, protocol, number, IPS_SRC_NAT);
}
