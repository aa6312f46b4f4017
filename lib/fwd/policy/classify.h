/* Runs a slice through a classifier. It is compiled for each instruction set. */
#pragma once

#include "fwd/policy/field_columns.h"

/* The rules of the run that each packet matches, and has not been through yet. */
struct candidates {
	_Alignas(64) uint32_t bitmaps[COLUMN_LENGTH][CLASSIFIER_WORDS_MAX];
	column_t firsts;
};

/*
 * Walks a dimension's trie for all lanes, a level at a time. The places to read are worked out in
 * vectors, so that the loop that reads them has no branch.
 */
static inline void find_classes(struct inspection *inspection, const struct classifier *classifier,
                                struct dimension dimension, uint32_t *classes)
{
	const uint32_t *values = field_column(inspection, dimension.field);
	const size_t count = RTE_ALIGN_CEIL(inspection_count(inspection), LANES);
	const uint16_t *entries = classifier->entries;
	column_t places;

	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(classes, first) = lanes_of(dimension.root);
	for (unsigned shift = dimension.shift; shift < 32; shift += 8) {
		lanes_t any_node = {0};

		for (size_t first = 0; first < count; first += LANES) {
			lanes_t entry = LANES_AT(classes, first);
			lanes_t is_node = (lanes_t)((signed_lanes_t)entry >= TRIE_NODE);
			lanes_t in_node =
				(entry - TRIE_NODE) << 8 | LANES_AT(values, first) << shift >> 24;

			LANES_AT(places, first) = (in_node & is_node) | (entry & ~is_node);
			any_node |= is_node;
		}
		if (!lanes_any(any_node))
			return;
#pragma GCC unroll 8
		for (size_t i = 0; i < count; i++)
			classes[i] = entries[places[i]];
	}
}

static __rte_always_inline uint32_t first_rule(const uint32_t *bitmap, size_t words)
{
	uint32_t word = __builtin_ctz(~(uint32_t)column_within(bitmap, words, 0, 0));

	return 32 * word + __builtin_ctz(bitmap[word]);
}

static __rte_always_inline void intersect(const struct classifier *classifier,
                                          const column_t *classes, size_t dimensions,
                                          uint64_t packets, struct candidates *candidates,
                                          size_t words)
{
	const uint32_t *bitmaps = classifier->bitmaps;

	FOR_EACH_BIT(i, packets) {
		lanes_t all[CLASSIFIER_WORDS_MAX / LANES];
		uint32_t empty = 0, word;

#pragma GCC unroll 8
		for (size_t first = 0; first < words; first += LANES)
			all[first / LANES] = LANES_AT(&bitmaps[classes[0][i] * words], first);
		for (size_t dimension = 1; dimension < dimensions; dimension++) {
#pragma GCC unroll 8
			for (size_t first = 0; first < words; first += LANES)
				all[first / LANES] &=
					LANES_AT(&bitmaps[classes[dimension][i] * words], first);
		}
#pragma GCC unroll 8
		for (size_t first = 0; first < words; first += LANES) {
			LANES_AT(candidates->bitmaps[i], first) = all[first / LANES];
			empty |= lanes_signs((lanes_t)(all[first / LANES] == 0)) << first;
		}
		word = __builtin_ctz(~empty);
		candidates->firsts[i] = 32 * word + __builtin_ctz(candidates->bitmaps[i][word]);
	}
}

static void find_candidates(struct inspection *inspection, const struct classifier *classifier,
                            uint64_t packets, struct candidates *candidates)
{
	const size_t dimensions = classifier->dimension_count -
	                          (classifier->transport_bytes <= inspection->least_transport);
	column_t classes[DIMENSIONS_MAX + 1];

	for (size_t at = 0; at < dimensions; at++)
		find_classes(inspection, classifier, classifier->dimensions[at], classes[at]);
	if (classifier->words == 8)
		intersect(classifier, classes, dimensions, packets, candidates, 8);
	else if (classifier->words == 16)
		intersect(classifier, classes, dimensions, packets, candidates, 16);
	else
		intersect(classifier, classes, dimensions, packets, candidates,
		          CLASSIFIER_WORDS_MAX);
}

/* Moves the packets on from their first rule to the next that they match. */
static inline void pass_first_rules(const struct classifier *classifier, uint64_t packets,
                                    struct candidates *candidates)
{
	FOR_EACH_BIT(i, packets) {
		uint32_t *word = &candidates->bitmaps[i][candidates->firsts[i] / 32];

		*word &= *word - 1;
		candidates->firsts[i] = first_rule(candidates->bitmaps[i], classifier->words);
	}
}
