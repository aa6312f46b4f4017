/*
 * One thread changes a table while another looks up. The oracle's answer for every probe after
 * every change is worked out beforehand, so the reader can check each lookup exactly: it must equal
 * the answer after one of the changes that were under way during it.
 */
#include <pthread.h>
#include <sched.h>

#include "table/rig.h"

TestSuite(concurrent, .init = rig_open, .fini = rig_close);

enum {
	CHANGES = 600,
	PROBES = COLUMN_LENGTH,
	LAPS = 150,
	OVERLAPS_WANTED = 2000,
};

struct race {
	struct naive_route changes[2 * CHANGES]; /* the last ones empty the table for a new lap */
	unsigned change_count;
	struct ip_address probes[PROBES];
	uint16_t answers[2 * CHANGES][PROBES]; /* before each change */

	_Atomic uint64_t applied;
	atomic_bool finished;
	_Atomic uint64_t overlaps; /* lookups between which the table had changed */
	uint64_t wrong;
};

static void record(struct race *race, struct naive *naive, struct naive_route change)
{
	for (unsigned probe = 0; probe < PROBES; probe++)
		race->answers[race->change_count][probe] =
			naive_lookup(naive, &race->probes[probe]);
	race->changes[race->change_count++] = change;
	naive_set(naive, change.prefix, change.nexthop);
}

/* Every change covers a probe, and the probes crowd together, so that they share nodes. */
static void plan(struct race *race, struct terrain terrain)
{
	struct random random = random_seeded(10 + table.kind);
	struct ip_prefix crowd = prefix(terrain.within);
	static struct naive naive;

	for (unsigned probe = 0; probe < PROBES; probe++)
		race->probes[probe] = random_address_in(&random, &crowd);
	while (race->change_count < CHANGES) {
		struct naive_route change =
			naive_random_change(&naive, &random, terrain, naive.count < 30);

		if (change.nexthop != NEXTHOP_NONE)
			change = (struct naive_route){
				ip_prefix_of(&random_among(&random, race->probes),
			                     random_below(&random, terrain.longest + 1)),
				NEXTHOP_FIRST_TAKEN + race->change_count,
			};
		record(race, &naive, change);
	}
	while (naive.count > 0)
		record(race, &naive, (struct naive_route){naive.routes[0].prefix, NEXTHOP_NONE});
}

static bool was_right(const struct race *race, unsigned probe, uint32_t nexthop, uint64_t from,
                      uint64_t to)
{
	for (uint64_t state = from; state <= to + 1; state++) {
		if (race->answers[state % race->change_count][probe] == nexthop)
			return true;
	}
	return false;
}

/* Looks up all probes as a column, and one alone, by turns. */
static void *read_until_finished(void *argument)
{
	column_lookup *look_up_column = best_column_lookup();
	struct race *race = argument;
	uint64_t last = 0;

	rte_rcu_qsbr_thread_online(reclaim.readers, 0);
	for (unsigned turn = 0; !race->finished; turn++) {
		bool is_column = turn % 2 == 0;
		unsigned first = is_column ? 0 : turn / 2 % PROBES;
		uint64_t from = race->applied, to;
		column_t nexthops;

		if (is_column)
			look_up_column(&table, race->probes, nexthops, PROBES);
		else
			nexthops[first] = table_lookup(&table, race->probes[first].bytes);
		to = race->applied;
		for (unsigned probe = first; probe < (is_column ? PROBES : first + 1); probe++)
			race->wrong += !was_right(race, probe, nexthops[probe], from, to);
		if (to != last)
			race->overlaps++;
		else if (turn % 16 == 0)
			sched_yield();
		last = to;
		rte_rcu_qsbr_quiescent(reclaim.readers, 0);
	}
	rte_rcu_qsbr_thread_offline(reclaim.readers, 0);
	return NULL;
}

static void run_race(enum table_kind kind, struct terrain terrain)
{
	static struct race race;
	pthread_t reader;

	rig_new_table(kind);
	plan(&race, terrain);
	cr_assert_eq(pthread_create(&reader, NULL, read_until_finished, &race), 0);
	for (unsigned lap = 0; lap < LAPS || race.overlaps < OVERLAPS_WANTED; lap++) {
		for (unsigned i = 0; i < race.change_count; i++) {
			set_prefix(race.changes[i].prefix, race.changes[i].nexthop);
			race.applied++;
			/* On one CPU, or a busy one, the reader would otherwise seldom run. */
			if (lap >= LAPS)
				sched_yield();
		}
	}
	race.finished = true;
	pthread_join(reader, NULL);
	cr_assert_eq(race.wrong, 0, "%lu lookups gave neither the old nexthop nor the new",
	             race.wrong);
}

Test(concurrent, an_ipv4_array_gives_the_old_nexthop_or_the_new)
{
	run_race(TABLE_IPV4_ARRAY, (struct terrain){"198.18.0.0/22", 32});
}

Test(concurrent, an_ipv4_trie_gives_the_old_nexthop_or_the_new)
{
	run_race(TABLE_IPV4, (struct terrain){"198.18.0.0/15", 32});
}

Test(concurrent, ipv6_gives_the_old_nexthop_or_the_new)
{
	run_race(TABLE_IPV6, (struct terrain){"2001:db8::/32", 128});
}

Test(concurrent, ipv6_gives_the_old_nexthop_or_the_new_while_its_hash_is_replaced)
{
	run_race(TABLE_IPV6, (struct terrain){"3fff::/20", 40});
}
