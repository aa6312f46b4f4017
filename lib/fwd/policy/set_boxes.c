/*
 * Builds the tree of bounding boxes over concatenated intervals: a packed R-tree.
 *
 * An element is a box with a range for each word. The elements are halved again and again, each
 * time along the word that tells most of them apart, so that neighbours in the final order have a
 * small box around them. A lookup enters every box that holds its key. That is one on each level
 * where elements are disjoint in some word, and at worst all of them.
 */
#include <stdlib.h>

#include "fwd/policy/set_version.h"

enum {
	SAMPLES = 16,
};

struct box {
	uint32_t low[SET_KEY_WORDS_MAX], high[SET_KEY_WORDS_MAX];
};

struct item {
	uint64_t range; /* in the word being split along: its low end above its high end */
	uint32_t record;
};

struct builder {
	const struct set_shape *shape;
	const struct set_store *store;
	uint64_t random;
	uint8_t word_count, words[SET_KEY_WORDS_MAX]; /* those in which some elements differ */
};

static void read_box(const struct builder *builder, const struct item *item, struct box *box)
{
	set_record_bounds(builder->shape, set_record_at(builder->store, item->record), box->low,
	                  box->high);
}

static size_t draw_below(struct builder *builder, size_t bound)
{
	builder->random = builder->random * UINT64_C(6364136223846793005) + 1;
	return (builder->random >> 32) * bound >> 32;
}

static void list_words(struct builder *builder, const struct item *items, size_t count)
{
	uint32_t differing = 0;
	struct box first, box;

	for (size_t i = 0; i < count; i++) {
		read_box(builder, &items[i], &box);
		if (i == 0)
			first = box;
		for (unsigned word = 0; word < builder->shape->key_words; word++)
			differing |= (box.low[word] != first.low[word] ||
			              box.high[word] != first.high[word])
			             << word;
	}
	for (unsigned word = 0; word < builder->shape->key_words; word++) {
		if (differing >> word & 1)
			builder->words[builder->word_count++] = word;
	}
	/* A node needs some word, if only to mark its unused entries. */
	builder->word_count = RTE_MAX(builder->word_count, 1);
}

/* The word in which most pairs of a sample are disjoint. */
static unsigned choose_word(struct builder *builder, const struct item *items, size_t count)
{
	struct box sample[SAMPLES];
	unsigned best = builder->words[0], best_score = 0;

	for (size_t i = 0; i < SAMPLES; i++)
		read_box(builder, &items[i * count / SAMPLES], &sample[i]);
	for (unsigned i = 0; i < builder->word_count; i++) {
		unsigned word = builder->words[i], score = 0;
		uint32_t lows[SAMPLES];

		for (size_t a = 0; a < SAMPLES; a++)
			lows[a] = sample[a].low[word];
		for (size_t a = 0; a < SAMPLES; a++) {
			for (size_t b = 0; b < SAMPLES; b++)
				score += sample[a].high[word] < lows[b];
		}
		if (score > best_score) {
			best = word;
			best_score = score;
		}
	}
	return best;
}

/* Moves the `wanted` lowest items to the front: Hoare's quickselect. */
static void select_lowest(struct builder *builder, struct item *items, ptrdiff_t count,
                          ptrdiff_t wanted)
{
	for (ptrdiff_t first = 0, last = count - 1; first < last;) {
		uint64_t pivot = items[first + draw_below(builder, last - first + 1)].range;
		ptrdiff_t up = first, down = last;

		while (up <= down) {
			while (items[up].range < pivot)
				up++;
			while (items[down].range > pivot)
				down--;
			if (up <= down) {
				RTE_SWAP(items[up], items[down]);
				up++;
				down--;
			}
		}
		if (down < wanted)
			first = up;
		if (wanted < up)
			last = down;
	}
}

/* Splits at powers of two, which is where nodes begin. */
static void arrange(struct builder *builder, struct item *items, size_t count)
{
	size_t left;
	unsigned word;

	if (count <= SET_BOX_WAYS)
		return;
	left = rte_align64prevpow2(count - 1);
	word = choose_word(builder, items, count);
	for (size_t i = 0; i < count; i++) {
		struct box box;

		read_box(builder, &items[i], &box);
		items[i].range = (uint64_t)box.low[word] << 32 | box.high[word];
	}
	select_lowest(builder, items, (ptrdiff_t)count, (ptrdiff_t)left);
	arrange(builder, items, left);
	arrange(builder, items + left, count - left);
}

/* An entry's lower bound for the nth of the index's words. The upper is SET_BOX_WAYS further. */
static int32_t *bound_at(const struct set_index *index, unsigned level, size_t entry, size_t nth)
{
	return (int32_t *)set_node_at(index, level, entry / SET_BOX_WAYS) + nth * 2 * SET_BOX_WAYS +
	       entry % SET_BOX_WAYS;
}

static void empty_level(struct set_index *index, unsigned level)
{
	for (size_t entry = 0; entry < RTE_ALIGN_CEIL(index->entries[level], SET_BOX_WAYS);
	     entry++) {
		for (unsigned nth = 0; nth < index->word_count; nth++) {
			int32_t *bound = bound_at(index, level, entry, nth);

			bound[0] = INT32_MAX;
			bound[SET_BOX_WAYS] = INT32_MIN;
		}
	}
}

/* Widens an element's entry over `box`, and every entry above it. */
static void enclose(struct set_index *index, size_t entry, const struct box *box)
{
	for (unsigned level = 0; level < index->level_count; level++, entry /= SET_BOX_WAYS) {
		for (unsigned nth = 0; nth < index->word_count; nth++) {
			int32_t *bound = bound_at(index, level, entry, nth);
			int32_t low = (int32_t)(box->low[index->words[nth]] ^ SET_SIGN);
			int32_t high = (int32_t)(box->high[index->words[nth]] ^ SET_SIGN);

			bound[0] = RTE_MIN(bound[0], low);
			bound[SET_BOX_WAYS] = RTE_MAX(bound[SET_BOX_WAYS], high);
		}
	}
}

static void fill(struct set_index *index, const struct builder *builder, const struct item *items,
                 size_t count)
{
	memcpy(index->words, builder->words, sizeof(index->words));
	for (unsigned level = 0; level < index->level_count; level++)
		empty_level(index, level);
	for (size_t i = 0; i < count; i++) {
		struct box box;

		read_box(builder, &items[i], &box);
		enclose(index, i, &box);
		index->records[i] = items[i].record;
	}
}

struct set_index *set_boxes_build(const struct set_shape *shape, const struct set_store *store,
                                  uint32_t first, uint64_t now)
{
	struct builder builder = {.shape = shape, .store = store, .random = store->seeds[0]};
	struct item *items = malloc((store->count - first) * sizeof(*items));
	struct set_index *index;
	size_t count = 0;

	if (items == NULL)
		return NULL;
	for (uint32_t number = first; number < store->count; number++) {
		if (set_record_is_live(store, set_record_at(store, number), now))
			items[count++].record = number;
	}
	list_words(&builder, items, count);
	arrange(&builder, items, count);
	index = set_index_allocate(count, SET_BOX_WAYS, builder.word_count, sizeof(uint32_t));
	if (index != NULL)
		fill(index, &builder, items, count);
	free(items);
	return index;
}
