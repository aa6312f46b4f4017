/*
 * table_lookup() for up to 64 packets at once, from columns of addresses to a column of nexthops.
 *
 * Each step is a loop over the packets that holds little but its loads, so that their cache misses
 * overlap, and no branch depends on what one packet has loaded. Vector compares on the column then
 * find the packets that need another step. The rare steps are out of line.
 *
 * Addresses are as they lie in a packet: a column holds four of their bytes, loaded with no swap.
 * `count` is 1 to 64. Lanes past it may hold anything in the address columns, and are given
 * NEXTHOP_SLOW in the nexthops' last vector, so that no step needs a mask for them.
 */
#pragma once

#include <string.h>

#include <rte_branch_prediction.h>

#include "fwd/base/prefetch.h"
#include "fwd/table/own_sources.h"
#include "fwd/table/table.h"

#define OUT_OF_LINE static __rte_noinline __rte_unused

struct ipv6_destinations {
	const uint32_t *first;  /* a column of bytes 0 to 3 */
	const uint32_t *second; /* one of bytes 4 and 5, in its low half; the rest is ignored */

	/* The whole address of packet i is `offset` bytes past `bases[i]`. Seldom read. */
	void *const *bases;
	size_t offset;
};

/* A burst on its way down a trie. */
struct trie_walk {
	column_t keys;      /* for the current level, as btree_search_key() gives them */
	column_t fallbacks; /* the last cover that was not NEXTHOP_NONE */
};

/* The packets whose value has its top bit set once shifted left by `shift`. */
static __rte_always_inline uint64_t column_bits(const uint32_t *column, size_t count,
                                                unsigned shift)
{
	uint64_t bits = 0;

	for (size_t first = 0; first < count; first += LANES)
		bits |= lanes_signs(LANES_AT(column, first) << shift) << first;
	return bits;
}

/* The packets whose value is from `low` to `high`. */
static __rte_always_inline uint64_t column_within(const uint32_t *column, size_t count,
                                                  uint32_t low, uint32_t high)
{
	uint64_t bits = 0;

	for (size_t first = 0; first < count; first += LANES)
		bits |= lanes_signs((lanes_t)(LANES_AT(column, first) - low <= high - low))
		        << first;
	return bits;
}

/* Sets the top bit of each entry that is NEXTHOP_NONE, NEXTHOP_DEEPER or a link. None is a node. */
static __rte_always_inline lanes_t lanes_unfinished(lanes_t entries)
{
	return (entries - 1) | (NEXTHOP_DEEPER - 1 - entries);
}

static __rte_always_inline bool column_is_unfinished(const uint32_t *entries, size_t count)
{
	lanes_t signs = {0};

	for (size_t first = 0; first < count; first += LANES)
		signs |= lanes_unfinished(LANES_AT(entries, first));
	return lanes_signs(signs) != 0;
}

static __rte_always_inline uint64_t column_unfinished(const uint32_t *entries, size_t count)
{
	uint64_t bits = 0;

	for (size_t first = 0; first < count; first += LANES)
		bits |= lanes_signs(lanes_unfinished(LANES_AT(entries, first))) << first;
	return bits;
}

static __rte_always_inline void column_pad(uint32_t *nexthops, size_t count)
{
	LANES_AT(nexthops, (count - 1) / LANES * LANES) = lanes_of(NEXTHOP_SLOW);
}

/* btree_search_key() of the first two bytes of each value. */
static __rte_always_inline void column_search_keys(uint32_t *keys, const uint32_t *bytes,
                                                   size_t count)
{
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(keys, first) =
			lanes_pick_bytes(LANES_AT(bytes, first), 1, 0, 1, 0) ^ btree_search_key(0);
}

/* btree_find() for each entry that is a node: all inner nodes, a height at a time, then leaves. */
static __rte_always_inline void btree_find_column(const uint8_t *nodes, uint32_t *entries,
                                                  const uint32_t *keys, size_t count,
                                                  bool prefetches)
{
	const uint64_t all = first_lanes(count);
	uint64_t walking;

	while ((walking = column_bits(entries, count, 0)) != 0) {
		if (walking == all && !prefetches) {
#pragma GCC unroll 4
			for (size_t i = 0; i < count; i++)
				entries[i] = btree_step_inner(nodes, entries[i], keys[i]);
			continue;
		}
		FOR_EACH_BIT(i, walking) {
			uint32_t entry = btree_step_inner(nodes, entries[i], keys[i]);

			entries[i] = entry;
			if (prefetches)
				__builtin_prefetch(btree_node(nodes, entry));
		}
	}
	walking = column_bits(entries, count, 1);
	if (walking == all) {
#pragma GCC unroll 4
		for (size_t i = 0; i < count; i++)
			entries[i] = btree_step_leaf(nodes, entries[i], keys[i]);
		return;
	}
	FOR_EACH_BIT(i, walking)
		entries[i] = btree_step_leaf(nodes, entries[i], keys[i]);
}

static __rte_always_inline const uint8_t *column_address(const struct ipv6_destinations *to,
                                                         size_t i)
{
	return (const uint8_t *)to->bases[i] + to->offset;
}

/* trie_descend() for each entry that is a link to `level`. Then NEXTHOP_NONE takes its fallback. */
static inline void trie_descend_column(const uint8_t *nodes, uint32_t *entries,
                                       struct trie_walk *walk, unsigned level,
                                       const struct ipv6_destinations *to, size_t count)
{
	for (uint64_t links; (links = column_within(entries, count, NEXTHOPS, INT32_MAX)) != 0;
	     level++) {
		uint64_t tails =
			column_within(entries, count, btree_link_to(BTREE_TAIL), INT32_MAX);

		FOR_EACH_BIT(i, links)
			__builtin_prefetch(btree_node(nodes, btree_follow(entries[i])));
		FOR_EACH_BIT(i, tails) {
			const struct trie_tail *tail = btree_node(nodes, btree_follow(entries[i]));
			uint32_t cover = atomic_load_explicit(&tail->cover, memory_order_acquire);

			entries[i] = trie_match_tail(tail, column_address(to, i)) ?: cover;
		}
		FOR_EACH_BIT(i, links & ~tails) {
			const uint8_t *address = level < IPV6_HASH_LEVEL
			                                 ? (const uint8_t *)&to->first[i]
			                                 : column_address(to, i);
			uint32_t root = btree_follow(entries[i]), cover = btree_cover(nodes, root);
			uint32_t fallback = walk->fallbacks[i];

			entries[i] = root;
			walk->fallbacks[i] = cover ?: fallback;
			walk->keys[i] = btree_search_key(trie_key(address, level));
		}
		btree_find_column(nodes, entries, walk->keys, count, true);
	}
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(entries, first) =
			lanes_or_else(LANES_AT(entries, first), LANES_AT(walk->fallbacks, first));
}

/* trie_lookup() for each nexthop that equals `marker`. An IPv4 trie reads only `to->first`. */
OUT_OF_LINE void trie_lookup_column(const struct trie *trie, const uint8_t *nodes, uint32_t marker,
                                    uint32_t *nexthops, const struct ipv6_destinations *to,
                                    size_t count)
{
	uint32_t root = atomic_load_explicit(&trie->root, memory_order_acquire);
	uint32_t default_nexthop =
		atomic_load_explicit(&trie->default_nexthop, memory_order_acquire);
	struct trie_walk walk;

	for (size_t first = 0; first < count; first += LANES) {
		lanes_t is_marked = (lanes_t)(LANES_AT(nexthops, first) == marker);

		LANES_AT(nexthops, first) ^= is_marked & (marker ^ root);
		LANES_AT(walk.fallbacks, first) = lanes_of(default_nexthop);
	}
	column_search_keys(walk.keys, to->first, count);
	btree_find_column(nodes, nexthops, walk.keys, count, false);
	trie_descend_column(nodes, nexthops, &walk, 1, to, count);
}

/* Finishes the lookups that an IPv4 table's array has not, which is all of them without one. */
OUT_OF_LINE void table_finish_ipv4(const struct table *table, uint32_t version,
                                   const uint32_t *addresses, uint32_t *nexthops, size_t count)
{
	const struct ipv4_array *array = &table->array;

	if (table_has_array(table)) {
		FOR_EACH_BIT(i, column_within(nexthops, count, NEXTHOP_DEEPER, NEXTHOP_DEEPER))
			nexthops[i] = ipv4_array_deeper(array, table->btrees.nodes,
			                                (const uint8_t *)&addresses[i]);
		FOR_EACH_BIT(i, column_within(nexthops, count, NEXTHOP_NONE, NEXTHOP_NONE))
			nexthops[i] = ipv4_array_short(array, (const uint8_t *)&addresses[i]);
	} else {
		memset(nexthops, NEXTHOP_NONE, count * sizeof(*nexthops));
		trie_lookup_column(&table->trie, table->btrees.nodes, NEXTHOP_NONE, nexthops,
		                   &(struct ipv6_destinations){.first = addresses}, count);
	}
	if (likely(btree_version(&table->btrees) == version))
		return;
	for (size_t i = 0; i < count; i++)
		nexthops[i] = table_lookup(table, (const uint8_t *)&addresses[i]);
}

/* ipv4_array_slot() of each address. */
static __rte_always_inline void column_array_slots(uint32_t *slots, const uint32_t *addresses,
                                                   size_t count)
{
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(slots, first) =
			lanes_pick_bytes(LANES_AT(addresses, first), 2, 1, 0, ZERO_BYTE);
}

static __rte_always_inline void table_lookup_ipv4(const struct table *table,
                                                  const uint32_t *addresses, uint32_t *nexthops,
                                                  size_t count)
{
	const _Atomic uint16_t *array = table->array.nexthops;
	uint32_t version = btree_version(&table->btrees);
	column_t slots;

	column_pad(nexthops, count);
	if (likely(array != NULL)) {
		column_array_slots(slots, addresses, count);
#pragma GCC unroll 8
		for (size_t i = 0; i < count; i++)
			nexthops[i] = atomic_load_explicit(&array[slots[i]], memory_order_acquire);
		if (likely(!column_is_unfinished(nexthops, count)))
			return;
	}
	table_finish_ipv4(table, version, addresses, nexthops, count);
}

/* Finishes the lookups that the first level has not. `roots` is what the hash gave. */
OUT_OF_LINE void table_finish_ipv6(const struct table *table, uint32_t version,
                                   const struct ipv6_destinations *to, const uint32_t *roots,
                                   uint32_t *nexthops, size_t count)
{
	const uint8_t *nodes = table->btrees.nodes;
	uint64_t unfinished = ~column_within(nexthops, count, NEXTHOP_NONE + 1, NEXTHOPS - 1);
	struct trie_walk walk;

	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(walk.fallbacks, first) = lanes_of(NEXTHOP_NONE);
	FOR_EACH_BIT(i, unfinished & column_within(roots, count, BTREE_LEAF, UINT32_MAX))
		walk.fallbacks[i] = btree_cover(nodes, roots[i]);
	trie_descend_column(nodes, nexthops, &walk, IPV6_HASH_LEVEL + 1, to, count);
	if (column_within(nexthops, count, NEXTHOP_DEEPER, NEXTHOP_DEEPER) != 0)
		trie_lookup_column(&table->trie, nodes, NEXTHOP_DEEPER, nexthops, to, count);
	if (column_is_unfinished(nexthops, count))
		trie_lookup_column(&table->short_trie, nodes, NEXTHOP_NONE, nexthops, to, count);
	if (likely(btree_version(&table->btrees) == version))
		return;
	for (size_t i = 0; i < count; i++)
		nexthops[i] = table_lookup(table, column_address(to, i));
}

/*
 * Most bursts to a full table have an address that lies between the longer prefixes of its /32, and
 * needs only its root's cover. Returns false if some lookup needs more, and is still unfinished.
 */
static __rte_always_inline bool column_take_covers(const struct btree_set *btrees, uint32_t version,
                                                   const uint32_t *roots, uint32_t *nexthops,
                                                   size_t count)
{
	FOR_EACH_BIT(i, column_unfinished(nexthops, count)) {
		if (nexthops[i] != NEXTHOP_NONE || !btree_is_node(roots[i]))
			return false;
		nexthops[i] = btree_cover(btrees->nodes, roots[i]);
		if (nexthops[i] == NEXTHOP_NONE)
			return false;
	}
	return btree_version(btrees) == version;
}

/* Gives `roots` the hash's entries, and `nexthops` what one level under those gives. */
static __rte_always_inline void ipv6_hash_lookup_column(const struct bucket_array *array,
                                                        const uint8_t *nodes,
                                                        struct ipv6_destinations to,
                                                        uint32_t *roots, uint32_t *nexthops,
                                                        size_t count, bool prefetches)
{
	const struct bucket_array parameters = *array;
	const char *buckets = (const char *)array->buckets;
	column_t offsets, keys;

	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(offsets, first) = bucket_offsets(&parameters, LANES_AT(to.first, first));
	column_search_keys(keys, to.second, count);
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		uint32_t entry = bucket_find((const void *)(buckets + offsets[i]), to.first[i]);

		roots[i] = nexthops[i] = entry;
		if (prefetches)
			__builtin_prefetch(btree_node(nodes, entry));
	}
	btree_find_column(nodes, nexthops, keys, count, prefetches);
}

static __rte_always_inline void table_lookup_ipv6(const struct table *table,
                                                  struct ipv6_destinations to, uint32_t *nexthops,
                                                  size_t count)
{
	uint32_t version = btree_version(&table->btrees);
	const struct bucket_array *array =
		atomic_load_explicit(&table->hash.current, memory_order_acquire);
	column_t roots;

	column_pad(nexthops, count);
	column_pad(roots, count);
	if (atomic_load_explicit(&table->is_large, memory_order_relaxed))
		ipv6_hash_lookup_column(array, table->btrees.nodes, to, roots, nexthops, count,
		                        true);
	else
		ipv6_hash_lookup_column(array, table->btrees.nodes, to, roots, nexthops, count,
		                        false);
	if (column_is_unfinished(nexthops, count) &&
	    !column_take_covers(&table->btrees, version, roots, nexthops, count))
		table_finish_ipv6(
			table, version,
			&(struct ipv6_destinations){to.first, to.second, to.bases, to.offset},
			roots, nexthops, count);
}

/*
 * Starts to fetch what the lookups of these addresses, or their first four bytes, read first.
 * IPv6's buckets go straight to the L1 cache, since they gain nothing from prefetch_far().
 */
static __rte_always_inline void table_prefetch(const struct table *table, enum ip_family family,
                                               lanes_t addresses)
{
	const struct bucket_array *hash =
		atomic_load_explicit(&table->hash.current, memory_order_acquire);
	const char *base =
		family == IPV4 ? (const void *)table->array.nexthops : (const void *)hash->buckets;
	lanes_t offsets = family == IPV4 ? lanes_pick_bytes(addresses, 2, 1, 0, ZERO_BYTE) * 2
	                                 : bucket_offsets(hash, addresses);

	__asm__("" : "+m"(offsets)); /* or GCC extracts each lane, which is slower than a load */
#pragma GCC unroll 8
	for (size_t i = 0; i < LANES; i++) {
		if (family == IPV4)
			prefetch_far(base + offsets[i]);
		else
			__builtin_prefetch(base + offsets[i]);
	}
}

/* Those of the packets whose word, as it lies in a packet, passes both filters of own addresses. */
static __rte_always_inline uint64_t own_sources_find(const struct own_sources *own,
                                                     const uint32_t *words, size_t count,
                                                     uint64_t packets)
{
	const row_t octets = row_at((const void *)own->octets, 0);
	uint64_t suspects = 0, found = 0;
	lanes_t any = {0};

	for (size_t first = 0; first < count; first += LANES)
		any |= lanes_all_bytes_in(LANES_AT(words, first), octets);
	if (!lanes_any(any))
		return 0;
	for (size_t first = 0; first < count; first += LANES)
		suspects |= lanes_signs(lanes_all_bytes_in(LANES_AT(words, first), octets))
		            << first;
	FOR_EACH_BIT(i, suspects & packets) {
		if (unlikely(own_sources_may_have(own, words[i])))
			found |= UINT64_C(1) << i;
	}
	return found;
}
