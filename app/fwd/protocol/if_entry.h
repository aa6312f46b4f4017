/*
 * One interface as IF-MIB (RFC 2863) has it, for sFlow's counter samples and for SNMP. The command
 * `interfaces` gives fwd-snmp an array of these, with the same names.
 */
#pragma once

#include <net/if.h>

#include "fwd/base/array.h"
#include "fwd/base/bounds.h"
#include "fwd/base/ip.h"

enum {
	IF_TYPE_ETHERNET = 6 /* ethernetCsmacd, which snmpd says of VLANs and bonds too */
};

struct if_traffic {
	uint64_t packets;
	uint64_t octets;   /* without the CRC, as Linux counts */
	uint64_t discards; /* sound, but lost for lack of room */
	uint64_t errors;
};

struct if_entry {
	char name[IFNAMSIZ];
	uint32_t ifindex;
	uint8_t mac[MAC_BYTES];
	uint16_t mtu;
	uint32_t megabits; /* 0 if unknown */
	bool is_enabled, is_up, is_promiscuous;
	bool is_known_to_linux; /* Linux's own counters are true, so snmpd needs no help */
	struct if_traffic in, out;
};

struct if_entries {
	ARRAY(struct if_entry) list;
};
