/*
 * table_lookup() for a slice that ip rules have shared out among several tables.
 *
 * A loop for each table would end at a moment that the CPU cannot foresee, which costs more than a
 * few packets' lookups. So one loop makes the first step for all, each in its own table.
 */
#pragma once

#include "fwd/table/table_column.h"

enum {
	SHARES_MAX = 16,
};

/* The tables are of one family and one fib, and no packet is in two shares. */
struct table_shares {
	size_t count;
	const struct table *tables[SHARES_MAX];
	uint64_t packets[SHARES_MAX];
};

/* For either family. IPv4 reads only `to.first`. */
OUT_OF_LINE void table_lookup_column(const struct table *table, const struct ipv6_destinations *to,
                                     uint32_t *nexthops, size_t count)
{
	if (table->kind == TABLE_IPV6)
		table_lookup_ipv6(table, *to, nexthops, count);
	else
		table_lookup_ipv4(table, to->first, nexthops, count);
}

/* Looks a few packets up in columns of their own. The other lanes stay as they are. */
OUT_OF_LINE void table_lookup_gathered(const struct table *table,
                                       const struct ipv6_destinations *to, uint64_t packets,
                                       uint32_t *nexthops)
{
	column_t firsts, seconds, found;
	void *bases[COLUMN_LENGTH];
	size_t count = 0;

	FOR_EACH_BIT(i, packets) {
		if (table->kind == TABLE_IPV6) {
			seconds[count] = to->second[i];
			bases[count] = to->bases[i];
		}
		firsts[count++] = to->first[i];
	}
	table_lookup_column(table, &(struct ipv6_destinations){firsts, seconds, bases, to->offset},
	                    found, count);
	count = 0;
	FOR_EACH_BIT(i, packets)
		nexthops[i] = found[count++];
}

/* Gives each packet the number of its share, and 0 to those without one. */
static __rte_always_inline void number_shares(const struct table_shares *shares, uint8_t *numbers)
{
	lanes_t bytes[COLUMN_LENGTH / sizeof(lanes_t)] = {0};

	for (size_t share = 1; share < shares->count; share++) {
#pragma GCC unroll 4
		for (size_t at = 0; at < RTE_DIM(bytes); at++)
			bytes[at] |= bytes_of_mask(shares->packets[share], at * sizeof(lanes_t)) &
			             (uint32_t)share * 0x01010101;
	}
	memcpy(numbers, bytes, sizeof(bytes));
}

static __rte_always_inline bool begin_ipv4_shares(const struct table_shares *shares,
                                                  const uint32_t *addresses, uint32_t *nexthops,
                                                  size_t count)
{
	const _Atomic uint16_t *arrays[SHARES_MAX];
	uint8_t numbers[COLUMN_LENGTH];
	column_t slots;

	for (size_t share = 0; share < shares->count; share++) {
		if (!table_has_array(shares->tables[share]))
			return false;
		arrays[share] = shares->tables[share]->array.nexthops;
	}
	number_shares(shares, numbers);
	column_array_slots(slots, addresses, count);
#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		nexthops[i] =
			atomic_load_explicit(&arrays[numbers[i]][slots[i]], memory_order_acquire);
	return true;
}

static __rte_always_inline void begin_ipv6_shares(const struct table_shares *shares,
                                                  const struct ipv6_destinations *to,
                                                  uint32_t *nexthops, size_t count)
{
	const struct btree_set *btrees = &shares->tables[0]->btrees;
	const struct hash_bucket *buckets[SHARES_MAX];
	const uint32_t *firsts = to->first;
	uint8_t numbers[COLUMN_LENGTH];
	column_t hashes, keys;
	unsigned shifts[SHARES_MAX];
	bool has_large = false;
	uint32_t seed = 0;

	for (size_t share = 0; share < shares->count; share++) {
		const struct table *table = shares->tables[share];
		const struct bucket_array *array =
			atomic_load_explicit(&table->hash.current, memory_order_acquire);

		buckets[share] = array->buckets;
		shifts[share] = array->shift;
		seed = array->seed;
		has_large |= atomic_load_explicit(&table->is_large, memory_order_relaxed);
	}
	number_shares(shares, numbers);
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(hashes, first) = bucket_hashes(seed, LANES_AT(firsts, first));
	column_search_keys(keys, to->second, count);
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		nexthops[i] = bucket_find(&buckets[numbers[i]][hashes[i] >> shifts[numbers[i]]],
		                          firsts[i]);
	if (!has_large) {
		btree_find_column(btrees->nodes, nexthops, keys, count, false);
		return;
	}
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(btree_node(btrees->nodes, nexthops[i]));
	btree_find_column(btrees->nodes, nexthops, keys, count, true);
}

/* Makes each lookup's first step, or returns false if it cannot. */
static __rte_always_inline bool begin_shares(const struct table_shares *shares,
                                             const struct ipv6_destinations *to, uint32_t *nexthops,
                                             size_t count)
{
	if (shares->tables[0]->kind != TABLE_IPV6)
		return begin_ipv4_shares(shares, to->first, nexthops, count);
	begin_ipv6_shares(shares, to, nexthops, count);
	return true;
}

/* Gives each packet that has a share its nexthop. The other lanes get anything. */
static inline void table_lookup_shares(const struct table_shares *shares,
                                       const struct ipv6_destinations *to, uint32_t *nexthops,
                                       size_t count)
{
	uint64_t unfinished = UINT64_MAX;

	if (shares->count == 1 && 2 * (size_t)__builtin_popcountll(shares->packets[0]) > count) {
		table_lookup_column(shares->tables[0], to, nexthops, count);
		return;
	}
	column_pad(nexthops, count);
	if (shares->count > 1 && begin_shares(shares, to, nexthops, count)) {
		if (!column_is_unfinished(nexthops, count))
			return;
		unfinished = column_unfinished(nexthops, count);
	}
	for (size_t share = 0; share < shares->count; share++) {
		if (shares->packets[share] & unfinished)
			table_lookup_gathered(shares->tables[share], to,
			                      shares->packets[share] & unfinished, nexthops);
	}
}
