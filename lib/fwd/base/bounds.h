/* Bounds that the config, the ports and the packet path agree on. */
#pragma once

enum {
	PORTS_MAX = 32,
	BONDS_MAX = 16,
	LOGICAL_PORTS =
		PORTS_MAX + BONDS_MAX, /* a bond serves as a port, numbered after the real */
	WORKERS_MAX = 64,
	RX_QUEUES_MAX = 64, /* of one port */
	BURST_MAX = 512,
	MTU_MIN = 68,
	MTU_MAX = 9000,
	MAC_BYTES = 6,
	VLAN_IDS = 4096,
	MACVLANS_MAX = 4095,
	VRFS_MAX = 4095,
	LOOPBACK_IFINDEX = 1,
	MAX_FLOWS_DEFAULT = 4000000, /* connections on the fast path */
	MAX_FLOWS_MAX = 16000000,
};
