/*
 * Finds the IPv6 routes of which only Linux can tell whether a rule suppresses them.
 *
 * fib6_rule_suppress() goes by the length of the copy of a route that each CPU has cached in the
 * nexthop. A nexthop object has one such copy for all its routes, in all tables and also by way of
 * groups: that of whichever route the CPU used first. Where those routes differ in length, and a
 * rule may suppress the shortest, the tables that have such a rule punt them. The copy of a deleted
 * route stays until any IPv6 route is added, so its length counts until then.
 */
#pragma once

#include "fwd/mirror/route/select.h"

/* After changes to routes, objects or rules. It has the tables walked that this concerns. */
void cached_lengths_follow(struct route_selection *selection);

static inline bool cached_length_may_decide(const struct route_table *table,
                                            const struct rib_route *route)
{
	return route->group != NULL && route->group->has_mixed_lengths &&
	       table->suppress_length != SUPPRESSES_NOTHING;
}
