/* One next hop of a route or of a nexthop object, as Linux describes it. */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/table/nexthop_group.h"

/* It has no padding, so memcmp compares it. */
struct path {
	struct ip_address gateway;
	bool has_gateway;
	bool opaque;       /* it has an encapsulation, or something else that is not understood */
	bool flagged_dead; /* in an IPv4 multipath route, when Linux last showed it */
	int ifindex;
	uint32_t weight;
	uint32_t nexthop_id; /* of the object that it is, or 0 */
};

struct path_list {
	unsigned count;
	struct path paths[GROUP_MEMBERS_MAX];
};

/* Too many paths leave the route to Linux. */
static inline void path_list_add(struct path_list *list, const struct path *path)
{
	if (list->count < GROUP_MEMBERS_MAX)
		list->paths[list->count++] = *path;
	else
		list->paths[0].opaque = true;
}
