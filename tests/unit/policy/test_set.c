/* What sets promise beside right answers: order, size, forgetting, and safety for readers. */
#include <pthread.h>
#include <stdatomic.h>

#include "fwd/base/clock.h"
#include "policy/set_model.h"

TestSuite(set, .init = set_rig_open, .fini = set_rig_close);

#define ABSENT UINT32_MAX

static const struct {
	const char *fields;
	bool has_intervals;
} kinds[] = {{"1", false}, {"1", true}, {"11", true}};

static struct set *new_map(const char *fields, bool has_intervals)
{
	struct set_shape shape = shape_of(fields, has_intervals);

	shape.value_words = 1;
	shape.has_timeouts = true;
	return set_create(&shape, &set_reclaim);
}

/* From `low` to `high` in both of the first two words. */
static struct set_element square(uint32_t low, uint32_t high, uint32_t value, uint64_t expires)
{
	return (struct set_element){{low, low}, {high, high}, {value}, expires, false};
}

static void add(struct set *set, struct set_element element)
{
	RTE_VERIFY(set_add(set, &element) == 0);
}

static void drop(struct set *set, struct set_element element)
{
	RTE_VERIFY(set_remove(set, &element) == 0);
}

static void add_points(struct set *set, uint32_t first, uint32_t count, uint64_t expires)
{
	for (uint32_t key = first; key < first + count; key++)
		add(set, square(key, key, key, expires));
}

static uint32_t value_at(const struct set_version *version, uint32_t key, uint64_t now)
{
	column_t column = {key}, value;
	struct set_query query = {(const uint32_t *[]){column, column}, &value, 1, now};

	return best_set_lookup()(version, &query, 1) != 0 ? value[0] : ABSENT;
}

Test(set, of_overlapping_concatenations_the_oldest_live_one_wins)
{
	for (uint32_t others = 0; others <= 2000; others += 2000) {
		struct set *set = new_map("11", true);
		uint64_t now = clock_now(), later = now + 3600 * NANOSECONDS_PER_SECOND;
		const struct set_version *version;

		add(set, square(14, 16, 1, now)); /* it has expired when it is added again */
		add(set, square(10, 20, 2, later));
		add(set, square(0, 30, 3, SET_NEVER));
		add_points(set, 100, others, SET_NEVER);
		cr_assert_eq(value_at(set_commit(set, 0), 15, 0), 1);

		add(set, square(14, 16, 4, SET_NEVER));
		add(set, square(10, 20, 5, later + 1));
		version = set_commit(set, now);
		cr_assert_eq(value_at(version, 15, later), 5);
		cr_assert_eq(value_at(version, 15, later + 1), 3);

		drop(set, square(10, 20, 0, 0));
		add(set, square(10, 20, 6, SET_NEVER));
		cr_assert_eq(value_at(set_commit(set, now), 15, now), 3);
		set_destroy(set);
	}
}

Test(set, an_interval_wins_over_those_that_expired_early_in_linux)
{
	for (uint32_t others = 0; others <= 2000; others += 2000) {
		struct set *set = new_map("1", true);
		const struct set_version *version;

		add_points(set, 100, others, SET_NEVER);
		add(set, square(5, 12, 1, 1000));
		add(set, square(14, 16, 2, 1000));
		add(set, square(18, 25, 3, 1000));
		add(set, square(10, 20, 4, SET_NEVER));
		version = set_commit(set, 999);
		for (uint32_t key = 10; key <= 20; key++)
			cr_assert_eq(value_at(version, key, 999), 4);
		cr_assert_eq(value_at(version, 21, 1000), ABSENT);
		set_destroy(set);
	}
}

Test(set, an_interval_that_ends_before_it_begins_holds_nothing)
{
	struct set *set = new_map("1", true);

	add(set, square(20, 10, 1, SET_NEVER));
	for (uint32_t key = 5; key <= 25; key += 5)
		cr_assert_eq(value_at(set_commit(set, 0), key, 0), ABSENT);
	set_destroy(set);
}

Test(set, neighbours_become_one_range_and_a_small_set_takes_little_memory)
{
	struct set_shape shape = shape_of("4", false);
	struct set *set = set_create(&shape, &set_reclaim);
	const struct set_version *version;

	for (uint32_t key = 0; key < 4; key++)
		add(set, (struct set_element){.low = {7, 7, 7, key * 3 % 4}});
	version = set_commit(set, 0);
	cr_assert_eq(version->rows.count, 1);
	cr_assert_lt(set_bytes(set), 512);
	cr_assert_eq(set_commit(set, 1), version);
	set_destroy(set);
}

Test(set, expired_elements_are_forgotten_and_their_memory_comes_back)
{
	for (size_t i = 0; i < RTE_DIM(kinds); i++) {
		struct set *set = new_map(kinds[i].fields, kinds[i].has_intervals);

		add_points(set, 0, 20000, 100);
		add_points(set, 20000, 1, SET_NEVER);
		set_commit(set, 99);
		cr_assert_eq(set_count(set), 20001);
		for (unsigned commit = 0; commit < 12; commit++)
			set_commit(set, 100);
		cr_assert_eq(set_count(set), 1);
		cr_assert_lt(set_bytes(set), 1024);
		cr_assert_eq(value_at(set_commit(set, 100), 20000, 100), 20000);
		set_destroy(set);
	}
}

Test(set, single_changes_leave_the_bulk_of_a_large_set_alone)
{
	for (size_t i = 0; i < RTE_DIM(kinds); i++) {
		struct set *set = new_map(kinds[i].fields, kinds[i].has_intervals);
		struct set_large before, after;

		add_points(set, 0, 1 << 16, SET_NEVER);
		before = *set_large_of(set_commit(set, 0));
		for (uint32_t key = 0; key < 100; key++) {
			drop(set, square(key, key, 0, 0));
			add_points(set, 100000 + key, 1, SET_NEVER);
			after = *set_large_of(set_commit(set, 0));
		}
		cr_assert_eq(after.store.records, before.store.records);
		cr_assert_eq(after.indexes[0], before.indexes[0]);
		cr_assert_leq(after.index_count, 2);
		set_destroy(set);
	}
}

Test(set, keys_in_a_pattern_spread_over_the_table)
{
	struct set_shape shape = shape_of("4", false);
	struct set *set = set_create(&shape, &set_reclaim);
	const struct set_store *store;
	unsigned longest = 0;

	/* They differ in the top bits only, of which a product keeps the least. */
	for (uint32_t n = 0; n < 20000; n++)
		add(set, (struct set_element){
				 .low = {n << 28, n >> 4 << 28, n >> 8 << 28, n >> 12 << 28}});
	store = &set_large_of(set_commit(set, 0))->store;
	for (unsigned at = 0, run = 0; at < 2 * set_store_room(store); at++) {
		run = store->slots[at] != 0 ? run + 1 : 0;
		longest = RTE_MAX(longest, run);
	}
	cr_assert_lt(longest, 500);
	set_destroy(set);
}

/* Version N holds the WINDOW keys from N on, and under RENEWED the value N. */
enum {
	WINDOW = 1500,
	RENEWED = 1 << 30,
};

struct race {
	_Atomic(const struct set_version *) version;
	atomic_bool is_over;
	atomic_uint rounds, faults;
};

static void *read_until_over(void *argument)
{
	struct race *race = argument;

	rte_rcu_qsbr_thread_online(set_reclaim.readers, 0);
	while (!race->is_over) {
		const struct set_version *version = race->version;
		uint32_t first = value_at(version, RENEWED, 0);

		for (uint32_t step = 0; step < 8; step++)
			race->faults += value_at(version, first + step, 0) != first + step ||
			                value_at(version, first + WINDOW - 1 - step, 0) == ABSENT ||
			                value_at(version, first + WINDOW + step, 0) != ABSENT ||
			                value_at(version, first - 1 - step, 0) != ABSENT ||
			                value_at(version, RENEWED, 0) != first;
		race->rounds++;
		rte_rcu_qsbr_quiescent(set_reclaim.readers, 0);
	}
	rte_rcu_qsbr_thread_offline(set_reclaim.readers, 0);
	return NULL;
}

Test(set, a_reader_sees_whole_versions_while_the_writer_goes_on)
{
	for (size_t i = 0; i < RTE_DIM(kinds); i++) {
		struct set *set = new_map(kinds[i].fields, kinds[i].has_intervals);
		struct race race = {.is_over = false};
		pthread_t reader;

		add_points(set, 0, WINDOW, SET_NEVER);
		add(set, square(RENEWED, RENEWED, 0, SET_NEVER));
		race.version = set_commit(set, 0);
		cr_assert_eq(pthread_create(&reader, NULL, read_until_over, &race), 0);
		for (uint32_t first = 1; first < 2000 || race.rounds < 2000; first++) {
			drop(set, square(first - 1, first - 1, 0, 0));
			add_points(set, first + WINDOW - 1, 1, SET_NEVER);
			add(set, square(RENEWED, RENEWED, first, SET_NEVER));
			race.version = set_commit(set, 0);
			reclaim_poll(&set_reclaim);
		}
		race.is_over = true;
		pthread_join(reader, NULL);
		cr_assert_eq(race.faults, 0);
		set_destroy(set);
	}
}
