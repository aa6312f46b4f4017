/* Turns a small set into rows of ranges. */
#include <errno.h>
#include <stdlib.h>

#include "fwd/policy/set_version.h"

/* How many compares take as long as a lookup in the other forms. */
enum {
	EXACT_RANGES_MAX = 32,
	INTERVAL_RANGES_MAX = 128,
};

struct row {
	uint32_t low[SET_KEY_WORDS_MAX], high[SET_KEY_WORDS_MAX];
	const struct set_record *record;
};

struct draft {
	struct set_layout layout;
	unsigned count;
	struct row rows[SET_ROWS_MAX];
};

/* Widens `row` over `other` if they differ in one word only, and have no gap there. */
static bool absorb(struct row *row, const struct row *other, unsigned words)
{
	unsigned differences = 0, at = 0;

	for (unsigned word = 0; word < words; word++) {
		if (row->low[word] != other->low[word] || row->high[word] != other->high[word]) {
			differences++;
			at = word;
		}
	}
	if (differences > 1 || row->low[at] > other->high[at] + UINT64_C(1) ||
	    other->low[at] > row->high[at] + UINT64_C(1))
		return false;
	row->low[at] = RTE_MIN(row->low[at], other->low[at]);
	row->high[at] = RTE_MAX(row->high[at], other->high[at]);
	return true;
}

static void add_merging(struct draft *draft, struct row row)
{
	for (unsigned at = 0; at < draft->count;) {
		if (absorb(&row, &draft->rows[at], draft->layout.key_words)) {
			draft->rows[at] = draft->rows[--draft->count];
			at = 0;
		} else {
			at++;
		}
	}
	draft->rows[draft->count++] = row;
}

static uint64_t rank_of(const struct draft *draft, const struct row *row)
{
	return draft->layout.rank != 0 ? set_read_64(&row->record->words[draft->layout.rank]) : 0;
}

/* The lowest rank goes last, where it wins. Without ranks, the newest does. */
static void add_by_rank(struct draft *draft, struct row row)
{
	unsigned at = draft->count++;

	for (; at > 0 && rank_of(draft, &draft->rows[at - 1]) < rank_of(draft, &row); at--)
		draft->rows[at] = draft->rows[at - 1];
	draft->rows[at] = row;
}

static bool is_shared(const struct draft *draft, unsigned word)
{
	for (unsigned at = 1; at < draft->count; at++) {
		if (draft->rows[at].low[word] != draft->rows[0].low[word] ||
		    draft->rows[at].high[word] != draft->rows[0].high[word])
			return false;
	}
	return true;
}

static struct set_rows choose_words(const struct draft *draft)
{
	struct set_rows rows = {.count = draft->count, .has_timeouts = draft->layout.expires != 0};
	const struct row *first = &draft->rows[0];

	for (unsigned word = 0; word < draft->layout.key_words && draft->count > 0; word++) {
		if (is_shared(draft, word) && first->high[word] - first->low[word] != UINT32_MAX)
			rows.words[rows.shared++] = word;
	}
	for (unsigned word = 0; word < draft->layout.key_words; word++) {
		if (!is_shared(draft, word))
			rows.words[rows.shared + rows.own++] = word;
	}
	rows.row_cells = 2 * rows.own + draft->layout.value_words + 2 * rows.has_timeouts;
	return rows;
}

static uint32_t *put_ranges(uint32_t *cells, const struct row *row, const uint8_t *words,
                            unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		uint32_t low = row->low[words[i]], high = row->high[words[i]];
		struct set_range range = {SET_SIGN - low, (int32_t)((high - low) ^ SET_SIGN)};

		cells = mempcpy(cells, &range, sizeof(range));
	}
	return cells;
}

static struct set_version *write_version(const struct draft *draft, struct set_rows rows)
{
	size_t bytes = sizeof(struct set_version) +
	               (2 * rows.shared + rows.count * rows.row_cells) * sizeof(uint32_t);
	struct set_version *version = malloc(bytes);
	uint32_t *cells;

	if (version == NULL)
		return NULL;
	*version = (struct set_version){.form = SET_ROWS, .rows = rows, .bytes = bytes};
	cells = put_ranges(version->cells, &draft->rows[0], rows.words, rows.shared);
	for (const struct row *row = draft->rows; row < draft->rows + draft->count; row++) {
		cells = put_ranges(cells, row, rows.words + rows.shared, rows.own);
		cells = mempcpy(cells, &row->record->words[draft->layout.value],
		                draft->layout.value_words * sizeof(*cells));
		if (rows.has_timeouts)
			cells = mempcpy(cells, &row->record->words[draft->layout.expires],
			                sizeof(uint64_t));
	}
	return version;
}

int set_rows_build(const struct set_shape *shape, const struct set_store *store,
                   struct set_version **version)
{
	struct draft draft;
	struct set_rows rows;

	if (store->count - store->removals > SET_ROWS_MAX)
		return -E2BIG;
	draft.layout = store->layout;
	draft.count = 0;
	for (uint32_t number = 0; number < store->count; number++) {
		struct row row = {.record = set_record_at(store, number)};

		if (set_record_is_removed(store, row.record))
			continue;
		if (!set_record_bounds(shape, row.record, row.low, row.high))
			return -E2BIG;
		if (shape->value_words == 0 && !shape->has_timeouts)
			add_merging(&draft, row);
		else
			add_by_rank(&draft, row);
	}
	rows = choose_words(&draft);
	if (rows.count * rows.own > (shape->has_intervals ? INTERVAL_RANGES_MAX : EXACT_RANGES_MAX))
		return -E2BIG;
	*version = write_version(&draft, rows);
	return *version != NULL ? 0 : -ENOMEM;
}
