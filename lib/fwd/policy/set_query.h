/* What the lookups in each form of a set have in common. */
#pragma once

#include "fwd/base/simd.h"
#include "fwd/policy/set_version.h"

struct set_query {
	const uint32_t *const *keys; /* a column for each word */
	column_t *values;            /* likewise, for a map's answers; or NULL. They may be keys */
	size_t count;                /* lanes past it may hold anything */
	uint64_t now;                /* read only if the set has timeouts */
};

/* Runs its body with `first` as the first lane of each vector that has one of `packets`. */
#define FOR_EACH_VECTOR(first, packets) \
	for (uint64_t first##_left = (packets), (first); \
	     first##_left != 0 && ((first) = __builtin_ctzll(first##_left) & -LANES, 1); \
	     first##_left &= -(UINT64_C(1) << LANES) << (first))

static __rte_always_inline void set_give_value(const struct set_query *query, size_t packet,
                                               const uint32_t *value, unsigned words)
{
	for (unsigned word = 0; word < words; word++)
		query->values[word][packet] = value[word];
}

/* Gives each of `packets` the value of its record, if values are wanted. */
static __rte_always_inline void set_give_values(const struct set_store *store,
                                                const struct set_query *query,
                                                const uint32_t *records, uint64_t packets)
{
	if (query->values == NULL)
		return;
	FOR_EACH_BIT(i, packets)
		set_give_value(query, i,
		               &set_record_at(store, records[i])->words[store->layout.value],
		               store->layout.value_words);
}
