/*
 * One thread changes a table while another looks up. The oracle's answer for every probe after
 * every change is worked out beforehand, so the reader can check each lookup exactly: it must equal
 * the answer after one of the changes that were under way during it.
 */
#include <pthread.h>
#include <sched.h>

#include <criterion/criterion.h>

#include "fwd/table/fib.h"
#include "table/naive.h"

enum {
	CHANGES = 600,
	PROBES = 96,
	LAPS = 150,
	OVERLAPS_WANTED = 2000,
};

struct race {
	struct fib *fib;
	enum ip_family family;
	struct naive_route
		changes[2 * CHANGES]; /* the last ones empty the table for the next lap */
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
static void plan(struct race *race)
{
	struct random random = random_seeded(10 + race->family);
	struct ip_prefix crowd = prefix(race->family == IPV4 ? "198.18.0.0/22" : "2001:db8::/32");
	unsigned bits = ip_bits(race->family);
	static struct naive naive;

	for (unsigned probe = 0; probe < PROBES; probe++)
		race->probes[probe] = random_address_in(&random, &crowd);
	while (race->change_count < CHANGES) {
		struct naive_route change =
			naive_random_change(&naive, &random, race->family, naive.count < 30);

		if (change.nexthop != NEXTHOP_NONE)
			change = (struct naive_route){
				ip_prefix_of(&random_among(&random, race->probes),
			                     bits - random_below(&random, bits - 19)),
				NEXTHOP_FIRST_TAKEN + race->change_count,
			};
		record(race, &naive, change);
	}
	while (naive.count > 0)
		record(race, &naive, (struct naive_route){naive.routes[0].prefix, NEXTHOP_NONE});
}

static bool was_right(const struct race *race, unsigned probe, uint16_t nexthop, uint64_t from,
                      uint64_t to)
{
	for (uint64_t state = from; state <= to + 1; state++) {
		if (race->answers[state % race->change_count][probe] == nexthop)
			return true;
	}
	return false;
}

static void *read_until_finished(void *argument)
{
	struct race *race = argument;
	uint64_t last = 0;

	rte_rcu_qsbr_thread_online(race->fib->reclaim.readers, 0);
	for (unsigned probe = 0; !race->finished; probe = (probe + 1) % PROBES) {
		uint64_t from = race->applied;
		uint16_t nexthop =
			table_lookup(&race->fib->tables[race->family], race->probes[probe].bytes);
		uint64_t to = race->applied;

		race->wrong += !was_right(race, probe, nexthop, from, to);
		if (to != last)
			race->overlaps++;
		else if (probe == 0)
			sched_yield();
		last = to;
		rte_rcu_qsbr_quiescent(race->fib->reclaim.readers, 0);
	}
	rte_rcu_qsbr_thread_offline(race->fib->reclaim.readers, 0);
	return NULL;
}

static void run_race(enum ip_family family)
{
	static struct race race;
	pthread_t reader;

	race.fib = fib_create(1);
	race.family = family;
	plan(&race);
	cr_assert_eq(pthread_create(&reader, NULL, read_until_finished, &race), 0);
	for (unsigned lap = 0; lap < LAPS || race.overlaps < OVERLAPS_WANTED; lap++) {
		for (unsigned i = 0; i < race.change_count; i++) {
			if (fib_set(race.fib, &race.changes[i].prefix, race.changes[i].nexthop) !=
			    0)
				cr_assert_fail("change %u failed", i);
			race.applied++;
			reclaim_poll(&race.fib->reclaim);
			/* On one CPU, or a busy one, the reader would otherwise seldom run. */
			if (lap >= LAPS)
				sched_yield();
		}
	}
	race.finished = true;
	pthread_join(reader, NULL);
	cr_assert_eq(race.wrong, 0, "%lu lookups gave neither the old hop nor the new", race.wrong);
	fib_destroy(race.fib);
}

Test(concurrent, an_ipv4_lookup_gives_the_old_nexthop_or_the_new)
{
	run_race(IPV4);
}

Test(concurrent, an_ipv6_lookup_gives_the_old_nexthop_or_the_new)
{
	run_race(IPV6);
}
