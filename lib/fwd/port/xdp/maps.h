/* What the control thread and the programs in steer.bpf.c both know. */
#pragma once

#include <linux/types.h>

enum {
	STEER_QUEUES_MAX = 16,
	STEER_LOCALS_MAX = 16384,
};

/* All zero leaves everything to Linux. */
struct steer_settings {
	__u8 mac[6];
	__u8 takes_transit[2]; /* of IPv4 and of IPv6 */
	__u32 ifindex;
};

/* An address of the router's; or, with a port, a service's listener, whose address may be zero. */
struct steer_local {
	__u8 address[16];
	__be16 port;
	__u8 protocol;
	__u8 is_ipv6;
};
