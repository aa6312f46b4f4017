/*
 * prefix_table_lookup() for a whole batch. Packets go down the trie together, a level at a time,
 * so that their cache misses overlap.
 */
#pragma once

#include "fwd/path/vector/batch.h"

/*
 * Only what is about to be read may be prefetched. A prefetch cannot wake a page that is absent or
 * marked idle, so it searches the page tables every time, which can cost as much as five packets.
 */
static inline void expect(const uint8_t *nodes, uint32_t entry, const void *in_use)
{
	__builtin_prefetch(entry_is_node(entry) ? node_at(nodes, entry) : in_use);
}

static __rte_always_inline void look_deeper(struct lookups *lookups,
                                            const struct prefix_table *table, struct frames frames,
                                            unsigned offset)
{
	const _Atomic uint32_t *subtrees = table->subtrees;
	const uint8_t *nodes = table->nodes;
	uint32_t entries[BURST_MAX];
	uint16_t walkers[BURST_MAX];
	size_t count = frames.count, walking = 0;

	for (size_t i = 0; i < count; i++) {
		walkers[walking] = i;
		walking += lookups->hops[i] == HOP_DEEPER;
	}
	count = walking;
	walking = 0;
	for (size_t at = 0; at < count; at++) {
		size_t i = walkers[at];
		uint32_t entry =
			atomic_load_explicit(&subtrees[lookups->indexes[i]], memory_order_acquire);

		expect(nodes, entry, lookups);
		lookups->hops[i] = entries[walking] = entry;
		walkers[walking] = i;
		walking += entry_is_node(entry);
	}
	while (walking > 0) {
		count = walking;
		walking = 0;
		for (size_t at = 0; at < count; at++) {
			size_t i = walkers[at];
			uint32_t entry = trie_node_step(node_at(nodes, entries[at]),
			                                frame_at(frames, i) + offset);

			expect(nodes, entry, lookups);
			lookups->hops[i] = entries[walking] = entry;
			walkers[walking] = i;
			walking += entry_is_node(entry);
		}
	}
}

/* For the address at `offset` of each frame, whose index `lookups` already has. */
static __rte_always_inline void look_up(struct lookups *lookups, const struct prefix_table *table,
                                        struct frames frames, unsigned offset)
{
	const _Atomic uint16_t *direct = table->direct;
	uint16_t *hops = lookups->hops, default_hop, highest = 0;
	size_t count = frames.count;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		hops[i] = atomic_load_explicit(&direct[lookups->indexes[i]], memory_order_acquire);
	for (size_t i = 0; i < count; i++)
		highest = RTE_MAX(highest, hops[i]);
	if (highest == HOP_DEEPER)
		look_deeper(lookups, table, frames, offset);
	default_hop = atomic_load_explicit(&table->default_hop, memory_order_acquire);
	for (size_t i = 0; i < count; i++)
		hops[i] = hops[i] != HOP_NONE ? hops[i] : default_hop;
}

/* Before a run of look_up_shallow(). */
static __rte_always_inline void begin_lookups(struct lookups *lookups,
                                              const struct prefix_table *table, size_t count)
{
	uint32_t in_use = lookups->indexes[0];

	for (size_t i = 0; i < AHEAD; i++)
		lookups->indexes[count + i] = in_use;
	for (size_t i = 0; i < AHEAD; i++)
		__builtin_prefetch((const void *)&table->direct[lookups->indexes[i]]);
}

/* May give HOP_DEEPER. `direct` is the table's, which the caller can keep in a register. */
static __rte_always_inline size_t look_up_shallow(const struct lookups *lookups,
                                                  const struct prefix_table *table,
                                                  const _Atomic uint16_t *direct, size_t i)
{
	size_t hop = atomic_load_explicit(&direct[lookups->indexes[i]], memory_order_acquire);
	size_t default_hop = atomic_load_explicit(&table->default_hop, memory_order_acquire);

	__builtin_prefetch((const void *)&direct[lookups->indexes[i + AHEAD]]);
	return hop != HOP_NONE ? hop : default_hop;
}
