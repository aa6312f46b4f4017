#include "table/rig.h"

struct reclaim reclaim;
struct btree_pool pool;
struct table table;

void rig_open(void)
{
	cr_assert_eq(reclaim_init(&reclaim, 1), 0);
	cr_assert_eq(btree_pool_init(&pool, &reclaim), 0);
}

static void drop_table(void)
{
	table_destroy(&table);
	reclaim_wait(&reclaim);
	/* Criterion does not count an assertion that fails in `fini`, but it does a crash. */
	RTE_VERIFY(pool.nodes.free_count * NODE_BYTES == pool.nodes.carved);
}

void rig_close(void)
{
	drop_table();
	btree_pool_destroy(&pool);
	reclaim_destroy(&reclaim);
}

void rig_new_table(enum table_kind kind)
{
	drop_table();
	cr_assert_eq(table_init(&table, kind, &pool), 0);
}

void set_prefix(struct ip_prefix prefix, uint16_t nexthop)
{
	if (table_set(&table, &prefix, nexthop) != 0 || table_get(&table, &prefix) != nexthop)
		cr_assert_fail("%s was not set", ip_prefix_text(&prefix).text);
	reclaim_poll(&reclaim);
}

void set(const char *text, uint16_t nexthop)
{
	set_prefix(prefix(text), nexthop);
}

column_lookup *best_column_lookup(void)
{
	bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");

	return has_avx2 ? column_lookup_avx2 : column_lookup_baseline;
}

static void expect(const char *who, const struct ip_address *address, unsigned got, unsigned wanted)
{
	if (got != wanted)
		cr_assert_fail("%s gives %u for %s, not %u, in a table of kind %u", who, got,
		               ip_address_text(address).text, wanted, table.kind);
}

void look_up_many(struct ip_address *addresses, column_t nexthops, size_t count)
{
	column_t baseline, best;

	memset(baseline, 0xff, sizeof(baseline));
	memset(best, 0xff, sizeof(best));
	column_lookup_baseline(&table, addresses, baseline, count);
	best_column_lookup()(&table, addresses, best, count);
	for (size_t i = 0; i < count; i++) {
		nexthops[i] = table_lookup(&table, addresses[i].bytes);
		expect("the baseline column", &addresses[i], baseline[i], nexthops[i]);
		expect("the fastest column", &addresses[i], best[i], nexthops[i]);
	}
}

uint16_t look_up_address(struct ip_address address)
{
	struct ip_address addresses[COLUMN_LENGTH] = {address};
	column_t nexthops;

	look_up_many(addresses, nexthops, 1);
	return nexthops[0];
}

uint16_t look_up(const char *text)
{
	return look_up_address(address(text));
}

static struct ip_address probe_around(struct random *random, const struct ip_prefix *prefix)
{
	struct ip_address probe = random_address_in(random, prefix);
	unsigned bit = random_below(random, ip_bits(probe.family));

	if (random_one_in(random, 2))
		probe.bytes[bit / 8] ^= 0x80 >> bit % 8;
	return probe;
}

static void compare(const struct naive *naive, struct ip_address *probes, size_t count)
{
	column_t nexthops;

	look_up_many(probes, nexthops, count);
	for (size_t i = 0; i < count; i++)
		expect("the table", &probes[i], nexthops[i], naive_lookup(naive, &probes[i]));
}

void compare_around(const struct naive *naive, struct random *random, struct ip_prefix prefix)
{
	struct ip_address probes[COLUMN_LENGTH] = {0};
	size_t count = 6;

	for (size_t i = 0; i < count; i++)
		probes[i] = probe_around(random, &prefix);
	compare(naive, probes, count);
}

void compare_everywhere(const struct naive *naive, struct random *random)
{
	struct ip_address probes[COLUMN_LENGTH] = {0};
	size_t routes = naive->count;

	RTE_VERIFY(routes > 0);
	/* Bursts of every size come by, with earlier probes in their spare lanes. */
	for (size_t done = 0, count; done < 2 * routes; done += count) {
		count = 1 + random_below(random, COLUMN_LENGTH);
		for (size_t i = 0; i < count; i++)
			probes[i] =
				probe_around(random, &naive->routes[(done + i) % routes].prefix);
		compare(naive, probes, count);
	}
}
