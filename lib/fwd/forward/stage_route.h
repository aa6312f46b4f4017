/* The route stage looks each destination up, and fills the column of nexthops. */
#pragma once

#include "fwd/forward/columns.h"
#include "fwd/table/table_column.h"

static __rte_always_inline void stage_route(struct columns *columns, struct frames frames,
                                            const struct fib *fib)
{
	const struct table *table = &fib->tables[frames.shape.family];
	struct ipv6_destinations ipv6 = {columns->destinations, columns->destinations_more,
	                                 (void *const *)frames.slice.packets,
	                                 frame_offset(frames) + IPV6_DESTINATION};

	if (frames.shape.family == IPV4)
		table_lookup_ipv4(table, columns->destinations, columns->nexthops,
		                  frames.slice.count);
	else
		table_lookup_ipv6(table, ipv6, columns->nexthops, frames.slice.count);
}
