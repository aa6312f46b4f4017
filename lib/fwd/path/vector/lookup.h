/*
 * prefix_table_lookup() for a whole batch. Packets go down the trie together, a level at a time,
 * so that their cache misses overlap.
 */
#pragma once

#include "fwd/path/vector/batch.h"

static __rte_always_inline void look_deeper(struct batch *batch, enum ip_family family,
                                            const struct prefix_table *table, size_t count)
{
	const _Atomic uint32_t *subtrees = table->subtrees;
	const uint8_t *nodes = table->nodes;
	uint32_t entries[BURST_MAX];
	uint16_t walkers[BURST_MAX];
	size_t walking = 0;

	for (size_t i = 0; i < count; i++) {
		walkers[walking] = i;
		walking += batch->hops[i] == HOP_DEEPER;
	}
	count = walking;
	walking = 0;
	for (size_t at = 0; at < count; at++) {
		size_t i = walkers[at];
		uint32_t entry =
			atomic_load_explicit(&subtrees[batch->indexes[i]], memory_order_acquire);

		__builtin_prefetch(node_at(nodes, entry));
		batch->hops[i] = entries[walking] = entry;
		walkers[walking] = i;
		walking += entry_is_node(entry);
	}
	while (walking > 0) {
		count = walking;
		walking = 0;
		for (size_t at = 0; at < count; at++) {
			size_t i = walkers[at];
			uint32_t entry =
				trie_node_step(node_at(nodes, entries[at]),
			                       batch->frames[i] + destination_offset(family));

			batch->hops[i] = entries[walking] = entry;
			walkers[walking] = i;
			walking += entry_is_node(entry);
		}
	}
}

static __rte_always_inline void look_up(struct batch *batch, enum ip_family family,
                                        const struct fib *fib, size_t count)
{
	const struct prefix_table *table = &fib->tables[family];
	const _Atomic uint16_t *direct = table->direct;
	uint16_t default_hop, highest = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		batch->hops[i] =
			atomic_load_explicit(&direct[batch->indexes[i]], memory_order_acquire);
		if (family == IPV4 && unlikely(fib->source_filter[batch->sources[i]] != 0))
			batch->lengths[i] = ODD;
	}
	for (size_t i = 0; i < count; i++)
		highest = RTE_MAX(highest, batch->hops[i]);
	if (highest == HOP_DEEPER)
		look_deeper(batch, family, table, count);
	default_hop = atomic_load_explicit(&table->default_hop, memory_order_acquire);
	for (size_t i = 0; i < count; i++)
		batch->hops[i] = batch->hops[i] != HOP_NONE ? batch->hops[i] : default_hop;
}
