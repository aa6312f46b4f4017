/*
 * The elements of a set: an array of records, and a hash table and a bit filter over their keys.
 *
 * Records are only appended. A removal stamps the record with the number of removals so far, and a
 * replacement is a removal and a new record, which links to the old one. So a copy of struct
 * set_store is a snapshot: it ignores records past its `count` and stamps past its `removals`.
 * When the array is full, the writer moves what is left to a new store.
 */
#pragma once

#include <string.h>

#include <rte_common.h>

#include "fwd/policy/set.h"

#define SET_NO_RECORD UINT32_MAX
#define SET_NOT_REMOVED UINT32_MAX
#define SET_HASH_MIXER UINT32_C(0x9e3779b1)

struct set_record {
	uint32_t removal;  /* counted from 1, or SET_NOT_REMOVED */
	uint32_t previous; /* the last record before it with the same key, or SET_NO_RECORD */
	uint32_t words[];  /* the low key, and then the parts that struct set_layout places */
};

/* Where in a record's `words` each part begins. A part that the set lacks is at 0. */
struct set_layout {
	uint8_t key_words, value_words;
	uint8_t high, value, expires;
	uint8_t rank; /* of a map whose elements may overlap: the lowest wins */
	uint8_t record_bytes;
};

struct set_store {
	uint32_t *seeds;  /* two random factors for each word of a key; the block begins here */
	uint32_t *filter; /* a word for every two records; a key sets a bit in each byte of one */
	uint32_t *slots;  /* two for each record: the hash's low bits above its number plus one */
	uint8_t *records;
	uint32_t count, removals;
	uint8_t slot_bits;
	struct set_layout layout;
};

/* Zeroed memory aligned to a cache line, in huge pages if it is large. NULL on failure. */
void *set_block_allocate(size_t bytes);
void set_block_free(void *block, size_t bytes);
void set_block_defer(struct reclaim *reclaim, void *block, size_t bytes);

struct set_layout set_layout_of(const struct set_shape *shape);

/* Makes an empty store with room for at least `room` records. Returns 0 or -ENOMEM. */
int set_store_init(struct set_store *store, struct set_layout layout, size_t room);
size_t set_store_bytes(const struct set_store *store);

/* Appends a record for `words`, whose key must be absent. There must be room. */
void set_store_append(struct set_store *store, const uint32_t *words);

/* Appends the records of `from` that are not removed, in their order. */
void set_store_copy(struct set_store *store, const struct set_store *from);

/* The record that is not removed and has the keys that `words` begins with, or NULL. */
struct set_record *set_store_find(const struct set_store *store, const uint32_t *words);
void set_store_remove(struct set_store *store, struct set_record *record);

/*
 * The narrowest range for each word that holds all of a record's keys. Returns whether those ranges
 * hold no other key, as is so for every prefix.
 */
bool set_record_bounds(const struct set_shape *shape, const struct set_record *record,
                       uint32_t *low, uint32_t *high);

static inline uint32_t set_store_room(const struct set_store *store)
{
	return UINT32_C(1) << store->slot_bits >> 1;
}

static inline struct set_record *set_record_at(const struct set_store *store, uint32_t number)
{
	return (struct set_record *)(store->records + (size_t)number * store->layout.record_bytes);
}

static inline uint64_t set_read_64(const uint32_t *words)
{
	uint64_t number;

	memcpy(&number, words, sizeof(number));
	return number;
}

static inline bool set_record_is_removed(const struct set_store *store,
                                         const struct set_record *record)
{
	return __atomic_load_n(&record->removal, __ATOMIC_RELAXED) <= store->removals;
}

static inline bool set_record_is_live(const struct set_store *store,
                                      const struct set_record *record, uint64_t now)
{
	return !set_record_is_removed(store, record) &&
	       (store->layout.expires == 0 ||
	        now < set_read_64(&record->words[store->layout.expires]));
}

/*
 * One word's share of a key's sum, for a number or a vector. Each half of the word meets a random
 * factor of its own, so no two keys collide under more than a few seeds in 100,000.
 */
#define SET_HASH_TERM(word, seeds) ((word) * (seeds)[0] + ((word) >> 16) * (seeds)[1])

/* The sum's top half is its best. The hash is this times SET_HASH_MIXER. */
#define SET_HASH_FOLD(sum) ((sum) ^ (sum) >> 16)

/* In each byte, the number of the bit that a key sets in that byte of its word of the filter. */
#define SET_FILTER_PICKS(folded) ((folded) >> 5 & 0x07070707)

static inline unsigned set_filter_shift(const struct set_store *store)
{
	return 32 - (store->slot_bits - 2);
}

static inline uint32_t set_first_slot(const struct set_store *store, uint32_t hash)
{
	return hash >> (32 - store->slot_bits);
}

/*
 * Moves `*at` on to the first slot that is empty or may be for `hash`, and returns its record or
 * SET_NO_RECORD. That is the newest of its key, and may be newer than the snapshot.
 */
static __rte_always_inline uint32_t set_probe(const struct set_store *store, uint32_t hash,
                                              uint32_t *at)
{
	uint32_t mask = (UINT32_C(1) << store->slot_bits) - 1, tag = hash << store->slot_bits;

	for (;; ++*at) {
		uint32_t slot = __atomic_load_n(&store->slots[ *at &= mask], __ATOMIC_ACQUIRE);

		if (slot == 0 || (slot & ~mask) == tag)
			return (slot & mask) - 1;
	}
}
