/* Every way in which a packet can leave the fast path without being sent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Punts are queued and policed by class, so that a flood in one starves no other. */
enum punt_class {
	CLASS_NEIGHBOR,
	CLASS_ROUTING,
	CLASS_CONNECTION,
	CLASS_LOCAL,
	CLASS_ICMP_ERROR,
	CLASS_UNRESOLVED,
	CLASS_TRANSIT,
	CLASS_FLOW,
	CLASS_NEW_FLOW,
	CLASS_FIRST_REPLY,
	PUNT_CLASSES
};

enum {
	PUNT_RATE_MAX = 100000000, /* far more than Linux takes, so it stands for no limit */
};

enum reason {
	REASON_NONE, /* the packet is forwarded */

	PUNT_NEIGHBOR_DISCOVERY,
	PUNT_ROUTING_PROTOCOL,
	PUNT_CONNECTION,
	PUNT_LOCAL,
	PUNT_BROADCAST,
	PUNT_MULTICAST,
	PUNT_NOT_IP,
	PUNT_TTL_EXPIRED,
	PUNT_NO_ROUTE,
	PUNT_REJECT_ROUTE,
	PUNT_SUSPECT_SOURCE,
	PUNT_SUSPECT_DESTINATION,
	PUNT_UNRESOLVED,
	PUNT_TOO_BIG,
	PUNT_NEEDS_FRAGMENTING,
	PUNT_IP_OPTIONS,
	PUNT_DHCP,
	PUNT_VLAN,
	PUNT_PROMISCUOUS,
	PUNT_TUNNEL,
	PUNT_SLOW_ROUTE,
	PUNT_SLOW_PORT,
	PUNT_FIREWALL,
	PUNT_CONNTRACK,
	PUNT_NEW_FLOW,
	PUNT_FIRST_REPLY,
	PUNT_UNANSWERED,
	PUNT_FLOW,
	PUNT_FLOW_RESET,
	PUNT_FLOW_REROUTED,
	PUNT_REPLY_UNRESOLVED,
	PUNT_REPLY_SLOW_ROUTE,

	DROP_RUNT,
	DROP_GIANT,
	DROP_OTHER_MAC,
	DROP_BAD_VERSION,
	DROP_BAD_HEADER_LENGTH,
	DROP_BAD_LENGTH,
	DROP_BAD_CHECKSUM,
	DROP_MARTIAN_SOURCE,
	DROP_RP_FILTER,
	DROP_BLACKHOLE,
	DROP_FIREWALL,
	DROP_BAD_RESET,
	DROP_RULESET_CHANGING,
	DROP_PORT_DOWN,
	DROP_TX_FULL,
	DROP_NO_MBUF,
	DROP_TWIN_REFUSED,
	DROP_REPLY_UNROUTABLE,
	DROP_EXCESS_NEIGHBOR,
	DROP_EXCESS_ROUTING,
	DROP_EXCESS_CONNECTION,
	DROP_EXCESS_LOCAL,
	DROP_EXCESS_ICMP_ERROR,
	DROP_EXCESS_UNRESOLVED,
	DROP_EXCESS_TRANSIT,
	DROP_EXCESS_FLOW,
	DROP_EXCESS_NEW_FLOW,
	DROP_EXCESS_FIRST_REPLY,
	REASONS
};

struct reason_info {
	const char *name;
	const char *meaning;
	enum punt_class class; /* of a punt */
};

struct punt_class_info {
	const char *name;
	uint32_t default_rate; /* packets a second from each port */
	enum reason excess; /* what is over the rate, or finds the queue full, is dropped as this */
};

extern const struct reason_info reasons[REASONS];
extern const struct punt_class_info punt_classes[PUNT_CLASSES];

static inline bool reason_is_drop(enum reason reason)
{
	return reason >= DROP_RUNT;
}

/* Linux is to send such a packet as its own, not receive it. */
static inline bool reason_is_reply(enum reason reason)
{
	return reason == PUNT_REPLY_UNRESOLVED || reason == PUNT_REPLY_SLOW_ROUTE;
}
