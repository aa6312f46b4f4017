/* Looks keys up in a small set, by comparing vectors of them with every row. */
#pragma once

#include "fwd/policy/set_query.h"

/* The vectors that go through the rows together, where packets are dense. */
#define SET_GROUP 4

#define FOR_EACH_OF_GROUP(v, vectors) \
	_Pragma("GCC unroll 4") for (size_t v = 0; (v) < (vectors); (v)++)

/* Sets all bits of the lanes of `outside` whose key is outside any of `count` ranges. */
static __rte_always_inline void set_ranges_exclude(const uint32_t *cells, const uint8_t *words,
                                                   unsigned count, const uint32_t *const *keys,
                                                   size_t first, size_t vectors, lanes_t *outside)
{
	const struct set_range *ranges = (const struct set_range *)cells;

	for (unsigned i = 0; i < count; i++) {
		const uint32_t *column = keys[words[i]];

		FOR_EACH_OF_GROUP(v, vectors)
			outside[v] |=
				(lanes_t)((signed_lanes_t)(LANES_AT(column, first + v * LANES) +
			                                   ranges[i].bias) > ranges[i].limit);
	}
}

/* `is_plain` promises that a row is one range and nothing else. */
static __rte_always_inline uint64_t set_rows_match(const struct set_version *set,
                                                   const struct set_query *query, size_t first,
                                                   size_t vectors, bool is_plain)
{
	const struct set_rows *rows = &set->rows;
	const uint32_t *row = set->cells + 2 * (size_t)rows->shared;
	size_t own = is_plain ? 1 : rows->own, row_cells = is_plain ? 2 : rows->row_cells;
	unsigned value_words = is_plain || query->values == NULL ? 0 : set->value_words;
	lanes_t missed[SET_GROUP], values[SET_VALUE_WORDS_MAX][SET_GROUP];
	uint64_t misses = 0;

	FOR_EACH_OF_GROUP(v, vectors)
		missed[v] = lanes_of(UINT32_MAX);
	for (unsigned word = 0; word < value_words; word++) {
		FOR_EACH_OF_GROUP(v, vectors)
			values[word][v] = lanes_of(0);
	}
	for (unsigned left = rows->count; left > 0; left--, row += row_cells) {
		lanes_t outside[SET_GROUP] = {0};

		if (!is_plain && rows->has_timeouts &&
		    query->now >= set_read_64(&row[row_cells - 2]))
			continue;
		set_ranges_exclude(row, &rows->words[rows->shared], own, query->keys, first,
		                   vectors, outside);
		FOR_EACH_OF_GROUP(v, vectors)
			missed[v] &= outside[v];
		for (unsigned word = 0; word < value_words; word++) {
			FOR_EACH_OF_GROUP(v, vectors)
				values[word][v] = (values[word][v] & outside[v]) |
				                  (row[2 * own + word] & ~outside[v]);
		}
	}
	set_ranges_exclude(set->cells, rows->words, rows->shared, query->keys, first, vectors,
	                   missed);
	for (unsigned word = 0; word < value_words; word++) {
		FOR_EACH_OF_GROUP(v, vectors)
			LANES_AT(query->values[word], first + v * LANES) = values[word][v];
	}
	FOR_EACH_OF_GROUP(v, vectors)
		misses |= lanes_signs(missed[v]) << v * LANES;
	return (misses ^ ((UINT64_C(1) << vectors * LANES) - 1)) << first;
}

static __rte_always_inline uint64_t set_rows_scan(const struct set_version *set,
                                                  const struct set_query *query, uint64_t packets,
                                                  bool is_plain)
{
	const uint64_t group = (UINT64_C(1) << SET_GROUP * LANES) - 1;
	uint64_t found = 0;

	for (uint64_t left = packets; left != 0;) {
		size_t lowest = __builtin_ctzll(left), first = lowest & -LANES;
		size_t start = lowest & -(SET_GROUP * LANES);

		if ((left & group << start) >> first >> LANES == 0)
			found |= set_rows_match(set, query, first, 1, is_plain);
		else
			found |= set_rows_match(set, query, start, SET_GROUP, is_plain);
		left &= ~(group << start);
	}
	return found & packets;
}

static __rte_noinline uint64_t set_lookup_plain_rows(const struct set_version *set,
                                                     const struct set_query *query,
                                                     uint64_t packets)
{
	return set_rows_scan(set, query, packets, true);
}

static __rte_noinline uint64_t set_lookup_rows(const struct set_version *set,
                                               const struct set_query *query, uint64_t packets)
{
	return set_rows_scan(set, query, packets, false);
}
