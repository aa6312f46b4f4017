/* One of Linux's routes, cut down to what decides a packet's verdict. */
#pragma once

#include "fwd/mirror/route/rib_group.h"

enum route_kind {
	ROUTE_UNICAST,
	ROUTE_LOCAL,
	ROUTE_BROADCAST,
	ROUTE_BLACKHOLE,
	ROUTE_REJECT,
	ROUTE_OTHER, /* only Linux can follow it */
};

struct rib_route {
	struct rib_route *next;  /* for the same prefix, in the order in which Linux tries them */
	uint64_t identity;       /* a hash of what tells it from others of its rank */
	struct rib_group *group; /* of a unicast route; else NULL */

	/* Its rank among the prefix's routes. */
	uint32_t metric;
	uint32_t selector; /* a hash of the TOS or source that it is limited to, or 0 */
	bool in_local_table;

	uint8_t kind;           /* enum route_kind */
	uint8_t generation;     /* of the last dump that showed it */
	bool may_have_siblings; /* IPv6 keeps each nexthop of a multipath route as a route */
	bool stale;             /* missing from a dump that may have had gaps */
};
