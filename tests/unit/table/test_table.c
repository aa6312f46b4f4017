#include <errno.h>

#include <criterion/criterion.h>
#include <rte_byteorder.h>

#include "fwd/table/fib.h"
#include "table/naive.h"

static struct fib *fib;

static void create(void)
{
	fib = fib_create(1);
	cr_assert_not_null(fib);
}

static void destroy(void)
{
	fib_destroy(fib);
}

TestSuite(table, .init = create, .fini = destroy);

static void set(const char *text, uint16_t nexthop)
{
	struct ip_prefix parsed = prefix(text);

	cr_assert_eq(fib_set(fib, &parsed, nexthop), 0);
}

static uint16_t look_up(const char *text)
{
	struct ip_address parsed = address(text);

	return table_lookup(&fib->tables[parsed.family], parsed.bytes);
}

static size_t bytes_at_rest(enum ip_family family)
{
	reclaim_wait(&fib->reclaim);
	return table_bytes(&fib->tables[family]);
}

static void compare_at(const struct naive *naive, const struct ip_address *probe)
{
	uint16_t got = table_lookup(&fib->tables[probe->family], probe->bytes);

	if (got != naive_lookup(naive, probe))
		cr_assert_fail("%s gives %u, not %u", ip_address_text(probe).text, got,
		               naive_lookup(naive, probe));
}

static void apply(struct naive *naive, struct random *random, struct naive_route change)
{
	struct ip_prefix wider = ip_prefix_of(&change.prefix.address,
	                                      random_below(random, change.prefix.length + 1));

	naive_set(naive, change.prefix, change.nexthop);
	if (fib_set(fib, &change.prefix, change.nexthop) != 0 ||
	    fib_get(fib, &change.prefix) != change.nexthop)
		cr_assert_fail("%s was not set", ip_prefix_text(&change.prefix).text);
	reclaim_poll(&fib->reclaim);
	for (unsigned i = 0; i < 6; i++) {
		struct ip_address probe =
			random_address_in(random, i % 2 ? &change.prefix : &wider);

		compare_at(naive, &probe);
	}
}

static void compare_everywhere(const struct naive *naive, struct random *random)
{
	for (unsigned at = 0; at < naive->count; at++) {
		struct ip_address probe = random_address_in(random, &naive->routes[at].prefix);

		compare_at(naive, &probe);
		probe.bytes[random_below(random, ip_bits(probe.family) / 8)] ^=
			1 << random_below(random, 8);
		compare_at(naive, &probe);
	}
}

static void equals_naive_search(enum ip_family family)
{
	struct random random = random_seeded(family);
	size_t empty_bytes = bytes_at_rest(family);
	static struct naive naive;

	for (unsigned round = 0; round < 40; round++) {
		for (unsigned step = 0; step < 400; step++)
			apply(&naive, &random,
			      naive_random_change(&naive, &random, family, round % 20 < 10));
		compare_everywhere(&naive, &random);
	}
	while (naive.count > 0)
		apply(&naive, &random, (struct naive_route){naive.routes[0].prefix, NEXTHOP_NONE});
	cr_assert_eq(bytes_at_rest(family), empty_bytes);
}

Test(table, ipv4_equals_a_naive_search_through_adds_and_deletes)
{
	equals_naive_search(IPV4);
}

Test(table, ipv6_equals_a_naive_search_through_adds_and_deletes)
{
	equals_naive_search(IPV6);
}

Test(table, a_table_that_was_loaded_while_held_equals_a_naive_search)
{
	static struct naive naives[IP_FAMILIES];
	struct random random = random_seeded(7);

	for (int family = 0; family < IP_FAMILIES; family++) {
		struct naive *naive = &naives[family];

		table_hold(&fib->tables[family]);
		for (unsigned i = 0; i < 1500; i++) {
			bool removes = naive->count > 0 && random_one_in(&random, 4);
			struct naive_route change = {
				removes ? naive->routes[random_below(&random, naive->count)].prefix
					: naive_random_prefix(naive, &random, family),
				removes ? NEXTHOP_NONE : NEXTHOP_FIRST_TAKEN + i};

			naive_set(naive, change.prefix, change.nexthop);
			cr_assert_eq(fib_set(fib, &change.prefix, change.nexthop), 0);
		}
		cr_assert_eq(table_release(&fib->tables[family]), 0);
		compare_everywhere(naive, &random);
	}
}

Test(table, the_last_address_keeps_its_route_under_a_default)
{
	set("255.255.255.255/32", 20);
	set("0.0.0.0/0", 21);
	cr_assert_eq(look_up("255.255.255.255"), 20);
	cr_assert_eq(look_up("255.255.255.254"), 21);
	cr_assert_eq(look_up("0.0.0.0"), 21);
	set("0.0.0.0/0", NEXTHOP_NONE);
	cr_assert_eq(look_up("255.255.255.255"), 20);
	cr_assert_eq(look_up("255.255.255.254"), NEXTHOP_NONE);
}

Test(table, a_cover_added_after_its_specifics_fills_only_the_gaps)
{
	set("2001:db8:1:2:3:4:5:6/128", 20);
	set("2001:db8:1::/48", 21);
	set("2000::/3", 22);
	cr_assert_eq(look_up("2001:db8:1:2:3:4:5:6"), 20);
	cr_assert_eq(look_up("2001:db8:1:2:3:5:5:6"), 21);
	cr_assert_eq(look_up("2001:db9:1:2:3:4:5:6"), 22);
	set("2001:db8:1::/48", NEXTHOP_NONE);
	cr_assert_eq(look_up("2001:db8:1:2:3:4:5:6"), 20);
	cr_assert_eq(look_up("2001:db8:1:2:3:5:5:6"), 22);
}

Test(table, a_node_may_hold_256_different_nexthops)
{
	struct ip_prefix host = prefix("198.18.0.0/32");

	for (unsigned last = 0; last < 256; last++) {
		host.address.bytes[3] = last;
		cr_assert_eq(fib_set(fib, &host, 100 + last), 0);
	}
	for (unsigned last = 0; last < 256; last++) {
		host.address.bytes[3] = last;
		cr_assert_eq(table_lookup(&fib->tables[IPV4], host.address.bytes), 100 + last);
	}
}

Test(table, memory_is_back_after_100000_cycles)
{
	struct random random = random_seeded(7);
	size_t before[IP_FAMILIES];

	set("198.18.0.0/15", 20);
	set("2001:db8::/32", 20);
	for (int family = 0; family < IP_FAMILIES; family++)
		before[family] = bytes_at_rest(family);
	for (unsigned cycle = 0; cycle < 100000; cycle++) {
		struct ip_address base = random_address(&random, cycle % 2);
		struct ip_prefix range =
			ip_prefix_of(&base, ip_bits(base.family) - random_below(&random, 12));

		if (fib_set(fib, &range, 21) != 0 || fib_set(fib, &range, NEXTHOP_NONE) != 0)
			cr_assert_fail("cycle %u failed", cycle);
		reclaim_poll(&fib->reclaim);
	}
	for (int family = 0; family < IP_FAMILIES; family++)
		cr_assert_eq(bytes_at_rest(family), before[family]);
	cr_assert_lt(fib->btree_pool.nodes.carved, 64 * NODE_BYTES);
}

Test(table, long_prefixes_in_200000_different_places_need_no_tuning)
{
	for (int checking = 0; checking < 2; checking++) {
		for (uint32_t i = 0; i < 200000; i++) {
			rte_be32_t bytes = rte_cpu_to_be_32(i * 83 << 8 | 7);
			struct ip_prefix host = {ip_address_of(IPV4, &bytes), 32};
			uint16_t nexthop = NEXTHOP_FIRST_TAKEN + i % 60000;

			if (checking ? table_lookup(&fib->tables[IPV4], host.address.bytes) !=
			                       nexthop
			             : fib_set(fib, &host, nexthop) != 0)
				cr_assert_fail("%s is wrong", ip_prefix_text(&host).text);
		}
	}
}

Test(table, without_memory_for_a_node_its_range_is_slow_and_not_covered)
{
	struct node_pool *pool = &fib->btree_pool.nodes;
	struct ip_prefix specific = prefix("198.18.0.128/25");
	size_t limit = pool->limit;

	set("198.18.0.0/15", 20);
	pool->limit = pool->carved;
	cr_assert_eq(fib_set(fib, &specific, 21), -ENOMEM);
	cr_assert_eq(look_up("198.18.0.129"), NEXTHOP_SLOW);
	cr_assert_eq(look_up("198.18.1.1"), 20);

	pool->limit = limit;
	cr_assert_eq(fib_set(fib, &specific, 21), 0);
	cr_assert_eq(look_up("198.18.0.129"), 21);
	cr_assert_eq(look_up("198.18.0.1"), 20);
}

Test(table, a_nexthop_is_not_reused_while_a_reader_may_hold_it)
{
	uint16_t first = nexthop_take(&fib->nexthops);

	rte_rcu_qsbr_thread_online(fib->reclaim.readers, 0);
	nexthop_release(&fib->nexthops, first);
	cr_assert(reclaim_poll(&fib->reclaim));
	cr_assert(reclaim_poll(&fib->reclaim));
	cr_assert_neq(nexthop_take(&fib->nexthops), first);

	rte_rcu_qsbr_thread_offline(fib->reclaim.readers, 0);
	cr_assert_not(reclaim_poll(&fib->reclaim));
	cr_assert_eq(nexthop_take(&fib->nexthops), first);
}

Test(table, nexthops_run_out_before_they_could_mean_deeper)
{
	uint16_t nexthop, last = NEXTHOP_NONE;

	while ((nexthop = nexthop_take(&fib->nexthops)) != NEXTHOP_NONE)
		last = nexthop;
	cr_assert_eq(last, NEXTHOP_DEEPER - 1);
}

Test(prefix_tree, a_walk_meets_each_prefix_once_while_they_are_removed)
{
	struct random random = random_seeded(3);
	struct ip_prefix cursor = {.address.family = IPV6};
	struct prefix_tree tree = {0};
	static struct naive naive;

	while (naive.count < 1000) {
		struct ip_prefix drawn = naive_random_prefix(&naive, &random, IPV6);

		if (drawn.length > 0) {
			naive_set(&naive, drawn, 1);
			prefix_tree_put(&tree, &drawn, (union tree_value){1});
		}
	}
	while (prefix_tree_next(&tree, &cursor)) {
		unsigned before = naive.count;

		naive_set(&naive, cursor, NEXTHOP_NONE);
		cr_assert_eq(naive.count, before - 1, "%s is unknown",
		             ip_prefix_text(&cursor).text);
		if (random_one_in(&random, 2)) {
			prefix_tree_put(&tree, &cursor, (union tree_value){0});
			prefix_tree_prune(&tree, &cursor);
		}
	}
	cr_assert_eq(naive.count, 0);
	prefix_tree_clear(&tree);
}
