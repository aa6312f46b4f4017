/* One next hop of a route or of a nexthop object, as Linux describes it. */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/table/nexthop_group.h"

/* It has no padding, so memcmp compares it. */
struct nexthop {
	struct ip_address gateway;
	bool has_gateway;
	bool opaque;       /* it has an encapsulation, or something else that is not understood */
	bool flagged_dead; /* in an IPv4 multipath route, when Linux last showed it */
	int ifindex;
	uint32_t weight;
	uint32_t nexthop_id; /* of the object that it is, or 0 */
};

struct nexthop_list {
	unsigned count;
	struct nexthop nexthops[GROUP_MEMBERS_MAX];
};

/* Too many nexthops leave the route to Linux. */
static inline void nexthop_list_add(struct nexthop_list *list, const struct nexthop *nexthop)
{
	if (list->count < GROUP_MEMBERS_MAX)
		list->nexthops[list->count++] = *nexthop;
	else
		list->nexthops[0].opaque = true;
}
