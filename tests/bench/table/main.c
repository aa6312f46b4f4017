/*
 * The routing tables alone: loading, changes, memory and column lookups with AVX2. It reads a
 * prefix a line from standard input, and prints a row for each kind of table:
 *
 *   PYTHONPATH=scripts python3 tests/bench/table/routes.py | build/tests/bench/table/table-bench
 */
#include <stdio.h>
#include <x86intrin.h>

#include "fwd/base/array.h"
#include "fwd/base/clock.h"
#include "fwd/table/table_column.h"
#include "support/prefixes.h"

enum {
	NEXTHOPS_USED = 64,
	FLAPS = 100000,
	DESTINATIONS = 1 << 20,
	LOOKUP_ROUNDS = 9,
};

typedef ARRAY(struct ip_prefix) prefix_array;

static struct random draws = {1};
static struct reclaim reclaim;
static struct btree_pool pool;

static uint16_t random_nexthop(void)
{
	return NEXTHOP_FIRST_TAKEN + random_below(&draws, NEXTHOPS_USED);
}

static const struct ip_prefix *random_prefix(const prefix_array *prefixes)
{
	return &prefixes->items[random_below(&draws, prefixes->count)];
}

/* Sorts the input by family, and shuffles it. */
static void read_prefixes(prefix_array families[IP_FAMILIES])
{
	char word[64];

	while (scanf("%63s", word) == 1) {
		struct ip_prefix parsed;
		prefix_array *prefixes;
		size_t other;

		if (strchr(word, '/') == NULL)
			rte_exit(EXIT_FAILURE, "%s is not a prefix, such as 198.18.0.0/15\n", word);
		parsed = prefix(word);
		prefixes = &families[parsed.address.family];
		RTE_VERIFY(array_push(prefixes, parsed));
		other = random_below(&draws, prefixes->count);
		prefixes->items[prefixes->count - 1] = prefixes->items[other];
		prefixes->items[other] = parsed;
	}
}

static void set(struct table *table, const struct ip_prefix *prefix, uint16_t nexthop)
{
	RTE_VERIFY(table_set(table, prefix, nexthop) == 0);
	reclaim_poll(&reclaim);
}

/* Returns seconds. fwd holds a table at start-up, but not for routes that come later. */
static double load(struct table *table, const prefix_array *prefixes, bool holds)
{
	uint64_t began = clock_now();

	if (holds)
		table_hold(table);
	for (size_t i = 0; i < prefixes->count; i++)
		set(table, &prefixes->items[i], random_nexthop());
	RTE_VERIFY(!holds || table_release(table) == 0);
	return seconds_between(began, clock_now());
}

/* Removes routes and adds them again. Returns microseconds a change. */
static double churn(struct table *table, const prefix_array *prefixes)
{
	uint64_t began = clock_now();

	for (unsigned i = 0; i < FLAPS; i++) {
		const struct ip_prefix *flapping = random_prefix(prefixes);

		set(table, flapping, NEXTHOP_NONE);
		set(table, flapping, random_nexthop());
	}
	return 1e6 * seconds_between(began, clock_now()) / (2 * FLAPS);
}

static double milliseconds_to_set(struct table *table, const struct ip_prefix *prefix,
                                  uint16_t nexthop)
{
	uint64_t began = clock_now();

	set(table, prefix, nexthop);
	return 1e3 * seconds_between(began, clock_now());
}

/* Sets and resets prefixes of every length around some routes. Returns the most milliseconds. */
static double slowest_change(struct table *table, const prefix_array *prefixes)
{
	double most = 0;

	for (unsigned i = 0; i < 50; i++) {
		const struct ip_address *base = &random_prefix(prefixes)->address;

		for (unsigned length = 0; length <= ip_bits(base->family); length++) {
			struct ip_prefix around = ip_prefix_of(base, length);
			uint16_t old = table_get(table, &around);

			most = RTE_MAX(most, milliseconds_to_set(table, &around, NEXTHOP_REJECT));
			most = RTE_MAX(most, milliseconds_to_set(table, &around, old));
		}
	}
	return most;
}

static __rte_noinline void look_up(const struct table *table, struct ipv6_destinations to)
{
	static column_t nexthops;

	if (table->kind != TABLE_IPV6) {
		table_lookup_ipv4(table, to.first, nexthops, COLUMN_LENGTH);
		return;
	}
	for (size_t first = 0; table->is_large && first < COLUMN_LENGTH; first += LANES)
		table_prefetch(table, IPV6, LANES_AT(to.first, first));
	table_lookup_ipv6(table, to, nexthops, COLUMN_LENGTH);
}

/* TSC cycles a lookup in the best round, with every prefix equally likely. */
static double lookup_cycles(const struct table *table, const prefix_array *prefixes)
{
	static _Alignas(column_t) uint32_t first[DESTINATIONS], second[DESTINATIONS];
	static struct ip_address addresses[DESTINATIONS];
	static void *bases[DESTINATIONS];
	uint64_t least = UINT64_MAX;

	for (size_t i = 0; i < DESTINATIONS; i++) {
		addresses[i] = random_address_in(&draws, random_prefix(prefixes));
		bases[i] = addresses[i].bytes;
		memcpy(&first[i], &addresses[i].bytes[0], sizeof(*first));
		memcpy(&second[i], &addresses[i].bytes[4], sizeof(*second));
	}
	for (unsigned round = 0; round < LOOKUP_ROUNDS; round++) {
		uint64_t began = __rdtsc();

		for (size_t i = 0; i < DESTINATIONS; i += COLUMN_LENGTH)
			look_up(table,
			        (struct ipv6_destinations){&first[i], &second[i], &bases[i], 0});
		least = RTE_MIN(least, (uint64_t)__rdtsc() - began);
	}
	return (double)least / DESTINATIONS;
}

static void measure(const char *name, enum table_kind kind, const prefix_array *prefixes)
{
	struct table table;

	if (prefixes->count == 0)
		return;
	printf("%-10s %9zu", name, prefixes->count);
	RTE_VERIFY(btree_pool_init(&pool, &reclaim) == 0 && table_init(&table, kind, &pool) == 0);
	printf(" %8.2f", load(&table, prefixes, true));
	table_destroy(&table);
	reclaim_wait(&reclaim);
	RTE_VERIFY(table_init(&table, kind, &pool) == 0);
	printf(" %8.2f", load(&table, prefixes, false));
	printf(" %6.1f", table_bytes(&table) / 1e6);
	printf(" %7.1f", lookup_cycles(&table, prefixes));
	printf(" %11.2f", churn(&table, prefixes));
	printf(" %12.2f\n", slowest_change(&table, prefixes));
	table_destroy(&table);
	reclaim_wait(&reclaim);
	btree_pool_destroy(&pool);
}

int main(void)
{
	static prefix_array families[IP_FAMILIES];

	read_prefixes(families);
	RTE_VERIFY(reclaim_init(&reclaim, 1) == 0);
	puts("table         routes  held, s  live, s     MB  cycles  change, us  slowest, ms");
	measure("IPv4 array", TABLE_IPV4_ARRAY, &families[IPV4]);
	measure("IPv4 trie", TABLE_IPV4, &families[IPV4]);
	measure("IPv6", TABLE_IPV6, &families[IPV6]);
	reclaim_destroy(&reclaim);
	return 0;
}
