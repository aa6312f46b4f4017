/* Looks keys up among many intervals, in each index of a version. */
#pragma once

#include "fwd/policy/set_query.h"

/* A bit for each of `count` aligned cells that, taken as signed, is above `word`. */
static __rte_always_inline unsigned set_cells_above(const uint32_t *cells, size_t count,
                                                    uint32_t word)
{
	unsigned bits = 0;

	for (size_t first = 0; first < count; first += LANES)
		bits |= lanes_signs(
				(lanes_t)((signed_lanes_t)LANES_AT(cells, first) > (int32_t)word))
		        << first;
	return bits;
}

/* Whether each field of a packet's key is within the record's interval for it. */
static __rte_always_inline bool set_record_holds(const struct set_shape *shape,
                                                 const struct set_record *record,
                                                 const uint32_t *const *keys, size_t packet)
{
	const uint32_t *low = record->words, *high = low + shape->key_words;
	bool is_outside = false;

	for (unsigned field = 0, first = 0; field < shape->field_count; field++) {
		unsigned end = first + shape->field_words[field];
		uint64_t is_below = 0, is_above = 0;

		/* Two long subtractions, from the last word. Only the borrow is kept. */
		for (unsigned word = end; word-- > first;) {
			is_below = ((uint64_t)keys[word][packet] - low[word] - is_below) >> 63;
			is_above = ((uint64_t)high[word] - keys[word][packet] - is_above) >> 63;
		}
		is_outside |= is_below | is_above;
		first = end;
	}
	return !is_outside;
}

/* The last entry of a node that is not above a packet's key, or else its first. */
static __rte_always_inline unsigned set_sorted_entry(const uint32_t *node, size_t key_words,
                                                     const uint32_t *const *keys, size_t packet)
{
	unsigned above = 0, tied = (1 << SET_SORTED_WAYS) - 2;

	for (size_t word = 0;; node += SET_SORTED_WAYS) {
		uint32_t key = keys[word][packet] ^ SET_SIGN;

		above |= tied & set_cells_above(node, SET_SORTED_WAYS, key);
		if (++word == key_words)
			break;
		tied &= simd_equal_32x8(node, key) | simd_equal_32x8(node + 8, key) << 8;
		/* IPv6 addresses tie in their first word too often to guess. */
		if (word > 1 && tied == 0)
			break;
	}
	return SET_SORTED_WAYS - 1 - __builtin_popcount(above);
}

/* All packets descend a level at a time, so that their cache misses overlap. */
static __rte_always_inline uint64_t set_sorted_match(const struct set_large *set,
                                                     const struct set_index *index,
                                                     const struct set_query *query,
                                                     uint64_t packets, size_t key_words,
                                                     uint32_t *records)
{
	const uint32_t *const *keys = query->keys;
	size_t node_cells = key_words * SET_SORTED_WAYS;
	uint64_t near = 0, found = 0;
	column_t entries;

	FOR_EACH_VECTOR(first, packets)
		LANES_AT(entries, first) = lanes_of(0);
	for (unsigned level = index->level_count; level-- > 0;) {
		const uint32_t *nodes = index->levels[level];
		const char *below = level > 0 ? (const char *)index->levels[level - 1]
		                              : (const char *)index->leaves;
		size_t step = level > 0 ? node_cells * sizeof(*nodes) : sizeof(*index->leaves);
		uint32_t last = index->entries[level] - 1;

		FOR_EACH_BIT(i, packets) {
			uint32_t entry = entries[i] * SET_SORTED_WAYS +
			                 set_sorted_entry(nodes + entries[i] * node_cells,
			                                  key_words, keys, i);

			/* The highest key of all is not below the unused entries. */
			entries[i] = RTE_MIN(entry, last);
			__builtin_prefetch(below + entries[i] * step);
			if (key_words > 1 && level > 0)
				__builtin_prefetch(below + entries[i] * step + RTE_CACHE_LINE_SIZE);
		}
	}
	FOR_EACH_BIT(i, packets)
		near |= (uint64_t)(keys[0][i] <= index->leaves[entries[i]].last_word) << i;
	FOR_EACH_BIT(i, near) {
		records[i] = index->leaves[entries[i]].record;
		__builtin_prefetch(set_record_at(&set->store, records[i])->words);
	}
	FOR_EACH_BIT(i, near) {
		const struct set_record *record = set_record_at(&set->store, records[i]);

		found |= (uint64_t)(set_record_holds(&set->shape, record, keys, i) &&
		                    set_record_is_live(&set->store, record, query->now))
		         << i;
	}
	return found;
}

static __rte_noinline uint64_t set_lookup_sorted(const struct set_large *set,
                                                 const struct set_query *query, uint64_t packets)
{
	size_t key_words = set->shape.key_words;
	uint64_t found = 0;
	column_t records;

	for (unsigned i = set->index_count; i-- > 0 && found != packets;) {
		const struct set_index *index = set->indexes[i];
		uint64_t left = packets & ~found;

		if (index->level_count == 0)
			continue;
		found |= key_words == 1
		                 ? set_sorted_match(set, index, query, left, 1, records)
		                 : set_sorted_match(set, index, query, left, key_words, records);
	}
	set_give_values(&set->store, query, records, found);
	return found;
}

/* A bit for each box of a node that holds `key`, whose words are those of the index. */
static __rte_always_inline unsigned set_boxes_around(const struct set_index *index, unsigned level,
                                                     uint32_t node, const int32_t *key)
{
	const uint32_t *cells = set_node_at(index, level, node);
	unsigned outside = 0;

	for (size_t first = 0; first < SET_BOX_WAYS; first += LANES) {
		lanes_t lanes = {0};

		for (size_t nth = 0; nth < index->word_count; nth++) {
			const uint32_t *lows = cells + nth * 2 * SET_BOX_WAYS;

			lanes |= (lanes_t)((signed_lanes_t)LANES_AT(lows, first) > key[nth]) |
			         (lanes_t)((signed_lanes_t)LANES_AT(lows, SET_BOX_WAYS + first) <
			                   key[nth]);
		}
		outside |= lanes_signs(lanes) << first;
	}
	return outside ^ ((1 << SET_BOX_WAYS) - 1);
}

static __rte_always_inline uint64_t set_rank_at(const struct set_store *store, uint32_t number)
{
	return set_read_64(&set_record_at(store, number)->words[store->layout.rank]);
}

/* Returns the record of the lowest rank among `best` and the index's matches; unranked, any. */
static __rte_always_inline uint32_t set_boxes_match(const struct set_large *set,
                                                    const struct set_index *index,
                                                    const struct set_query *query, size_t packet,
                                                    bool is_ranked, uint32_t best)
{
	const struct set_store *store = &set->store;
	unsigned level = index->level_count - 1, boxes, unvisited[SET_LEVELS_MAX];
	int32_t key[SET_KEY_WORDS_MAX];
	uint32_t node = 0;

	for (unsigned nth = 0; nth < index->word_count; nth++)
		key[nth] = (int32_t)(query->keys[index->words[nth]][packet] ^ SET_SIGN);
	for (boxes = set_boxes_around(index, level, node, key);;) {
		const struct set_record *record;
		uint32_t entry, number;

		for (; boxes == 0; node /= SET_BOX_WAYS) {
			if (++level == index->level_count)
				return best;
			boxes = unvisited[level];
		}
		entry = node * SET_BOX_WAYS + __builtin_ctz(boxes);
		boxes &= boxes - 1;
		if (level > 0) {
			unvisited[level--] = boxes;
			node = entry;
			boxes = set_boxes_around(index, level, node, key);
			continue;
		}
		number = index->records[entry];
		record = set_record_at(store, number);
		if (!set_record_is_live(store, record, query->now) ||
		    !set_record_holds(&set->shape, record, query->keys, packet))
			continue;
		if (!is_ranked)
			return number;
		if (best == SET_NO_RECORD || set_rank_at(store, number) < set_rank_at(store, best))
			best = number;
	}
}

static __rte_noinline uint64_t set_lookup_boxes(const struct set_large *set,
                                                const struct set_query *query, uint64_t packets)
{
	bool is_ranked = set->store.layout.rank != 0 && query->values != NULL;
	uint64_t found = 0;
	column_t records;

	FOR_EACH_BIT(i, packets) {
		uint32_t best = SET_NO_RECORD;

		for (unsigned at = 0; at < set->index_count && (is_ranked || best == SET_NO_RECORD);
		     at++) {
			if (set->indexes[at]->level_count > 0)
				best = set_boxes_match(set, set->indexes[at], query, i, is_ranked,
				                       best);
		}
		records[i] = best;
		found |= (uint64_t)(best != SET_NO_RECORD) << i;
	}
	set_give_values(&set->store, query, records, found);
	return found;
}
