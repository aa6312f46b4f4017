/*
 * The flow table alone, at three sizes: the CPU time to add, find and remove a connection, and its
 * bytes. Lookups are made one at a time and in a random order, so each waits for its cache misses,
 * as those of the pipeline do not. With --json it prints an object for each row.
 */
#include <stdio.h>

#include "flows/tuples.h"
#include "fwd/base/clock.h"
#include "fwd/table/flow_table.h"
#include "support/random.h"

struct costs {
	double add, find, remove, bytes;
};

static double cpu_nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * NANOSECONDS_PER_SECOND + (double)now.tv_nsec;
}

static struct costs measure(enum ip_family family, uint32_t count, struct reclaim *reclaim)
{
	struct flow_table *table = flow_table_create(family, count, reclaim);
	struct random random = random_seeded(count);
	double began = cpu_nanoseconds();
	struct costs costs;

	RTE_VERIFY(table != NULL);
	for (uint32_t number = 0; number < count; number++) {
		RTE_VERIFY(flow_table_add(table, masqueraded(family, IPPROTO_UDP, number).of) ==
		           number + 1);
		reclaim_poll(reclaim);
	}
	costs.add = (cpu_nanoseconds() - began) / count;
	costs.bytes = (double)flow_table_bytes(table) / count;
	began = cpu_nanoseconds();
	for (uint32_t step = 0; step < count; step++) {
		const uint32_t number = random_below(&random, count);
		const struct tuple_pair pair = masqueraded(family, IPPROTO_UDP, number);

		RTE_VERIFY(flow_table_find(table, &pair.of[step % 2]) ==
		           2 * (number + 1) + step % 2);
	}
	costs.find = (cpu_nanoseconds() - began) / count;
	began = cpu_nanoseconds();
	for (uint32_t number = 0; number < count; number++) {
		flow_table_remove(table, number + 1);
		reclaim_poll(reclaim);
	}
	costs.remove = (cpu_nanoseconds() - began) / count;
	reclaim_wait(reclaim);
	flow_table_destroy(table);
	return costs;
}

int main(int argc, char **argv)
{
	const bool is_json = argc == 2 && strcmp(argv[1], "--json") == 0;
	struct reclaim reclaim;

	if (argc > 1 && !is_json) {
		fprintf(stderr, "usage: %s [--json]\n", argv[0]);
		return 2;
	}
	RTE_VERIFY(reclaim_init(&reclaim, 1) == 0);
	if (!is_json)
		puts("family  connections   add, ns  find, ns  remove, ns  bytes");
	for (int family = 0; family < IP_FAMILIES; family++) {
		for (uint32_t count = 25000; count <= 2500000; count *= 10) {
			const struct costs costs = measure(family, count, &reclaim);

			printf(is_json ? "{\"family\": \"%s\", \"connections\": %u, \"add_ns\": %.1f, "
			                 "\"find_ns\": %.1f, \"remove_ns\": %.1f, \"bytes\": %.1f}\n"
			               : "%-6s %12u %9.0f %9.0f %11.0f %6.0f\n",
			       ip_family_name(family), count, costs.add, costs.find, costs.remove,
			       costs.bytes);
		}
	}
	reclaim_destroy(&reclaim);
	return 0;
}
