#include "fwd/mirror/nft/intervals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int compare_words(const uint32_t *a, const uint32_t *b)
{
	for (unsigned i = 0; i < BOUNDARY_WORDS; i++) {
		if (a[i] != b[i])
			return a[i] > b[i] ? 1 : -1;
	}
	return 0;
}

/* Where one interval ends and the next starts, the end comes first. */
static int compare_boundaries(const void *one, const void *other)
{
	const struct boundary *a = one, *b = other;

	return compare_words(a->key, b->key) ?: b->is_end - a->is_end;
}

/* A dump can show a boundary twice. */
static size_t sort_unique(struct boundary *run, size_t count)
{
	size_t kept = 1;

	qsort(run, count, sizeof(*run), compare_boundaries);
	for (size_t i = 1; i < count; i++) {
		if (compare_boundaries(&run[kept - 1], &run[i]) != 0)
			run[kept++] = run[i];
	}
	return kept;
}

/* Without a `next` it reaches the highest key, which is one below zero. */
static struct set_element interval_of(const struct boundary *start, const struct boundary *next,
                                      unsigned words)
{
	struct set_element element = {.expires = start->expires};

	memcpy(element.low, start->key, sizeof(start->key));
	memcpy(element.value, start->value, sizeof(start->value));
	if (next != NULL)
		memcpy(element.high, next->key, sizeof(next->key));
	while (words > 0 && element.high[--words]-- == 0)
		continue;
	return element;
}

/* Whether the run is made of whole intervals. `is_all` says that the set has no others. */
static bool is_regular(const struct intervals *intervals, const struct set_shape *shape,
                       bool is_all)
{
	static const uint32_t zero[BOUNDARY_WORDS];
	const struct boundary *run = intervals->run.items;
	size_t count = intervals->run.count;

	for (size_t i = 0; i < count; i++) {
		if (run[i].is_end) {
			/* A dump leaves out a start that has expired, but not its end. */
			if (compare_words(run[i].key, zero) != 0 &&
			    !(is_all && shape->has_timeouts))
				return false;
		} else if (i + 1 == count) {
			return is_all || intervals->run_removes ||
			       compare_words(run[i].key, intervals->highest) >= 0;
		} else if (!run[++i].is_end) {
			return false;
		}
	}
	return true;
}

static int apply_sorted(struct intervals *intervals, struct set *set, const struct set_shape *shape)
{
	const struct boundary *run = intervals->run.items;
	size_t count = intervals->run.count;
	bool removes = intervals->run_removes;
	bool is_all = intervals->count == 0 && !intervals->is_irregular && !removes;
	int result = 0;

	if (intervals->is_irregular)
		return -ESTALE;
	intervals->is_irregular = !is_regular(intervals, shape, is_all);
	if (intervals->is_irregular && !is_all)
		return -ESTALE;
	for (size_t i = 0; result == 0 && i < count; i++) {
		struct set_element element;

		if (run[i].is_end)
			continue;
		if (removes && intervals->count == 0)
			return -ESTALE;
		element =
			interval_of(&run[i], i + 1 < count ? &run[i + 1] : NULL, shape->key_words);
		result = removes ? set_remove(set, &element) : set_add(set, &element);
		intervals->count += removes ? -1 : 1;
	}
	if (!removes && (is_all || compare_words(run[count - 1].key, intervals->highest) > 0))
		memcpy(intervals->highest, run[count - 1].key, sizeof(intervals->highest));
	return result;
}

int intervals_apply(struct intervals *intervals, struct set *set, const struct set_shape *shape)
{
	int result;

	if (intervals->run.count == 0)
		return 0;
	intervals->run.count = sort_unique(intervals->run.items, intervals->run.count);
	result = apply_sorted(intervals, set, shape);
	free(intervals->run.items);
	memset(&intervals->run, 0, sizeof(intervals->run));
	return result;
}

int intervals_gather(struct intervals *intervals, struct set *set, const struct set_shape *shape,
                     const struct boundary *boundary, bool removes)
{
	int result = removes != intervals->run_removes ? intervals_apply(intervals, set, shape) : 0;

	intervals->run_removes = removes;
	return result ?: array_push(&intervals->run, *boundary) ? 0 : -ENOMEM;
}
