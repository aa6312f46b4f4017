/* rp_filter for a slice of IPv4 that ip rules have routed. It is compiled for each instruction set.
 */
#pragma once

#include "fwd/forward/reverse_path.h"
#include "fwd/policy/route_column.h"

/* A route's interface. Of equal paths any will do, if the rules cannot tell them apart. Or NULL. */
static inline const struct iface *
any_way_out(const struct fib *fib, const struct route_rules *rules, const struct adjacency *route)
{
	const struct iface *out = adjacency_iface(&fib->ifaces, adjacency_sample(route));

	if (likely(route->kind != ADJACENCY_GROUP))
		return out;
	if (out == NULL || rules->fields >> ROUTE_IIF & 1)
		return NULL;
	for (unsigned at = 0; at < group_of(route)->count; at++) {
		const struct iface *other =
			adjacency_iface(&fib->ifaces, &group_of(route)->members[at].adjacency);

		if (other == NULL || other->vrf != out->vrf)
			return NULL;
	}
	return out;
}

/*
 * Returns those of the packets that may not pass. `route` has the column of sources, and
 * `nexthops` is what it has led to.
 */
static __rte_noinline __rte_unused uint64_t find_filtered_sources(
	const struct fib *fib, const struct route_rules *rules, const struct route_columns *route,
	struct arrivals arrivals, const uint32_t *nexthops, uint64_t packets)
{
	const uint32_t *marks = route->columns[ROUTE_MARK], *ports = route->columns[ROUTE_PORTS];
	struct route_columns back;
	column_t sources, found;
	uint64_t checked = 0, filtered = 0;

	if (unlikely(rules == NULL))
		return packets;
	route_columns_begin(&back, IPV4, route->count);
	back.columns[ROUTE_SOURCE] = route->columns[ROUTE_DESTINATION];
	back.columns[ROUTE_DESTINATION] = route->columns[ROUTE_SOURCE];
	back.columns[ROUTE_FIRST_WORD] = route->columns[ROUTE_FIRST_WORD];
	back.columns[ROUTE_PROTOCOL] = route->columns[ROUTE_PROTOCOL];
	column_reverse_bytes(sources, route->columns[ROUTE_SOURCE], route->count);
	back.to.first = sources;
	FOR_EACH_BIT(i, packets) {
		const struct adjacency *way = nexthop_adjacency(&fib->nexthops, nexthops[i]);
		const struct iface *in = arrival_of(arrivals, i), *vrf;
		const struct iface *out = any_way_out(fib, rules, way);

		if (in->rp_filter == RP_FILTER_OFF)
			continue;
		if (out == NULL) {
			filtered |= UINT64_C(1) << i;
			continue;
		}
		checked |= UINT64_C(1) << i;
		vrf = in->vrf != 0 ? in : out;
		route_columns_add(&back, ROUTE_IIF)[i] = out->ifindex;
		route_columns_add(&back, ROUTE_VRF)[i] = vrf->vrf_ifindex;
		route_columns_add(&back, ROUTE_VRF_TABLE)[i] = vrf->vrf_table;
		if (marks != NULL)
			route_columns_add(&back, ROUTE_MARK)[i] = in->has_valid_mark ? marks[i] : 0;
		if (ports != NULL)
			route_columns_add(&back, ROUTE_PORTS)[i] = ports[i] << 16 | ports[i] >> 16;
	}
	route_column(fib, rules, &back, checked, found);
	FOR_EACH_BIT(i, checked) {
		if (reverse_path_check(nexthop_adjacency(&fib->nexthops, found[i]),
		                       arrival_of(arrivals, i)) != REASON_NONE)
			filtered |= UINT64_C(1) << i;
	}
	return filtered;
}
