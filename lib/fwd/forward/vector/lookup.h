/*
 * prefix_table_lookup() for a whole batch. Packets go down the trie together, a level at a time,
 * so that their cache misses overlap.
 */
#pragma once

#include "fwd/forward/vector/batch.h"

/*
 * Packets that are still on their way down, a bit for each. A list would need stores whose
 * addresses wait for a cache miss, and those hold up every later load.
 */
typedef uint64_t walkers_t;

#define WALKERS 64

static_assert(BURST_MAX % WALKERS == 0, "look_up_some() writes whole groups of hops");

static inline size_t first_of(walkers_t walkers)
{
	return (size_t)__builtin_ctzll(walkers);
}

static inline walkers_t rest_of(walkers_t walkers)
{
	return walkers & (walkers - 1);
}

/* Those whose entry is at least `least`. Node offsets stay below 2^31, so signs do no harm. */
static inline walkers_t walkers_from(const uint32_t entries[WALKERS], size_t count, int32_t least)
{
	const __m128i bound = _mm_set1_epi32(least - 1);
	walkers_t found = 0;

	for (size_t at = 0; at < count; at += 16) {
		__m128i above[4];

		for (size_t part = 0; part < 4; part++)
			above[part] = _mm_cmpgt_epi32(load_vector(&entries[at + 4 * part]), bound);
		found |= (walkers_t)_mm_movemask_epi8(
				 _mm_packs_epi16(_mm_packs_epi32(above[0], above[1]),
		                                 _mm_packs_epi32(above[2], above[3])))
		         << at;
	}
	return found;
}

/* Each loop starts at most one cache miss a packet, and has no branch that waits for one. */
static __rte_always_inline void descend(uint32_t entries[WALKERS], walkers_t walkers,
                                        const uint8_t *nodes, struct frames frames, unsigned offset)
{
	const uint32_t *places[WALKERS];

	for (walkers_t left = walkers; left != 0; left = rest_of(left))
		__builtin_prefetch(node_at(nodes, entries[first_of(left)]));
	for (walkers_t left = walkers; left != 0; left = rest_of(left)) {
		size_t i = first_of(left);

		places[i] =
			trie_node_place(node_at(nodes, entries[i]), frame_at(frames, i) + offset);
		__builtin_prefetch(places[i]);
	}
	for (walkers_t left = walkers; left != 0; left = rest_of(left))
		entries[first_of(left)] = *places[first_of(left)];
}

static __rte_always_inline void look_up_some(uint16_t nexthops[WALKERS], const uint32_t *indexes,
                                             const struct prefix_table *table, struct frames frames,
                                             unsigned offset)
{
	const _Atomic uint16_t *direct = table->direct;
	const _Atomic uint32_t *subtrees = table->subtrees;
	uint32_t entries[WALKERS] = {0}, default_nexthop;
	walkers_t walkers;

#pragma GCC unroll 4
	for (size_t i = 0; i < frames.count; i++)
		entries[i] = atomic_load_explicit(&direct[indexes[i]], memory_order_acquire);
	walkers = walkers_from(entries, frames.count, NEXTHOP_DEEPER);
	for (walkers_t left = walkers; left != 0; left = rest_of(left))
		entries[first_of(left)] = atomic_load_explicit(&subtrees[indexes[first_of(left)]],
		                                               memory_order_acquire);
	while (walkers != 0 &&
	       (walkers = walkers_from(entries, frames.count, NODE_OFFSET_MIN)) != 0)
		descend(entries, walkers, table->nodes, frames, offset);
	default_nexthop = atomic_load_explicit(&table->default_nexthop, memory_order_acquire);
	for (size_t i = 0; i < WALKERS; i++)
		nexthops[i] = entries[i] != NEXTHOP_NONE ? entries[i] : default_nexthop;
}

/* For the address at `offset` of each frame, whose index `lookups` already has. */
static __rte_always_inline void look_up(struct lookups *lookups, const struct prefix_table *table,
                                        struct frames frames, unsigned offset)
{
	for (size_t first = 0; first < frames.count; first += WALKERS) {
		struct frames some = frames;

		some.packets += first;
		some.count = RTE_MIN(frames.count - first, (size_t)WALKERS);
		look_up_some(&lookups->nexthops[first], &lookups->indexes[first], table, some,
		             offset);
	}
}

/*
 * Before a run of look_up_shallow(). The spare indexes name an entry that is in use: a prefetch
 * cannot wake a page that is absent or marked idle, so it would search the page tables every time.
 */
static __rte_always_inline void begin_lookups(struct lookups *lookups,
                                              const struct prefix_table *table, size_t count)
{
	uint32_t in_use = lookups->indexes[0];

	for (size_t i = 0; i < AHEAD; i++)
		lookups->indexes[count + i] = in_use;
	for (size_t i = 0; i < AHEAD; i++)
		__builtin_prefetch((const void *)&table->direct[lookups->indexes[i]]);
}

/* May give NEXTHOP_DEEPER. `direct` is the table's, which the caller can keep in a register. */
static __rte_always_inline size_t look_up_shallow(const struct lookups *lookups,
                                                  const struct prefix_table *table,
                                                  const _Atomic uint16_t *direct, size_t i)
{
	size_t nexthop = atomic_load_explicit(&direct[lookups->indexes[i]], memory_order_acquire);
	size_t default_nexthop =
		atomic_load_explicit(&table->default_nexthop, memory_order_acquire);

	__builtin_prefetch((const void *)&direct[lookups->indexes[i + AHEAD]]);
	return nexthop != NEXTHOP_NONE ? nexthop : default_nexthop;
}
