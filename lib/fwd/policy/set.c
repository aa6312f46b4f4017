/* The writer's side of a set: it changes the store, and makes versions of it. */
#include "fwd/policy/set.h"

#include <errno.h>
#include <stdlib.h>

#include "fwd/base/clock.h"
#include "fwd/policy/set_version.h"

enum {
	RECORD_WORDS_MAX = 2 * SET_KEY_WORDS_MAX + SET_VALUE_WORDS_MAX + 4,

	/* An index stays only if it has this many records, and so many times those after it. */
	INDEX_RECORDS_MIN = 1024,
	INDEX_RATIO = 8,

	/* The records that a commit checks for expiry, beside two for each that is new. */
	SWEEP_RECORDS = 4096,
};

struct set {
	struct set_shape shape;
	bool has_changed;
	bool store_is_shared; /* with `version`, so workers may be reading it */
	bool has_catch_all;
	uint32_t catch_all_value[SET_VALUE_WORDS_MAX];
	uint64_t catch_all_expires;

	struct set_store store;
	uint64_t next_rank;
	uint32_t sweep_at, sweep_debt;

	struct set_version *version;
	size_t count;
	struct reclaim *reclaim;
};

struct set *set_create(const struct set_shape *shape, struct reclaim *reclaim)
{
	struct set *set = malloc(sizeof(*set));

	if (set == NULL)
		return NULL;
	*set = (struct set){.shape = *shape, .has_changed = true, .reclaim = reclaim};
	if (!shape->has_intervals || shape->field_count <= 1) {
		set->shape.field_count = 1;
		set->shape.field_words[0] = shape->key_words;
	}
	if (set_store_init(&set->store, set_layout_of(&set->shape), 0) != 0) {
		free(set);
		return NULL;
	}
	return set;
}

static const struct set_large *large_of(const struct set_version *version)
{
	return version != NULL && version->form != SET_ROWS ? set_large_of(version) : NULL;
}

/* Gives up the last version, and those of its parts that are not in `next`, which may be NULL. */
static void retire_version(struct set *set, const struct set_large *next)
{
	const struct set_large *old = large_of(set->version);

	if (old != NULL && !set->store_is_shared)
		set_block_defer(set->reclaim, old->store.seeds, set_store_bytes(&old->store));
	for (unsigned i = 0; old != NULL && i < old->index_count; i++) {
		if (next == NULL || next->indexes[i] != old->indexes[i])
			set_block_defer(set->reclaim, old->indexes[i], old->indexes[i]->bytes);
	}
	if (set->version != NULL)
		reclaim_defer(set->reclaim, NULL, NULL, set->version);
}

/* A store that a version shares becomes that version's. */
static void let_go_of_store(struct set *set)
{
	if (!set->store_is_shared)
		set_block_free(set->store.seeds, set_store_bytes(&set->store));
	set->store_is_shared = false;
}

void set_destroy(struct set *set)
{
	if (set == NULL)
		return;
	let_go_of_store(set);
	retire_version(set, NULL);
	free(set);
}

static uint32_t element_count(const struct set *set)
{
	return set->store.count - set->store.removals;
}

/* Moves the elements to a new store, with room for a quarter more at least. */
static int move_store(struct set *set)
{
	size_t count = element_count(set);
	struct set_store store;

	if (set_store_init(&store, set->store.layout, count + count / 4 + 1) != 0)
		return -ENOMEM;
	set_store_copy(&store, &set->store);
	let_go_of_store(set);
	set->store = store;
	return 0;
}

static void write_keys(const struct set *set, const struct set_element *element, uint32_t *words)
{
	size_t bytes = set->shape.key_words * sizeof(*words);

	memcpy(words, element->low, bytes);
	if (set->shape.has_intervals)
		memcpy(&words[set->store.layout.high], element->high, bytes);
}

/* Whether some field ends before it begins, so that no key matches. */
static bool is_empty(const struct set_shape *shape, const struct set_element *element)
{
	for (unsigned field = 0, end = 0; shape->has_intervals && field < shape->field_count;
	     field++) {
		unsigned word = end;

		end += shape->field_words[field];
		while (word + 1 < end && element->low[word] == element->high[word])
			word++;
		if (element->low[word] > element->high[word])
			return true;
	}
	return false;
}

/* Linux renews a live element where it stands, and puts any other after the rest. */
static uint64_t rank_for(struct set *set, const struct set_record *old)
{
	if (old != NULL && set_record_is_live(&set->store, old, clock_now()))
		return set_read_64(&old->words[set->store.layout.rank]);
	return set->next_rank++;
}

int set_add(struct set *set, const struct set_element *element)
{
	struct set_layout layout = set->store.layout;
	uint32_t words[RECORD_WORDS_MAX];
	struct set_record *old;

	set->has_changed = true;
	if (element->is_catch_all) {
		set->has_catch_all = true;
		memcpy(set->catch_all_value, element->value, sizeof(element->value));
		set->catch_all_expires = set->shape.has_timeouts ? element->expires : SET_NEVER;
		return 0;
	}
	if (is_empty(&set->shape, element))
		return 0;
	if (set->store.count == set_store_room(&set->store) && move_store(set) != 0)
		return -ENOMEM;
	write_keys(set, element, words);
	old = set_store_find(&set->store, words);
	memcpy(&words[layout.value], element->value, layout.value_words * sizeof(*words));
	if (layout.expires != 0)
		memcpy(&words[layout.expires], &element->expires, sizeof(element->expires));
	if (layout.rank != 0)
		memcpy(&words[layout.rank], &(uint64_t){rank_for(set, old)}, sizeof(uint64_t));
	if (old != NULL)
		set_store_remove(&set->store, old);
	set_store_append(&set->store, words);
	set->sweep_debt += 2;
	return 0;
}

int set_remove(struct set *set, const struct set_element *element)
{
	uint32_t words[RECORD_WORDS_MAX];
	struct set_record *old;

	set->has_changed = true;
	if (element->is_catch_all) {
		set->has_catch_all = false;
		return 0;
	}
	write_keys(set, element, words);
	old = set_store_find(&set->store, words);
	if (old != NULL)
		set_store_remove(&set->store, old);
	return 0;
}

static void forget_expired(struct set *set, uint64_t now)
{
	struct set_store *store = &set->store;
	size_t left = RTE_MIN((size_t)SWEEP_RECORDS + set->sweep_debt, (size_t)store->count);

	for (; left > 0; left--, set->sweep_at++) {
		struct set_record *record;

		if (set->sweep_at >= store->count)
			set->sweep_at = 0;
		record = set_record_at(store, set->sweep_at);
		if (!set_record_is_removed(store, record) &&
		    !set_record_is_live(store, record, now)) {
			set_store_remove(store, record);
			set->has_changed = true;
		}
	}
	set->sweep_debt = 0;
	if (set->has_catch_all && now >= set->catch_all_expires) {
		set->has_catch_all = false;
		set->has_changed = true;
	}
}

/*
 * A store moves when it is mostly unused. So does a new one that is all but full, or a small change
 * soon after a load would have to pay for that.
 */
static bool should_move(const struct set *set)
{
	uint32_t room = set_store_room(&set->store);

	return element_count(set) < room / 8 ||
	       (!set->store_is_shared && room - set->store.count < room / 64);
}

/* Covers the records that the indexes of `large` lack. Returns false without memory. */
static bool extend_indexes(struct set_large *large, uint64_t now)
{
	uint32_t end = large->store.count;
	uint32_t first = large->index_count > 0 ? large->indexes[large->index_count - 1]->end : 0;
	struct set_index *index;

	if (first == end)
		return true;
	while (large->index_count > 0) {
		const struct set_index *last = large->indexes[large->index_count - 1];
		uint32_t records = last->end - last->first;

		if (records >= INDEX_RECORDS_MIN && records / INDEX_RATIO >= end - first &&
		    large->index_count < SET_INDEXES_MAX)
			break;
		first = last->first;
		large->indexes[--large->index_count] = NULL;
	}
	index = large->shape.field_count > 1
	                ? set_boxes_build(&large->shape, &large->store, first, now)
	                : set_sorted_build(&large->store, first, now);
	if (index == NULL)
		return false;
	index->first = first;
	index->end = end;
	large->indexes[large->index_count++] = index;
	return true;
}

static struct set_version *build_large(const struct set *set, uint64_t now)
{
	size_t bytes = sizeof(struct set_version) + sizeof(struct set_large);
	struct set_version *version = malloc(bytes);
	struct set_large large = {.shape = set->shape};

	if (version == NULL)
		return NULL;
	*version = (struct set_version){.form = SET_HASH, .bytes = bytes};
	if (set->store_is_shared)
		large = *set_large_of(set->version);
	large.store = set->store;
	if (set->shape.has_intervals) {
		version->form = set->shape.field_count > 1 ? SET_BOXES : SET_SORTED;
		if (!extend_indexes(&large, now)) {
			free(version);
			return NULL;
		}
	}
	memcpy(version->cells, &large, sizeof(large));
	return version;
}

const struct set_version *set_commit(struct set *set, uint64_t now)
{
	struct set_version *version = NULL;

	if (set->shape.has_timeouts)
		forget_expired(set, now);
	if (!set->has_changed)
		return set->version;
	if (should_move(set) && move_store(set) != 0)
		return NULL;
	if (set_rows_build(&set->shape, &set->store, &version) == -E2BIG)
		version = build_large(set, now);
	if (version == NULL)
		return NULL;
	/* Rows need no store, but workers may read this one for as long as the old version. */
	if (version->form == SET_ROWS && set->store_is_shared && move_store(set) != 0) {
		free(version);
		return NULL;
	}
	version->value_words = set->shape.value_words;
	version->has_catch_all = set->has_catch_all;
	version->catch_all_expires = set->catch_all_expires;
	memcpy(version->catch_all_value, set->catch_all_value, sizeof(set->catch_all_value));

	retire_version(set, large_of(version));
	set->version = version;
	set->store_is_shared = version->form != SET_ROWS;
	set->count = element_count(set) + set->has_catch_all;
	set->has_changed = false;
	return version;
}

size_t set_count(const struct set *set)
{
	return set->count;
}

size_t set_bytes(const struct set *set)
{
	const struct set_large *large = large_of(set->version);
	size_t bytes = sizeof(*set) + set_store_bytes(&set->store);

	if (set->version != NULL)
		bytes += set->version->bytes;
	if (large != NULL && !set->store_is_shared)
		bytes += set_store_bytes(&large->store);
	for (unsigned i = 0; large != NULL && i < large->index_count; i++)
		bytes += large->indexes[i]->bytes;
	return bytes;
}
