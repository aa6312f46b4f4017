#include "fwd/policy/set_store.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "fwd/base/clock.h"
#include "fwd/table/node_pool.h"

enum {
	SLOT_BITS_MIN = 3,
	SLOT_BITS_MAX = 30,
	PAGE_BYTES = 4096,
	COPY_AHEAD = 16, /* records whose slot is fetched before it is needed */
};

void *set_block_allocate(size_t bytes)
{
	void *block;

	if (bytes >= HUGE_PAGE_BYTES)
		return sparse_map(RTE_ALIGN_CEIL(bytes, PAGE_BYTES), PROT_READ | PROT_WRITE,
		                  MADV_HUGEPAGE);
	block = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(bytes));
	return block != NULL ? memset(block, 0, bytes) : NULL;
}

void set_block_free(void *block, size_t bytes)
{
	if (bytes >= HUGE_PAGE_BYTES)
		munmap(block, bytes);
	else
		free(block);
}

static void free_up_to(void *end, void *block)
{
	set_block_free(block, (uint8_t *)end - (uint8_t *)block);
}

void set_block_defer(struct reclaim *reclaim, void *block, size_t bytes)
{
	reclaim_defer(reclaim, free_up_to, (uint8_t *)block + bytes, block);
}

/* Gives a part its place at the end of a record, if it has any words. */
static uint8_t place(uint8_t *end, unsigned words)
{
	*end += words;
	return words > 0 ? *end - words : 0;
}

struct set_layout set_layout_of(const struct set_shape *shape)
{
	struct set_layout layout = {.key_words = shape->key_words,
	                            .value_words = shape->value_words};
	bool has_ranks = shape->has_intervals && shape->field_count > 1 && shape->value_words > 0;
	uint8_t end = shape->key_words;

	layout.high = place(&end, shape->has_intervals ? shape->key_words : 0);
	layout.value = place(&end, shape->value_words);
	layout.expires = place(&end, shape->has_timeouts ? 2 : 0);
	layout.rank = place(&end, has_ranks ? 2 : 0);
	layout.record_bytes = sizeof(struct set_record) + end * sizeof(uint32_t);
	return layout;
}

/* An interval is known by both of its ends. */
static size_t hashed_words(const struct set_store *store)
{
	return store->layout.high + store->layout.key_words;
}

/* Lookups among intervals go by an index, and have no use for a filter. */
static size_t filter_words(const struct set_store *store)
{
	return store->layout.high == 0 ? set_store_room(store) / 2 : 0;
}

size_t set_store_bytes(const struct set_store *store)
{
	size_t room = set_store_room(store);

	return (2 * hashed_words(store) + filter_words(store) + 2 * room) * sizeof(uint32_t) +
	       room * store->layout.record_bytes;
}

static void draw_seeds(uint32_t *seeds, size_t count)
{
	/* Early in a boot Linux may have no randomness yet, and the clock must do. */
	if (getrandom(seeds, count * sizeof(*seeds), GRND_NONBLOCK) < 0) {
		uint64_t state = clock_now() ^ (uintptr_t)seeds;

		for (size_t i = 0; i < count; i++) {
			state = (state ^ state >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
			seeds[i] = state >> 32;
		}
	}
	/* With an odd factor for the word and an even one for its top half, no bit is lost. */
	for (size_t i = 0; i < count; i += 2) {
		seeds[i] |= 1;
		seeds[i + 1] &= ~UINT32_C(1);
	}
}

int set_store_init(struct set_store *store, struct set_layout layout, size_t room)
{
	*store = (struct set_store){.slot_bits = SLOT_BITS_MIN, .layout = layout};
	while (set_store_room(store) < room) {
		if (++store->slot_bits > SLOT_BITS_MAX)
			return -ENOMEM;
	}
	store->seeds = set_block_allocate(set_store_bytes(store));
	if (store->seeds == NULL)
		return -ENOMEM;
	store->filter = store->seeds + 2 * hashed_words(store);
	store->slots = store->filter + filter_words(store);
	store->records = (uint8_t *)(store->slots + 2 * (size_t)set_store_room(store));
	draw_seeds(store->seeds, 2 * hashed_words(store));
	return 0;
}

static uint32_t folded_sum(const struct set_store *store, const uint32_t *words)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < hashed_words(store); i++)
		sum += SET_HASH_TERM(words[i], &store->seeds[2 * i]);
	return SET_HASH_FOLD(sum);
}

/* Returns the newest record of a key or SET_NO_RECORD, and sets `*at` to the key's slot. */
static uint32_t find_newest(const struct set_store *store, const uint32_t *words, uint32_t hash,
                            uint32_t *at)
{
	for (*at = set_first_slot(store, hash);; ++*at) {
		uint32_t number = set_probe(store, hash, at);

		if (number == SET_NO_RECORD || memcmp(set_record_at(store, number)->words, words,
		                                      hashed_words(store) * sizeof(*words)) == 0)
			return number;
	}
}

struct set_record *set_store_find(const struct set_store *store, const uint32_t *words)
{
	uint32_t at,
		number = find_newest(store, words, folded_sum(store, words) * SET_HASH_MIXER, &at);

	if (number == SET_NO_RECORD || set_record_is_removed(store, set_record_at(store, number)))
		return NULL;
	return set_record_at(store, number);
}

static void add_to_filter(struct set_store *store, uint32_t folded)
{
	uint32_t *word = &store->filter[folded * SET_HASH_MIXER >> set_filter_shift(store)];
	uint32_t bits = *word, picks = SET_FILTER_PICKS(folded);

	for (unsigned byte = 0; byte < 32; byte += 8)
		bits |= UINT32_C(1) << (byte + (picks >> byte & 7));
	__atomic_store_n(word, bits, __ATOMIC_RELAXED);
}

void set_store_append(struct set_store *store, const uint32_t *words)
{
	struct set_record *record = set_record_at(store, store->count++);
	uint32_t folded = folded_sum(store, words), hash = folded * SET_HASH_MIXER, at;

	record->removal = SET_NOT_REMOVED;
	record->previous = find_newest(store, words, hash, &at);
	memcpy(record->words, words, store->layout.record_bytes - sizeof(*record));
	if (filter_words(store) > 0)
		add_to_filter(store, folded);
	__atomic_store_n(&store->slots[at], hash << store->slot_bits | store->count,
	                 __ATOMIC_RELEASE);
}

void set_store_copy(struct set_store *store, const struct set_store *from)
{
	for (uint32_t number = 0; number < from->count; number++) {
		const struct set_record *record = set_record_at(from, number);

		if (number + COPY_AHEAD < from->count) {
			const uint32_t *later = set_record_at(from, number + COPY_AHEAD)->words;
			uint32_t hash = folded_sum(store, later) * SET_HASH_MIXER;

			__builtin_prefetch(&store->slots[set_first_slot(store, hash)]);
		}
		if (!set_record_is_removed(from, record))
			set_store_append(store, record->words);
	}
}

void set_store_remove(struct set_store *store, struct set_record *record)
{
	__atomic_store_n(&record->removal, ++store->removals, __ATOMIC_RELAXED);
}

bool set_record_bounds(const struct set_shape *shape, const struct set_record *record,
                       uint32_t *low, uint32_t *high)
{
	const uint32_t *first = record->words;
	const uint32_t *last = shape->has_intervals ? first + shape->key_words : first;
	bool is_tight = true;

	for (unsigned field = 0, word = 0; field < shape->field_count; field++) {
		/* After a word in which the ends differ, the field's words may be anything. */
		bool is_free = false;

		for (unsigned end = word + shape->field_words[field]; word < end; word++) {
			low[word] = is_free ? 0 : first[word];
			high[word] = is_free ? UINT32_MAX : last[word];
			is_tight &= low[word] == first[word] && high[word] == last[word];
			is_free |= first[word] != last[word];
		}
	}
	return is_tight;
}
