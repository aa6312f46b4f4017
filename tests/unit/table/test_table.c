/* Every kind of table against the oracle. rig.c compares the column lookups at each probe too. */
#include <rte_byteorder.h>

#include "table/rig.h"

TestSuite(table, .init = rig_open, .fini = rig_close);

static const struct terrain all_ipv4 = {"0.0.0.0/0", 32}, all_ipv6 = {"::/0", 128};
static const enum table_kind ipv4_kinds[] = {TABLE_IPV4_ARRAY, TABLE_IPV4_SPARSE, TABLE_IPV4};

static struct naive naive;

static void apply(struct random *random, struct naive_route change)
{
	naive_set(&naive, change.prefix, change.nexthop);
	set_prefix(change.prefix, change.nexthop);
	compare_around(&naive, random, change.prefix);
}

static void remove_all(struct random *random)
{
	while (naive.count > 0)
		apply(random, (struct naive_route){naive.routes[0].prefix, NEXTHOP_NONE});
}

static void churn(enum table_kind kind, struct terrain terrain)
{
	struct random random = random_seeded(kind);

	rig_new_table(kind);
	for (unsigned round = 0; round < 20; round++) {
		for (unsigned step = 0; step < 400; step++)
			apply(&random,
			      naive_random_change(&naive, &random, terrain, round % 10 < 7));
		compare_everywhere(&naive, &random);
	}
	cr_assert_gt(naive.count, 300, "only %u routes in %s", naive.count, terrain.within);
	remove_all(&random);
	cr_assert_eq(table.btrees.node_count, 0);
	cr_assert_eq(table.tree.bytes + table.short_tree.bytes, 0);
}

Test(table, an_ipv4_array_equals_a_naive_search_through_churn)
{
	churn(TABLE_IPV4_ARRAY, all_ipv4);
	churn(TABLE_IPV4_ARRAY, (struct terrain){"198.18.0.0/15", 32});
}

Test(table, an_ipv4_trie_equals_a_naive_search_through_churn)
{
	churn(TABLE_IPV4, all_ipv4);
	churn(TABLE_IPV4, (struct terrain){"198.0.0.0/8", 32});
}

Test(table, ipv6_equals_a_naive_search_through_churn)
{
	churn(TABLE_IPV6, all_ipv6);
	churn(TABLE_IPV6, (struct terrain){"2001:db8::/104", 128});
}

Test(table, ipv6_equals_a_naive_search_through_churn_around_the_hash)
{
	churn(TABLE_IPV6, (struct terrain){"::/0", 36});
	churn(TABLE_IPV6, (struct terrain){"2001:db8::/30", 52});
}

static void load_while_held(enum table_kind kind, struct terrain terrain)
{
	struct random random = random_seeded(7);

	rig_new_table(kind);
	for (unsigned step = 0; step < 100; step++)
		apply(&random, naive_random_change(&naive, &random, terrain, true));
	table_hold(&table);
	for (unsigned step = 0; step < 2000; step++) {
		struct naive_route change = naive_random_change(&naive, &random, terrain, true);

		naive_set(&naive, change.prefix, change.nexthop);
		set_prefix(change.prefix, change.nexthop);
	}
	cr_assert_eq(table_release(&table), 0);
	compare_everywhere(&naive, &random);
	remove_all(&random);
}

Test(table, a_table_that_was_loaded_while_held_equals_a_naive_search)
{
	load_while_held(TABLE_IPV4_ARRAY, all_ipv4);
	load_while_held(TABLE_IPV4_SPARSE, all_ipv4);
	load_while_held(TABLE_IPV4, all_ipv4);
	load_while_held(TABLE_IPV6, all_ipv6);
	load_while_held(TABLE_IPV6, (struct terrain){"::/0", 36});
}

/* A burst whose packets all go the same way takes loops of its own, and so does a large table. */
Test(table, column_lookups_agree_for_every_count)
{
	struct random random = random_seeded(1);
	struct ip_prefix network = prefix("2001:db8::/48"), site = prefix("2001:db8::/38");
	struct ip_address probes[COLUMN_LENGTH];
	column_t nexthops;

	if (best_column_lookup() == column_lookup_baseline)
		cr_log_warn("this CPU lacks AVX2, so only the baseline column lookups are tested");
	rig_new_table(TABLE_IPV6);
	for (unsigned key = 0; key < 32768; key++) {
		*(loose_uint16_t *)&network.address.bytes[4] = rte_cpu_to_be_16(key);
		set_prefix(network, 100 + key);
		if (key != 1023 && key != 32767)
			continue;
		cr_assert_eq(table.is_large, key == 32767);
		for (size_t count = 1; count <= COLUMN_LENGTH; count++) {
			for (size_t i = 0; i < COLUMN_LENGTH; i++)
				probes[i] = random_address_in(&random, &site);
			look_up_many(probes, nexthops, count);
			for (size_t i = 0; i < count; i++)
				cr_assert_eq(nexthops[i], 100 + trie_key(probes[i].bytes, 2));
		}
	}
}

Test(table, the_last_address_keeps_its_route_under_a_default)
{
	for (size_t i = 0; i < RTE_DIM(ipv4_kinds); i++) {
		rig_new_table(ipv4_kinds[i]);
		set("255.255.255.255/32", 20);
		set("0.0.0.0/0", 21);
		cr_assert_eq(look_up("255.255.255.255"), 20);
		cr_assert_eq(look_up("255.255.255.254"), 21);
		cr_assert_eq(look_up("0.0.0.0"), 21);
		set("0.0.0.0/0", NEXTHOP_NONE);
		cr_assert_eq(look_up("255.255.255.255"), 20);
		cr_assert_eq(look_up("255.255.255.254"), NEXTHOP_NONE);
	}
}

Test(table, a_cover_added_after_its_specifics_fills_only_the_gaps)
{
	rig_new_table(TABLE_IPV6);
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

Test(table, a_lone_prefix_matches_by_each_of_its_bits_and_no_others)
{
	const struct ip_address host = address("2001:db8:1:2:a5c3:5a3c:9669:f00f");

	rig_new_table(TABLE_IPV6);
	set("2001:db8:1::/48", 20);
	for (unsigned length = 49; length <= 128; length++) {
		set_prefix(ip_prefix_of(&host, length), 21);
		for (unsigned bit = 48; bit < 128; bit++) {
			struct ip_address beside = host;

			beside.bytes[bit / 8] ^= 0x80 >> bit % 8;
			if (look_up_address(beside) != (bit < length ? 20 : 21))
				cr_assert_fail("bit %u of a /%u is misjudged", bit, length);
		}
		set_prefix(ip_prefix_of(&host, length), NEXTHOP_NONE);
	}
}

Test(table, long_prefixes_in_200000_different_places_need_no_tuning)
{
	rig_new_table(TABLE_IPV4_ARRAY);
	for (int checking = 0; checking < 2; checking++) {
		for (uint32_t i = 0; i < 200000; i++) {
			rte_be32_t bytes = rte_cpu_to_be_32(i * 83 << 8 | 7);
			struct ip_prefix host = {ip_address_of(IPV4, &bytes), 32};
			uint16_t nexthop = NEXTHOP_FIRST_TAKEN + i % 60000;

			if (!checking)
				set_prefix(host, nexthop);
			else if (look_up_address(host.address) != nexthop)
				cr_assert_fail("%s is wrong", ip_prefix_text(&host).text);
		}
	}
}

Test(table, a_walk_meets_each_prefix_once_while_they_are_removed)
{
	struct random random = random_seeded(3);
	struct ip_prefix cursor = {.address.family = IPV6};

	rig_new_table(TABLE_IPV6);
	while (naive.count < 1000) {
		struct ip_prefix drawn = naive_prefix_on(&naive, &random, all_ipv6);

		if (drawn.length > 0)
			apply(&random, (struct naive_route){drawn, 20});
	}
	while (table_next(&table, &cursor)) {
		unsigned before = naive.count;

		naive_set(&naive, cursor, NEXTHOP_NONE);
		cr_assert_eq(naive.count, before - 1, "%s is unknown",
		             ip_prefix_text(&cursor).text);
		if (random_one_in(&random, 2))
			set_prefix(cursor, NEXTHOP_NONE);
	}
	cr_assert_eq(naive.count, 0);
}
