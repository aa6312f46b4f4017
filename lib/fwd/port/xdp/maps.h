/* What the control thread and the programs in steer.bpf.c both know. */
#pragma once

#include <linux/types.h>

enum {
	STEER_QUEUES_MAX = 16,
	STEER_LOCALS_MAX = 16384,
	STEER_MACS_MAX = 4096,
	STEER_FLOW_BITS = 20,
	STEER_FLOWS_PER_ROW = 64,
};

/* All zero leaves everything to Linux. */
struct steer_settings {
	__u8 mac[6];
	__u8 takes_transit[2]; /* of IPv4 and of IPv6 */
	__u32 ifindex;
};

/* The MAC of a macvlan, or of a VLAN that has its own, and whose transit the workers take. */
struct steer_mac {
	__u8 mac[6];
	__u8 takes_transit[2];
};

/* An address of the router's; or, with a port, a service's listener, whose address may be zero. */
struct steer_local {
	__u8 address[16];
	__be16 port;
	__u8 protocol;
	__u8 is_ipv6;
};

/*
 * NAT makes transit of packets that are addressed to the router. Each such flow is counted under a
 * hash of its tuple, and a packet whose count is not zero goes to the workers. They punt any that
 * was for the router after all. A count that has reached 255 stays there.
 */
struct steer_flows {
	__u8 counts[STEER_FLOWS_PER_ROW];
};

/* The source's last four bytes, and the ports or an echo's identifier, as they lie in a packet. */
static inline __u32 steer_flow_place(__u32 source, __u32 ports)
{
	const __u32 multiplier = 0x9e3779b1;

	return (source * multiplier + ports) * multiplier >> (32 - STEER_FLOW_BITS);
}
