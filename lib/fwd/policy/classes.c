#include "fwd/policy/classes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_bitops.h>
#include <rte_common.h>
#include <rte_jhash.h>

enum {
	HASH_SLOTS = 1 << 15,
	NODE_ENTRIES = 256,
};

/* From `value` on, a rule has one failing test more, or one fewer. */
struct boundary {
	uint64_t value;
	uint32_t rule;
	int change;
};

/* The values from `start` to the next stretch's are of one class. */
struct stretch {
	uint32_t start;
	uint16_t class;
};

static int compare_boundaries(const void *a, const void *b)
{
	uint64_t one = ((const struct boundary *)a)->value,
		 other = ((const struct boundary *)b)->value;

	return (one > other) - (one < other);
}

/* Returns the class with this bitmap, which may be a new one; or -ENOMEM. */
static int class_of(struct classes *classes, const struct rule_bitmap *bitmap)
{
	uint32_t slot = rte_jhash_32b(bitmap->words, CLASSIFIER_WORDS_MAX, 0) % HASH_SLOTS;

	for (; classes->by_hash[slot] != 0; slot = (slot + 1) % HASH_SLOTS) {
		int class = classes->by_hash[slot] - 1;

		if (memcmp(&classes->bitmaps.items[class], bitmap, sizeof(*bitmap)) == 0)
			return class;
	}
	if (!array_push(&classes->bitmaps, *bitmap))
		return -ENOMEM;
	classes->by_hash[slot] = classes->bitmaps.count;
	return classes->by_hash[slot] - 1;
}

/* Fills in up to three boundaries for each test, and sorts them. Returns how many. */
static size_t find_boundaries(struct boundary *boundaries, const struct interval_test *tests,
                              size_t count)
{
	size_t size = 0;

	for (const struct interval_test *test = tests; test < tests + count; test++) {
		int on_entry = test->is_inverted ? 1 : -1;

		if (!test->is_inverted)
			boundaries[size++] = (struct boundary){0, test->rule, 1};
		if (test->low > test->high)
			continue;
		boundaries[size++] = (struct boundary){test->low, test->rule, on_entry};
		boundaries[size++] = (struct boundary){test->high + 1, test->rule, -on_entry};
	}
	qsort(boundaries, size, sizeof(*boundaries), compare_boundaries);
	return size;
}

/* Goes through the values from 0 up. Returns how many stretches they make, or -ENOMEM. */
static long sweep(struct classes *classes, const struct boundary *next, const struct boundary *end,
                  struct stretch *stretches)
{
	int failing[CLASSIFIER_RULES_MAX] = {0};
	struct rule_bitmap bitmap = {0};
	long count = 0;

	for (uint32_t rule = 0; rule <= classes->rule_count; rule++)
		bitmap.words[rule / 32] |= 1u << rule % 32;
	for (uint64_t value = 0; value <= UINT32_MAX;
	     value = next < end ? next->value : UINT64_MAX) {
		int class;

		for (; next < end && next->value == value; next++) {
			uint32_t *word = &bitmap.words[next->rule / 32],
				 bit = 1u << next->rule % 32;

			failing[next->rule] += next->change;
			*word = failing[next->rule] == 0 ? *word | bit : *word & ~bit;
		}
		class = class_of(classes, &bitmap);
		if (class < 0)
			return class;
		if (count == 0 || stretches[count - 1].class != class)
			stretches[count++] = (struct stretch){value, class};
	}
	return count;
}

/*
 * Returns the entry for the 2^`bits` values from `first`, or -ENOMEM. `*at` is the stretch in
 * which they begin or an earlier one, and is moved on.
 */
/* NOLINTNEXTLINE(misc-no-recursion): once for each byte of a word. */
static int make_entry(struct classes *classes, const struct stretch **at, const struct stretch *end,
                      uint32_t first, unsigned bits)
{
	struct class_node node;

	while (*at + 1 < end && (*at)[1].start <= first)
		++*at;
	if (*at + 1 == end || (uint64_t)((*at)[1].start - first) >> bits != 0)
		return (*at)->class;
	for (uint32_t byte = 0; byte < NODE_ENTRIES; byte++) {
		int entry = make_entry(classes, at, end, first | byte << (bits - 8), bits - 8);

		if (entry < 0)
			return entry;
		node.entries[byte] = entry;
	}
	if (!array_push(&classes->nodes, node))
		return -ENOMEM;
	return TRIE_NODE | (int)(classes->nodes.count - 1);
}

int classes_add_dimension(struct classes *classes, const struct interval_test *tests, size_t count,
                          uint16_t *root)
{
	struct boundary *boundaries = calloc(3 * count + 1, sizeof(*boundaries));
	struct stretch *stretches = calloc(2 * count + 1, sizeof(*stretches));
	const struct stretch *at = stretches;
	long result = -ENOMEM;

	classes->by_hash = classes->by_hash ?: calloc(HASH_SLOTS, sizeof(*classes->by_hash));
	if (boundaries != NULL && stretches != NULL && classes->by_hash != NULL)
		result = sweep(classes, boundaries,
		               boundaries + find_boundaries(boundaries, tests, count), stretches);
	if (result > 0)
		result = make_entry(classes, &at, stretches + result, 0, 32);
	*root = result;
	free(boundaries);
	free(stretches);
	return result < 0 ? -ENOMEM : 0;
}

static uint16_t moved(uint16_t entry, size_t first_node)
{
	return entry & TRIE_NODE ? entry + first_node : entry;
}

int classes_finish(const struct classes *classes, struct classifier *classifier)
{
	const size_t class_count = classes->bitmaps.count;
	const size_t first_node = (class_count + NODE_ENTRIES - 1) / NODE_ENTRIES;
	const size_t words = RTE_MAX(8u, rte_align32pow2(classes->rule_count / 32 + 1));
	size_t entry_bytes = (first_node + classes->nodes.count) * sizeof(struct class_node);
	size_t bitmap_bytes =
		RTE_ALIGN_CEIL(class_count * words * sizeof(uint32_t), sizeof(struct rule_bitmap));
	uint16_t *entry;

	classifier->words = words;
	classifier->entries = malloc(entry_bytes);
	classifier->bitmaps = aligned_alloc(sizeof(struct rule_bitmap), bitmap_bytes);
	if (classifier->entries == NULL || classifier->bitmaps == NULL)
		return -ENOMEM;
	classifier->bytes += entry_bytes + bitmap_bytes;
	for (size_t class = 0; class < class_count; class ++) {
		classifier->entries[class] = class;
		memcpy(&classifier->bitmaps[class * words], &classes->bitmaps.items[class],
		       words * sizeof(uint32_t));
	}
	entry = &classifier->entries[first_node * NODE_ENTRIES];
	for (size_t node = 0; node < classes->nodes.count; node++) {
		for (size_t byte = 0; byte < NODE_ENTRIES; byte++)
			*entry++ = moved(classes->nodes.items[node].entries[byte], first_node);
	}
	for (uint32_t at = 0; at < classifier->dimension_count; at++)
		classifier->dimensions[at].root =
			moved(classifier->dimensions[at].root, first_node);
	return 0;
}

void classes_destroy(struct classes *classes)
{
	free(classes->bitmaps.items);
	free(classes->nodes.items);
	free(classes->by_hash);
}
