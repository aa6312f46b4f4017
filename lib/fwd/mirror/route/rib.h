/* One table's routes of one family: for each prefix, all its routes, in the order Linux tries them.
 */
#pragma once

#include "fwd/mirror/route/rib_route.h"
#include "fwd/table/prefix_tree.h"

struct rib {
	struct prefix_tree tree;
	size_t route_count;
};

/* Where a route goes among those of its own rank. */
enum placement {
	PLACE_FIRST,
	PLACE_LAST,
	PLACE_AS_DUMPED, /* last, even if it is already there: a dump gives routes in order */
};

typedef bool route_filter(struct rib_route *route, const void *context);

struct rib_route *rib_routes(const struct rib *rib, const struct ip_prefix *prefix);

/*
 * Adds a copy of `route`, or updates the one of the same rank and identity. 0 or -ENOMEM. The copy
 * has a use of the group.
 */
int rib_add(struct rib *rib, const struct ip_prefix *prefix, const struct rib_route *route,
            enum placement placement);

void rib_remove_if(struct rib *rib, const struct ip_prefix *prefix, route_filter *filter,
                   const void *context);

/* Leaves the groups to rib_group_table_clear(). */
void rib_clear(struct rib *rib, enum ip_family family);
size_t rib_bytes(const struct rib *rib);

/* Negative, zero or positive as Linux tries `a` before, along with or after `b`. */
int route_compare_rank(const struct rib_route *a, const struct rib_route *b);

/* route_filters whose context is another route. */
bool route_is_same(struct rib_route *route, const void *other);
bool route_is_of_rank(struct rib_route *route, const void *other);
