/* Looks a column of keys up in a set. It is compiled for each instruction set. */
#pragma once

#include "fwd/policy/set_lookup_hash.h"
#include "fwd/policy/set_lookup_index.h"
#include "fwd/policy/set_lookup_rows.h"

/* Returns those of `packets` whose key is in the set. Other lanes of `values` may get anything. */
static inline uint64_t set_lookup(const struct set_version *set, const struct set_query *query,
                                  uint64_t packets)
{
	uint64_t found;

	if (set->form == SET_ROWS && set->rows.own == 1 && set->rows.row_cells == 2)
		found = set_lookup_plain_rows(set, query, packets);
	else if (set->form == SET_ROWS)
		found = set_lookup_rows(set, query, packets);
	else if (set->form == SET_HASH)
		found = set_lookup_hash(set_large_of(set), query, packets);
	else if (set->form == SET_SORTED)
		found = set_lookup_sorted(set_large_of(set), query, packets);
	else
		found = set_lookup_boxes(set_large_of(set), query, packets);

	if (!set->has_catch_all ||
	    (set->catch_all_expires != SET_NEVER && query->now >= set->catch_all_expires))
		return found;
	if (query->values != NULL) {
		FOR_EACH_BIT(i, packets & ~found)
			set_give_value(query, i, set->catch_all_value, set->value_words);
	}
	return packets;
}
