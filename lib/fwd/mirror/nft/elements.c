#include "fwd/mirror/nft/elements.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/base/clock.h"
#include "fwd/base/hash.h"
#include "fwd/mirror/nft/intervals.h"

enum {
	PASSES_MAX = 16,
	SHORT_RETRY_SECONDS = 5,
	LONG_RETRY_SECONDS = 300, /* for what is unlikely to pass by itself */
};

#define EXPIRATION_MAX (UINT64_MAX / 2 / NANOSECONDS_PER_MILLISECOND)

struct decoded_element {
	struct set_element element;
	bool is_end;
	struct nft_verdict verdict;
};

static bool has_boundaries(const struct nft_set *set)
{
	return set->shape.has_intervals && set->shape.field_count == 1;
}

static void set_count_to(struct catalog *catalog, struct nft_set *set, size_t count)
{
	catalog->elements += count - set->count;
	set->count = count;
}

void elements_touch(struct catalog *catalog, struct nft_set *set)
{
	if (!set->is_changed)
		SLIST_INSERT_HEAD(&catalog->changed_sets, set, of_changed);
	set->is_changed = true;
}

static void end_reading(struct nft_set *set)
{
	if (set->reading == NULL)
		return;
	free(set->reading->seen.items);
	free(set->reading->found.items);
	*set->reading = (struct set_reading){0};
	set->reading = NULL;
}

void elements_abandon(struct catalog *catalog, struct nft_set *set)
{
	end_reading(set);
	if (set->intervals != NULL)
		free(set->intervals->run.items);
	free(set->intervals);
	set->intervals = NULL;
	free(set->targets.items);
	memset(&set->targets, 0, sizeof(set->targets));
	set_count_to(catalog, set, 0);
	set->state = ELEMENTS_REFUSED;
	set->refusal = NULL;
	set->retry_at = UINT64_MAX;
}

static void drop_contents(struct nft_set *set)
{
	if (set->set != NULL)
		set_destroy(set->set);
	set->set = NULL;
	set->version = NULL;
}

void elements_drop_retired(struct catalog *catalog)
{
	struct nft_set **link = &SLIST_FIRST(&catalog->changed_sets);
	struct nft_item *item;

	TAILQ_FOREACH(item, &catalog->retired, of_list) {
		if (item->key.kind == ITEM_SET) {
			drop_contents((struct nft_set *)item);
			((struct nft_set *)item)->is_changed = false;
		}
	}
	while (*link != NULL) {
		if ((*link)->is_changed)
			link = &SLIST_NEXT(*link, of_changed);
		else
			*link = SLIST_NEXT(*link, of_changed);
	}
}

void elements_forget(struct catalog *catalog, struct nft_set *set)
{
	catalog->has_lost_version |= set->version != NULL;
	elements_abandon(catalog, set);
	drop_contents(set);
	set->state = ELEMENTS_UNREAD;
}

void elements_refuse(struct catalog *catalog, struct nft_set *set, const char *why,
                     uint64_t retry_at)
{
	elements_forget(catalog, set);
	set->state = ELEMENTS_REFUSED;
	set->refusal = why;
	set->retry_at = retry_at;
}

static void give_up(struct catalog *catalog, struct nft_set *set, int error, uint64_t now)
{
	uint64_t soon = now + SHORT_RETRY_SECONDS * NANOSECONDS_PER_SECOND,
		 late = now + LONG_RETRY_SECONDS * NANOSECONDS_PER_SECOND;

	if (error == -ESTALE && set->state == ELEMENTS_KNOWN)
		elements_forget(catalog, set);
	else if (error == -ESTALE)
		elements_refuse(catalog, set, "it changes too fast to be read", soon);
	else if (error == -ENOMEM)
		elements_refuse(catalog, set, "memory for its elements has run out", soon);
	else if (error == -E2BIG)
		elements_refuse(catalog, set, "the sets have more than 4,194,304 elements", late);
	else
		elements_refuse(catalog, set,
		                "an element has a counter or something else that fwd lacks", late);
}

void elements_note_writers(struct catalog *catalog, struct nft_table *table,
                           const struct nlattr *expressions)
{
	NFT_FOR_EACH(expression, expressions)
	{
		struct nft_set *set;

		if (strcmp(nft_expression_name(expression), "dynset") != 0)
			continue;
		set = catalog_named(catalog, table, ITEM_SET,
		                    nft_expression_attributes(expression).of[NFTA_DYNSET_SET_NAME]);
		if (set != NULL) {
			set->written_in = catalog->dump;
			elements_forget(catalog, set);
		}
	}
}

const char *elements_obstacle(const struct catalog *catalog, const struct nft_set *set)
{
	return set->written_in == catalog->dump ? "packets write to it" : set->unsupported;
}

void elements_start_empty(struct catalog *catalog, struct nft_set *set)
{
	elements_forget(catalog, set);
	if (elements_obstacle(catalog, set) != NULL)
		return;
	set->state = ELEMENTS_KNOWN;
	set->set = set_create(&set->shape, catalog->reclaim);
	if (has_boundaries(set))
		set->intervals = calloc(1, sizeof(*set->intervals));
	if (set->set == NULL || (has_boundaries(set) && set->intervals == NULL))
		give_up(catalog, set, -ENOMEM, clock_now());
	else
		elements_touch(catalog, set);
}

static bool read_words(const struct nlattr *nest, size_t bytes, uint32_t *words)
{
	if (nft_value(nest, words, bytes) != bytes)
		return false;
	for (size_t i = 0; i * sizeof(*words) < bytes; i++)
		words[i] = be32toh(words[i]);
	return true;
}

static bool read_key(const struct nft_set *set, const struct nft_attributes *attributes,
                     struct decoded_element *decoded)
{
	const struct nlattr *key = attributes->of[NFTA_SET_ELEM_KEY],
			    *last = attributes->of[NFTA_SET_ELEM_KEY_END];
	uint32_t flags = nft_u32(attributes->of[NFTA_SET_ELEM_FLAGS], 0);
	struct set_element *element = &decoded->element;

	element->is_catch_all = flags == NFT_SET_ELEM_CATCHALL;
	decoded->is_end = flags == NFT_SET_ELEM_INTERVAL_END && has_boundaries(set);
	if (element->is_catch_all)
		return true;
	if ((flags != 0 && !decoded->is_end) || (last != NULL && set->shape.field_count == 1) ||
	    !read_words(key, set->key_bytes, element->low) ||
	    !read_words(last ?: key, set->key_bytes, element->high))
		return false;
	for (unsigned field = 0, at = 0; field < set->shape.field_count; field++) {
		unsigned end = at + set->shape.field_words[field];

		while (at + 1 < end && element->low[at] == element->high[at])
			at++;
		if (element->low[at] > element->high[at])
			return false;
		at = end;
	}
	return true;
}

static bool read_value(const struct catalog *catalog, const struct nft_set *set,
                       const struct nft_attributes *attributes, uint64_t now,
                       struct decoded_element *decoded)
{
	const struct nlattr *const *of = attributes->of;
	uint64_t milliseconds = nft_u64(of[NFTA_SET_ELEM_EXPIRATION], UINT64_MAX);

	decoded->element.expires = milliseconds <= EXPIRATION_MAX && set->shape.has_timeouts
	                                   ? now + milliseconds * NANOSECONDS_PER_MILLISECOND
	                                   : SET_NEVER;
	if (attributes->highest > NFTA_SET_ELEM_EXPRESSIONS || of[NFTA_SET_ELEM_OBJREF] != NULL ||
	    (!set->has_statements &&
	     (of[NFTA_SET_ELEM_EXPR] != NULL || of[NFTA_SET_ELEM_EXPRESSIONS] != NULL)))
		return false;
	if (decoded->is_end || set->value_bytes == 0)
		return true;
	if (!set->gives_verdicts)
		return read_words(of[NFTA_SET_ELEM_DATA], set->value_bytes, decoded->element.value);
	if (!catalog_verdict(catalog, set->item.key.table, of[NFTA_SET_ELEM_DATA],
	                     &decoded->verdict))
		return false;
	decoded->element.value[0] = decoded->verdict.word;
	return true;
}

static int note_in_reading(struct nft_set *set, const struct decoded_element *decoded,
                           enum element_source source)
{
	const struct set_element *element = &decoded->element;
	size_t size = set->shape.key_words * sizeof(uint32_t);
	uint64_t hash = hash_number(HASH_START, 2 * decoded->is_end + element->is_catch_all);

	hash = hash_bytes(hash_bytes(hash, element->low, size), element->high, size);
	if (source == ELEMENT_DUMPED)
		return array_push(&set->reading->found, hash) ? 0 : -ENOMEM;
	return source == ELEMENT_REMOVED || array_push(&set->reading->seen, hash) ? 0 : -ENOMEM;
}

static int note_verdict(struct nft_set *set, const struct nft_verdict *verdict)
{
	if (!set->is_fixed || verdict->chain == NULL)
		return 0;
	return array_push(&set->targets, verdict->chain->item.slot) ? 0 : -ENOMEM;
}

static int apply(struct nft_set *set, const struct decoded_element *decoded, bool removes)
{
	const struct set_element *element = &decoded->element;
	struct boundary boundary = {.expires = element->expires, .is_end = decoded->is_end};

	if (element->is_catch_all && has_boundaries(set))
		set->intervals->has_catch_all = !removes;
	if (element->is_catch_all || !has_boundaries(set))
		return removes ? set_remove(set->set, element) : set_add(set->set, element);
	memcpy(boundary.key, element->low, sizeof(boundary.key));
	memcpy(boundary.value, element->value, sizeof(boundary.value));
	return intervals_gather(set->intervals, set->set, &set->shape, &boundary, removes);
}

/* Later passes bring what has been counted already. */
static int count_element(struct catalog *catalog, struct nft_set *set, enum element_source source)
{
	if (source == ELEMENT_REMOVED)
		set_count_to(catalog, set, set->count - (set->count > 0));
	else if (source == ELEMENT_ADDED || set->reading->passes == 0)
		set_count_to(catalog, set, set->count + 1);
	return source != ELEMENT_REMOVED && catalog->elements > ELEMENTS_MAX ? -E2BIG : 0;
}

static int take_element(struct catalog *catalog, struct nft_set *set, const struct nlattr *nest,
                        enum element_source source, uint64_t now, bool *has_new_chain)
{
	struct nft_attributes attributes = nft_nested(nest);
	bool removes = source == ELEMENT_REMOVED;
	struct decoded_element decoded = {0};

	if (!read_key(set, &attributes, &decoded))
		return -EPROTO;
	/* A dump can name a chain whose notification is still on its way. */
	if (!removes && !read_value(catalog, set, &attributes, now, &decoded))
		return decoded.verdict.word != 0 ? -ESTALE : -EPROTO;
	*has_new_chain |= decoded.verdict.chain != NULL && !decoded.verdict.chain->is_compiled;
	return (decoded.is_end ? 0 : count_element(catalog, set, source))
	               ?: (set->reading != NULL ? note_in_reading(set, &decoded, source) : 0)
	               ?: note_verdict(set, &decoded.verdict) ?: apply(set, &decoded, removes);
}

bool elements_take(struct catalog *catalog, struct nft_set *set, const struct nlmsghdr *message,
                   enum element_source source, uint64_t now)
{
	const struct nlattr *list = nft_message_attributes(message).of[NFTA_SET_ELEM_LIST_ELEMENTS];
	bool has_new_chain = false;

	if (set->state == ELEMENTS_REFUSED && source == ELEMENT_REMOVED)
		set->state = ELEMENTS_UNREAD;
	if (set->state != ELEMENTS_READING &&
	    (set->state != ELEMENTS_KNOWN || source == ELEMENT_DUMPED))
		return false;
	if (set->state == ELEMENTS_KNOWN) {
		elements_touch(catalog, set);
	} else if (source == ELEMENT_DUMPED) {
		set->reading->parts += nft_next(list, NULL) != NULL;
	} else {
		/* Boundaries cannot be paired before all are there, so these start over. */
		set->reading->is_disturbed = true;
		if (has_boundaries(set))
			return false;
	}
	NFT_FOR_EACH(element, list)
	{
		int result = take_element(catalog, set, element, source, now, &has_new_chain);

		if (result != 0) {
			give_up(catalog, set, result, now);
			break;
		}
	}
	return has_new_chain;
}

static int commit(struct catalog *catalog, struct nft_set *set, uint64_t now)
{
	struct intervals *intervals = set->intervals;
	int result = intervals != NULL ? intervals_apply(intervals, set->set, &set->shape) : 0;
	const struct set_version *version = result == 0 ? set_commit(set->set, now) : NULL;

	if (version == NULL)
		return result ?: -ENOMEM;
	set->version = version;
	set_count_to(catalog, set, set_count(set->set));
	/* The counts differ if a start and an end were removed that were no pair. */
	return intervals == NULL || set->shape.has_timeouts ||
	                       set->count == intervals->count + intervals->has_catch_all
	               ? 0
	               : -ESTALE;
}

bool elements_commit(struct catalog *catalog, uint64_t now)
{
	bool any = !SLIST_EMPTY(&catalog->changed_sets);

	while (!SLIST_EMPTY(&catalog->changed_sets)) {
		struct nft_set *set = SLIST_FIRST(&catalog->changed_sets);
		int result = set->state == ELEMENTS_KNOWN ? commit(catalog, set, now) : 0;

		SLIST_REMOVE_HEAD(&catalog->changed_sets, of_changed);
		set->is_changed = false;
		if (result != 0)
			give_up(catalog, set, result, now);
	}
	return any;
}

void elements_begin_reading(struct catalog *catalog, struct nft_set *set,
                            struct set_reading *reading)
{
	elements_start_empty(catalog, set);
	if (set->state != ELEMENTS_KNOWN)
		return;
	set->state = ELEMENTS_READING;
	set->reading = reading;
	reading->set = set;
}

static int compare_hashes(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Adds the pass's keys to those seen. Returns how many were new, or -ENOMEM. */
static ssize_t merge_pass(struct set_reading *reading, bool *has_repeats)
{
	const uint64_t *found = reading->found.items;
	size_t seen = reading->seen.count, at = 0;

	if (reading->found.count == 0)
		return 0;
	qsort(reading->found.items, reading->found.count, sizeof(*found), compare_hashes);
	if (seen > 0)
		qsort(reading->seen.items, seen, sizeof(*found), compare_hashes);
	for (size_t i = 0; i < reading->found.count; i++) {
		while (at < seen && reading->seen.items[at] < found[i])
			at++;
		if (i > 0 && found[i] == found[i - 1])
			*has_repeats = true;
		else if ((at == seen || reading->seen.items[at] != found[i]) &&
		         !array_push(&reading->seen, found[i]))
			return -ENOMEM;
	}
	return (ssize_t)(reading->seen.count - seen);
}

static void start_over(struct catalog *catalog, struct nft_set *set)
{
	struct set_reading *reading = set->reading;
	unsigned restarts = reading->restarts + 1;

	elements_begin_reading(catalog, set, reading);
	if (set->state == ELEMENTS_READING)
		reading->restarts = restarts;
}

/* A key that comes twice shows that the set's hash table was resized, which also skips some. */
void elements_end_pass(struct catalog *catalog, struct nft_set *set, uint64_t now)
{
	struct set_reading *reading = set->reading;
	bool may_have_gaps = reading->is_disturbed || set->shape.has_timeouts;
	ssize_t novel = merge_pass(reading, &may_have_gaps);
	bool must_start_over = reading->is_disturbed && has_boundaries(set);

	if (novel >= 0 && !must_start_over &&
	    (reading->parts <= 1 || !may_have_gaps || (reading->passes > 0 && novel == 0))) {
		end_reading(set);
		set->state = ELEMENTS_KNOWN;
		elements_touch(catalog, set);
	} else if (novel < 0 || reading->passes + reading->restarts >= PASSES_MAX) {
		give_up(catalog, set, novel < 0 ? -ENOMEM : -ESTALE, now);
	} else if (must_start_over) {
		start_over(catalog, set);
	} else {
		reading->passes++;
		reading->parts = reading->found.count = 0;
		reading->is_disturbed = false;
	}
}
