/*
 * The prefixes of one family whose best route leads over a link without carrier. Forwarding passes
 * over such a route, so the main table lacks it, but nftables' `fib` expression may still find it.
 * The control thread writes, and workers read.
 */
#pragma once

#include "fwd/table/nexthop.h"
#include "fwd/table/table.h"

enum {
	/* A full table on a failed link must not take twice as long to move to another. */
	LINKDOWN_ROUTES_MAX = 16384,
};

struct linkdown_routes {
	/* Gives what the main table has instead, or NEXTHOP_SLOW if that could be anything. */
	struct table table;
	_Atomic uint32_t count;
	atomic_bool is_incomplete; /* some did not fit, so any address may have such a route */
	atomic_bool are_elsewhere; /* another table than the main one may have such routes */
};

/* Whether such a route may be better for `address` than `found`, the main table's. */
static inline bool linkdown_route_may_win(const struct linkdown_routes *routes,
                                          const struct nexthop_table *nexthops,
                                          const uint8_t *address, const struct adjacency *found)
{
	const uint16_t instead =
		routes->is_incomplete ? NEXTHOP_SLOW : table_lookup(&routes->table, address);
	const struct adjacency *other;

	if (instead == NEXTHOP_NONE || instead == NEXTHOP_SLOW)
		return instead == NEXTHOP_SLOW;
	/* A way out that differs from that one comes from a longer prefix, which wins in any case.
	 */
	other = nexthop_adjacency(nexthops, instead);
	return adjacency_has_interface(found) && adjacency_has_interface(other)
	               ? adjacency_iface_id(found) == adjacency_iface_id(other)
	               : found->kind == other->kind;
}
