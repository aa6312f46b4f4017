/* One of Linux's routes, cut down to what decides a packet's verdict. */
#pragma once

#include "fwd/mirror/route/rib_group.h"

enum route_kind {
	ROUTE_UNICAST,
	ROUTE_LOCAL,
	ROUTE_BROADCAST,
	ROUTE_BLACKHOLE,
	ROUTE_REJECT,
	ROUTE_THROW,
	ROUTE_OTHER, /* only Linux can follow it */
};

enum {
	SEVERAL_INTERFACES = -1,
};

/* There is one for each route, and at 40 bytes it just fills the memory that malloc() gives it. */
struct rib_route {
	struct rib_route *next;  /* for the same prefix, in the order in which Linux tries them */
	uint64_t identity;       /* a hash of what tells it from others of its rank */
	struct rib_group *group; /* of a unicast route, or any by an IPv6 object; else NULL */
	int ifindex;             /* that the route itself names; or 0, or SEVERAL_INTERFACES */

	/* Its rank among the prefix's routes. */
	uint32_t metric;
	uint32_t selector; /* a hash of the TOS or source that it is limited to, or 0 */
	bool in_local_table : 1;

	bool may_have_siblings : 1;  /* IPv6 keeps each nexthop of a multipath route as a route */
	bool has_source : 1;         /* IPv4's preferred source */
	bool outlives_link_down : 1; /* IPv4's host scope */
	bool stale : 1;              /* it may have gone, so its traffic is left to Linux */
	uint8_t kind;                /* enum route_kind */
	uint8_t generation;          /* see resync.h */
};
