/* One of Linux's routes, cut down to what decides a packet's fate. */
#pragma once

#include "fwd/ip.h"

enum route_kind {
	ROUTE_GATEWAY,   /* through a neighbour on a port */
	ROUTE_CONNECTED, /* to the hosts on a port */
	ROUTE_LOCAL,
	ROUTE_BROADCAST,
	ROUTE_BLACKHOLE,
	ROUTE_REJECT,
	ROUTE_OTHER, /* only Linux can follow it */
};

struct route {
	struct route *next; /* for the same prefix, in the order in which Linux tries them */
	uint64_t identity;  /* a hash of what tells it from others of its rank */

	/* Its rank among the prefix's routes. */
	uint32_t metric;
	uint32_t selector; /* a hash of the TOS or source that it is limited to, or 0 */
	bool in_local_table;

	uint8_t kind; /* enum route_kind */
	uint8_t port;
	uint8_t generation;         /* of the last dump that showed it */
	uint16_t mtu;               /* or 0 */
	bool may_have_siblings : 1; /* IPv6 keeps each path of a multipath route as a route */
	bool doubtful : 1;          /* missing from a dump that may have had gaps */
	struct ip_address gateway;
};

static inline bool route_uses_port(const struct route *route)
{
	return route->kind == ROUTE_GATEWAY || route->kind == ROUTE_CONNECTED;
}
