/*
 * What a version of a set is made of. It takes one of four forms:
 *
 *   rows    A small set of any kind: a range for each word of each element, compared in vectors.
 *   hash    Exact keys: the store's own filter and hash table.
 *   sorted  Intervals of one field: B-trees of their first keys.
 *   boxes   Concatenated intervals: trees of bounding boxes.
 *
 * The trees are indexes. Each covers a run of the store's records and never changes. A commit
 * builds one for the new records, and takes into it the last ones before if they are not much
 * larger. So a version has few, and a record is indexed only a few times over.
 */
#pragma once

#include "fwd/policy/set_store.h"

enum set_form {
	SET_ROWS,
	SET_HASH,
	SET_SORTED,
	SET_BOXES,
};

enum {
	SET_ROWS_MAX = 64,
	SET_INDEXES_MAX = 8,
	SET_LEVELS_MAX = 10,
	SET_SORTED_WAYS = 16,
	SET_BOX_WAYS = 8,
};

/* Vectors compare only signed numbers, and words keep their order as such with this bit flipped. */
#define SET_SIGN UINT32_C(0x80000000)

/* A word is outside the range if its sum with `bias`, taken as signed, is above `limit`. */
struct set_range {
	uint32_t bias;
	int32_t limit;
};

/*
 * A key must be in the `shared` ranges, which all rows have in common, and in the `own` ranges of
 * some row. Words that may be anything have no range. The version's `cells` hold the shared ranges,
 * and then for each row its own ranges, its value and its expiry. The last row that matches wins.
 */
struct set_rows {
	uint8_t count, shared, own, row_cells;
	bool has_timeouts;
	uint8_t words[SET_KEY_WORDS_MAX]; /* which each shared range is for, and then each own */
};

/* What follows from a leaf's entry in a sorted index. */
struct set_leaf {
	uint32_t last_word; /* the first word of the interval's last key */
	uint32_t record;
};

/*
 * A tree without pointers: entry N of a level stands for node N of the level below, and level 0 has
 * an entry for each element. A node has a cache line for each word of `words`. In a sorted index it
 * holds that word of 16 first keys. In one of boxes it holds 8 lower bounds, and 8 upper.
 */
struct set_index {
	size_t bytes;
	uint32_t first, end; /* the records that it covers */
	uint8_t level_count; /* 0 if none of them was live */
	uint8_t word_count, words[SET_KEY_WORDS_MAX];
	uint32_t entries[SET_LEVELS_MAX];
	uint32_t *levels[SET_LEVELS_MAX];
	union {
		struct set_leaf *leaves; /* sorted */
		uint32_t *records;       /* boxes */
	};
};

struct set_large {
	struct set_store store;
	struct set_shape shape;
	uint8_t index_count;
	struct set_index *indexes[SET_INDEXES_MAX]; /* from the oldest records */
};

struct set_version {
	uint8_t form, value_words;
	bool has_catch_all;
	struct set_rows rows;
	uint32_t catch_all_value[SET_VALUE_WORDS_MAX];
	uint32_t bytes;
	uint64_t catch_all_expires;
	uint32_t cells[]; /* in every form but rows, a struct set_large */
};

static inline const struct set_large *set_large_of(const struct set_version *version)
{
	return (const struct set_large *)version->cells;
}

static inline uint32_t *set_node_at(const struct set_index *index, unsigned level, uint32_t node)
{
	return index->levels[level] +
	       (size_t)node * index->word_count * (RTE_CACHE_LINE_SIZE / sizeof(uint32_t));
}

/* Sets `*version` to one in rows. Returns 0, -ENOMEM, or -E2BIG if another form is quicker. */
int set_rows_build(const struct set_shape *shape, const struct set_store *store,
                   struct set_version **version);

/* These index the records from `first` on that are live at `now`. NULL without memory. */
struct set_index *set_sorted_build(const struct set_store *store, uint32_t first, uint64_t now);
struct set_index *set_boxes_build(const struct set_shape *shape, const struct set_store *store,
                                  uint32_t first, uint64_t now);

/* A zeroed tree over `count` elements, with `leaf_bytes` beside it for each. NULL on failure. */
struct set_index *set_index_allocate(size_t count, unsigned ways, unsigned word_count,
                                     size_t leaf_bytes);
