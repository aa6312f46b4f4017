/* The checks of an IPv4 source that need the tables. */
#pragma once

#include "fwd/path/reverse_path.h"
#include "fwd/path/vector/lookup.h"

/* It may be one of the router's own addresses. */
static inline void suspect_own_sources(struct batch *batch, const struct fib *fib, size_t count)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		if (unlikely(fib->source_filter[batch->sources[i]] != 0))
			batch->lengths[i] = ODD;
	}
}

/* The router's own addresses fail this check too, so it can stand for the one above. */
static __rte_always_inline void check_reverse_paths(struct batch *batch, bool tagged,
                                                    const struct fib *fib, struct ingress port,
                                                    size_t count)
{
	const struct prefix_table *table = &fib->tables[IPV4];
	struct lookups from;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		from.indexes[i] = direct_index(batch->frames[i] + IPV4_SOURCE);
	look_up(&from, table, batch->frames, IPV4_SOURCE, count);
	for (size_t i = 0; i < count; i++) {
		const struct adjacency *back = hop_adjacency(&fib->hops, from.hops[i]);
		struct ingress ingress = tagged ? batch->vlans[i] : port;
		unsigned vlan = tagged ? frame_vlan(batch->frames[i] - TAG_BYTES) : 0;
		bool passes = tagged && ingress.rp_filter == RP_FILTER_OFF
		                      ? !hop_is_own(from.hops[i])
		                      : reverse_path_check(back, ingress, vlan) == REASON_NONE;

		if (unlikely(!passes))
			batch->lengths[i] = ODD;
	}
}
