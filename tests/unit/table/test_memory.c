/* What tables cost, and what they do when memory runs out. */
#include <errno.h>

#include "fwd/table/table_map.h"
#include "table/rig.h"

/* While set, one allocation in three fails. The linker sends the tables' calls here. */
static struct random *scarcity;

static bool is_refused(void)
{
	return scarcity != NULL && random_one_in(scarcity, 3);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(reallocarray) __real_reallocarray, __wrap_reallocarray;
__typeof__(aligned_alloc) __real_aligned_alloc, __wrap_aligned_alloc;

void *__wrap_malloc(size_t size)
{
	return is_refused() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return is_refused() ? NULL : __real_calloc(count, size);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
	return is_refused() ? NULL : __real_reallocarray(old, count, size);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
	return is_refused() ? NULL : __real_aligned_alloc(alignment, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Gives both batches of `reclaim` room, as it leaks by design what it cannot list. */
static void open_with_room(void)
{
	rig_open();
	for (int batch = 0; batch < 2; batch++) {
		for (unsigned i = 0; i < 10000; i++)
			reclaim_defer(&reclaim, NULL, NULL, NULL);
		reclaim_poll(&reclaim);
	}
}

TestSuite(memory, .init = open_with_room, .fini = rig_close);

static const struct {
	enum table_kind kind;
	struct terrain terrain;
} tables[] = {
	{TABLE_IPV4_ARRAY, {"198.18.0.0/15", 32}},
	{TABLE_IPV4, {"198.18.0.0/15", 32}},
	{TABLE_IPV6, {"2001:db8::/30", 128}},
	{TABLE_IPV6, {"::/0", 40}},
};

static struct naive naive;

Test(memory, a_table_of_twenty_routes_takes_a_few_kilobytes)
{
	struct ip_prefix ipv4 = prefix("198.18.0.0/24"), ipv6 = prefix("2001:db8::/64");

	rig_new_table(TABLE_IPV4);
	set("0.0.0.0/0", 20);
	for (unsigned i = 1; i < 20; i++) {
		ipv4.address.bytes[2] = 13 * i;
		set_prefix(ipv4, 20 + i);
	}
	cr_assert_lt(sizeof(table) + table_bytes(&table), 3 << 10);
	cr_assert_null(table.array.nexthops);

	rig_new_table(TABLE_IPV6);
	set("::/0", 20);
	for (unsigned i = 1; i < 20; i++) {
		ipv6.address.bytes[5] = 13 * i;
		set_prefix(ipv6, 20 + i);
	}
	cr_assert_lt(sizeof(table) + table_bytes(&table), 7 << 10);
}

Test(memory, it_is_back_after_30000_cycles)
{
	struct random random = random_seeded(7);

	for (size_t i = 0; i < RTE_DIM(tables); i++) {
		size_t before;

		rig_new_table(tables[i].kind);
		before = table_bytes(&table);
		for (unsigned cycle = 0; cycle < 30000; cycle++) {
			struct ip_prefix drawn =
				naive_prefix_on(&naive, &random, tables[i].terrain);

			set_prefix(drawn, 21);
			set_prefix(drawn, NEXTHOP_NONE);
		}
		cr_assert_eq(table_bytes(&table), before);
		cr_assert_lt(pool.nodes.carved, (size_t)64 * NODE_BYTES);
	}
}

Test(memory, without_a_node_its_range_is_slow_and_not_covered)
{
	struct ip_prefix specific = prefix("198.18.0.128/25");

	rig_new_table(TABLE_IPV4_ARRAY);
	set("198.18.0.0/15", 20);
	pool.nodes.limit = 0;
	cr_assert_eq(table_set(&table, &specific, 21), -ENOMEM);
	cr_assert_eq(look_up("198.18.0.129"), NEXTHOP_SLOW);
	cr_assert_eq(look_up("198.18.1.1"), 20);

	pool.nodes.limit = NODE_POOL_BYTES;
	set_prefix(specific, 21);
	cr_assert_eq(look_up("198.18.0.129"), 21);
	cr_assert_eq(look_up("198.18.0.1"), 20);
}

/* Applies a change, and gives the oracle what the table took. Returns whether it failed. */
static bool try_change(struct random *random, struct naive_route change)
{
	size_t spare_nodes = pool.nodes.free_count;
	bool has_failed, hides_nodes = random_one_in(random, 8);

	if (hides_nodes)
		pool.nodes.limit = pool.nodes.free_count = 0;
	scarcity = random_one_in(random, 3) ? random : NULL;
	has_failed = table_set(&table, &change.prefix, change.nexthop) == -ENOMEM;
	scarcity = NULL;
	if (hides_nodes)
		pool.nodes.free_count = spare_nodes;
	pool.nodes.limit = NODE_POOL_BYTES;
	reclaim_poll(&reclaim);
	if (table_get(&table, &change.prefix) == change.nexthop)
		naive_set(&naive, change.prefix, change.nexthop);
	else if (!has_failed || change.nexthop == NEXTHOP_NONE)
		cr_assert_fail("%s was not taken", ip_prefix_text(&change.prefix).text);
	return has_failed;
}

static void check_right_or_slow(struct random *random, const struct ip_prefix *range)
{
	struct ip_address probe = random_address_in(random, range);
	uint16_t got = look_up_address(probe);

	if (got != NEXTHOP_SLOW && got != naive_lookup(&naive, &probe))
		cr_assert_fail("%s gives %u", ip_address_text(&probe).text, got);
}

Test(memory, when_it_runs_out_lookups_are_right_or_slow_until_routes_are_set_again)
{
	struct random random = random_seeded(5);

	for (size_t i = 0; i < RTE_DIM(tables); i++) {
		unsigned failures = 0;

		rig_new_table(tables[i].kind);
		naive.count = 0;
		for (unsigned step = 0; step < 4000; step++) {
			struct naive_route change =
				naive_random_change(&naive, &random, tables[i].terrain, true);

			failures += try_change(&random, change);
			check_right_or_slow(&random, &change.prefix);
			if (naive.count > 0)
				check_right_or_slow(
					&random,
					&naive.routes[random_below(&random, naive.count)].prefix);
		}
		cr_assert_gt(failures, 100);
		for (unsigned at = 0; at < naive.count; at++)
			set_prefix(naive.routes[at].prefix, naive.routes[at].nexthop);
		compare_everywhere(&naive, &random);
	}
}

Test(memory, a_table_that_cannot_be_made_leaves_the_map_as_it_was)
{
	struct random random = random_seeded(6);
	struct table *made[100];
	static struct table_map map;
	size_t failures = 0;

	for (uint32_t id = 0; id < RTE_DIM(made); id++) {
		scarcity = &random;
		made[id] = table_map_add(&map, id, TABLE_IPV6, &pool);
		scarcity = NULL;
		failures += made[id] == NULL;
	}
	cr_assert(failures > 0 && failures < RTE_DIM(made));
	for (uint32_t id = 0; id < RTE_DIM(made); id++)
		cr_assert_eq(table_map_find(&map, id), made[id]);
	table_map_clear(&map, &reclaim);
}
