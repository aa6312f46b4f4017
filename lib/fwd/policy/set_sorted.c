/* Builds the B-tree over intervals of one field. */
#include <stdlib.h>

#include "fwd/policy/set_version.h"

enum {
	RADIX_SORT_MIN = 48,
};

struct item {
	uint32_t word; /* the one being sorted by */
	uint32_t record;
};

static void sort_by_insertion(struct item *items, size_t count)
{
	for (size_t next = 1; next < count; next++) {
		struct item item = items[next];
		size_t at = next;

		for (; at > 0 && items[at - 1].word > item.word; at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

/* After an even number of passes the items are back in `items`. */
static void sort_by_radix(struct item *items, struct item *spare, size_t count)
{
	for (unsigned shift = 0; shift < 32; shift += 8) {
		uint32_t starts[256 + 1] = {0};

		for (size_t i = 0; i < count; i++)
			starts[(items[i].word >> shift & 0xff) + 1]++;
		for (unsigned byte = 1; byte < 256; byte++)
			starts[byte] += starts[byte - 1];
		for (size_t i = 0; i < count; i++)
			spare[starts[items[i].word >> shift & 0xff]++] = items[i];
		RTE_SWAP(items, spare);
	}
}

/* Sorts by their first keys items that agree before `word`. */
static void sort(const struct set_store *store, struct item *items, struct item *spare,
                 size_t count, unsigned word)
{
	for (size_t i = 0; i < count; i++)
		items[i].word = set_record_at(store, items[i].record)->words[word];
	if (count < RADIX_SORT_MIN)
		sort_by_insertion(items, count);
	else
		sort_by_radix(items, spare, count);
	if (word + 1 == store->layout.key_words)
		return;
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && items[end].word == items[first].word;)
			end++;
		if (end - first > 1)
			sort(store, items + first, spare, end - first, word + 1);
	}
}

static bool ends_before(const struct set_store *store, uint32_t record, uint32_t other)
{
	const uint32_t *last = &set_record_at(store, record)->words[store->layout.high];
	const uint32_t *first = set_record_at(store, other)->words;

	for (unsigned word = 0; word < store->layout.key_words; word++) {
		if (last[word] != first[word])
			return last[word] < first[word];
	}
	return false;
}

/*
 * Of two intervals that overlap, keeps the newer, and returns how many are left. Linux took it
 * because the older had expired, which by our clock it may do only a moment later.
 */
static size_t drop_overlaps(const struct set_store *store, struct item *items, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (kept == 0 || ends_before(store, items[kept - 1].record, items[i].record))
			items[kept++] = items[i];
		else if (items[i].record > items[kept - 1].record)
			items[kept - 1] = items[i];
	}
	return kept;
}

static void fill_level(struct set_index *index, unsigned level, const struct set_store *store,
                       const struct item *items, size_t step)
{
	size_t entries = index->entries[level];

	for (size_t entry = 0; entry < RTE_ALIGN_CEIL(entries, SET_SORTED_WAYS); entry++) {
		uint32_t *cell = set_node_at(index, level, entry / SET_SORTED_WAYS) +
		                 entry % SET_SORTED_WAYS;
		const uint32_t *key =
			entry < entries ? set_record_at(store, items[entry * step].record)->words
					: NULL;

		for (size_t word = 0; word < index->word_count; word++)
			cell[word * SET_SORTED_WAYS] =
				(key != NULL ? key[word] : UINT32_MAX) ^ SET_SIGN;
	}
}

static void fill(struct set_index *index, const struct set_store *store, const struct item *items,
                 size_t count)
{
	for (size_t level = 0, step = 1; level < index->level_count;
	     level++, step *= SET_SORTED_WAYS)
		fill_level(index, level, store, items, step);
	for (size_t i = 0; i < count; i++)
		index->leaves[i] = (struct set_leaf){
			.last_word =
				set_record_at(store, items[i].record)->words[store->layout.high],
			.record = items[i].record,
		};
}

struct set_index *set_sorted_build(const struct set_store *store, uint32_t first, uint64_t now)
{
	size_t room = store->count - first, count = 0;
	struct item *items = calloc(2 * room, sizeof(*items));
	struct set_index *index;

	if (items == NULL)
		return NULL;
	for (uint32_t number = first; number < store->count; number++) {
		if (set_record_is_live(store, set_record_at(store, number), now))
			items[count++].record = number;
	}
	sort(store, items, items + room, count, 0);
	count = drop_overlaps(store, items, count);
	index = set_index_allocate(count, SET_SORTED_WAYS, store->layout.key_words,
	                           sizeof(struct set_leaf));
	if (index != NULL)
		fill(index, store, items, count);
	free(items);
	return index;
}
