/*
 * Looks exact keys up in a large set. The filter turns away all but one in 100 of those that are
 * absent. Each step is a pass over the packets, so that their cache misses overlap.
 */
#pragma once

#include "fwd/policy/set_query.h"

struct set_hashes {
	column_t hashes;
	column_t places, bits; /* the word of the filter, and what must be set in it */
};

static __rte_always_inline void set_hash_keys(const struct set_store *store,
                                              const uint32_t *const *keys, size_t key_words,
                                              uint64_t packets, struct set_hashes *out)
{
	const lanes_t powers = lanes_of_row(row_of(UINT64_C(0x8040201008040201), 0));
	const uint32_t *column = keys[0], seeds[] = {store->seeds[0], store->seeds[1]};
	unsigned shift = set_filter_shift(store);

	FOR_EACH_VECTOR(first, packets) {
		lanes_t sum = SET_HASH_TERM(LANES_AT(column, first), seeds), hash;

		for (size_t word = 1; word < key_words; word++)
			sum += SET_HASH_TERM(LANES_AT(keys[word], first), &store->seeds[2 * word]);
		sum = SET_HASH_FOLD(sum);
		hash = sum * SET_HASH_MIXER;
		LANES_AT(out->hashes, first) = hash;
		LANES_AT(out->places, first) = hash >> shift;
		LANES_AT(out->bits, first) = lanes_shuffle_bytes(powers, SET_FILTER_PICKS(sum));
	}
}

/* The writer may be setting bits meanwhile, which at worst lets one more key through. */
static __rte_always_inline uint32_t set_filter_word(const uint32_t *filter, uint32_t place)
{
	return __atomic_load_n(&filter[place], __ATOMIC_RELAXED);
}

static __rte_always_inline uint64_t set_filter(const uint32_t *filter, const struct set_hashes *in,
                                               uint64_t packets)
{
	uint64_t passed = 0;

	if (__builtin_popcountll(packets) <= COLUMN_LENGTH / 4) {
		FOR_EACH_BIT(i, packets)
			passed |= (uint64_t)((in->bits[i] &
			                      ~set_filter_word(filter, in->places[i])) == 0)
			          << i;
		return passed;
	}
	FOR_EACH_VECTOR(first, packets) {
		const uint32_t *at = &in->places[first];
		lanes_t words = {
			set_filter_word(filter, at[0]),
			set_filter_word(filter, at[1]),
			set_filter_word(filter, at[2]),
			set_filter_word(filter, at[3]),
#if LANES == 8
			set_filter_word(filter, at[4]),
			set_filter_word(filter, at[5]),
			set_filter_word(filter, at[6]),
			set_filter_word(filter, at[7]),
#endif
		};

		passed |= lanes_signs((lanes_t)((LANES_AT(in->bits, first) & ~words) == 0))
		          << first;
	}
	return passed & packets;
}

static __rte_always_inline bool set_key_equals(const struct set_record *record,
                                               const uint32_t *const *keys, size_t key_words,
                                               size_t packet)
{
	uint32_t differences = 0;

	for (size_t word = 0; word < key_words; word++)
		differences |= record->words[word] ^ keys[word][packet];
	return differences == 0;
}

static __rte_always_inline uint64_t set_hash_match(const struct set_store *store,
                                                   const struct set_query *query, uint64_t packets,
                                                   size_t key_words)
{
	struct set_hashes in;
	column_t slots, records;

	set_hash_keys(store, query->keys, key_words, packets, &in);
	packets = set_filter(store->filter, &in, packets);
	FOR_EACH_BIT(i, packets) {
		slots[i] = set_first_slot(store, in.hashes[i]);
		__builtin_prefetch(&store->slots[slots[i]]);
	}
	FOR_EACH_BIT(i, packets) {
		records[i] = set_probe(store, in.hashes[i], &slots[i]);
		if (records[i] != SET_NO_RECORD)
			__builtin_prefetch(set_record_at(store, records[i])->words);
		else
			packets &= ~(UINT64_C(1) << i);
	}
	FOR_EACH_BIT(i, packets) {
		uint32_t number = records[i];

		while (number != SET_NO_RECORD &&
		       !set_key_equals(set_record_at(store, number), query->keys, key_words, i)) {
			slots[i]++;
			number = set_probe(store, in.hashes[i], &slots[i]);
		}
		while (number != SET_NO_RECORD && number >= store->count)
			number = set_record_at(store, number)->previous;
		if (number == SET_NO_RECORD ||
		    !set_record_is_live(store, set_record_at(store, number), query->now))
			packets &= ~(UINT64_C(1) << i);
		records[i] = number;
	}
	set_give_values(store, query, records, packets);
	return packets;
}

static __rte_noinline uint64_t set_lookup_hash(const struct set_large *set,
                                               const struct set_query *query, uint64_t packets)
{
	if (set->store.layout.key_words == 1)
		return set_hash_match(&set->store, query, packets, 1);
	return set_hash_match(&set->store, query, packets, set->store.layout.key_words);
}
