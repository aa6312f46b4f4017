/* route_column() against route_look_up(), with more rules and tables than take the quickest way. */
#include <criterion/criterion.h>

#include "fwd/policy/ip_rule.h"
#include "fwd/policy/route_column.h"
#include "table/naive.h"

enum {
	FIRST_TABLE = 100,
	TABLES = 40,
	RULES_MAX = 60,
	ROUTES = 6,
};

static struct fib *fib;
static struct random chance;

static void open_fib(void)
{
	fib = fib_create(1);
	cr_assert_not_null(fib);
	chance = random_seeded(1);
}

static void close_fib(void)
{
	fib_destroy(fib);
}

TestSuite(route_column, .init = open_fib, .fini = close_fib);

static struct ip_address draw_address(enum ip_family family)
{
	const struct ip_prefix all = prefix(family == IPV4 ? "198.18.0.0/21" : "2001:db8::/45");

	return random_address_in(&chance, &all);
}

static struct ip_prefix draw_prefix(enum ip_family family)
{
	const struct ip_address address = draw_address(family);

	return ip_prefix_of(&address, (family == IPV4 ? 21 : 45) + random_below(&chance, 6));
}

/* Each route has a nexthop of its own, so that a lookup in a wrong table shows. */
static void add_tables(enum ip_family family)
{
	const struct ip_prefix everything = {.address.family = family};

	fib_add_table(fib, family, TABLE_ID_LOCAL)->is_whole = true;
	for (uint32_t id = FIRST_TABLE; id < FIRST_TABLE + TABLES; id++) {
		fib_add_table(fib, family, id)->is_whole = true;
		for (unsigned at = 0; at < ROUTES; at++) {
			const struct ip_prefix to =
				at == 0 && id % 4 == 0 ? everything : draw_prefix(family);
			const uint16_t nexthop = nexthop_take(&fib->nexthops);

			nexthop_set_length(&fib->nexthops, nexthop, to.length);
			cr_assert_eq(fib_set_in(fib, id, &to, at == 1 ? NEXTHOP_THROW : nexthop),
			             0);
		}
	}
}

static void draw_rules(enum ip_family family)
{
	const unsigned count = 2 + random_below(&chance, RULES_MAX - 1);
	const unsigned tables = 1 + random_below(&chance, TABLES);
	struct ip_rule rules[RULES_MAX] = {{.table = TABLE_ID_LOCAL}};
	struct route_rules *compiled;

	for (unsigned at = 1; at < count; at++) {
		const bool repeats = at > 1 && random_one_in(&chance, 2);

		rules[at] = (struct ip_rule){
			.priority = at,
			.action = random_one_in(&chance, 12) ? IP_RULE_GOTO : IP_RULE_LOOKUP,
			.table = repeats ? rules[at - 1].table
		                         : FIRST_TABLE + random_below(&chance, tables),
			.target = at + 1 + random_below(&chance, 5),
			.suppresses = random_one_in(&chance, 8),
			.from = draw_prefix(family),
		};
		if (random_one_in(&chance, 4))
			rules[at].to = draw_prefix(family);
	}
	cr_assert_eq(route_rules_compile(rules, count, family, &compiled), 0);
	fib_set_rules(fib, family, compiled);
	reclaim_poll(&fib->reclaim);
}

/* Returns how many of the packets have found a route. */
static unsigned compare_slice(enum ip_family family, size_t count, uint64_t packets)
{
	const struct route_rules *rules = fib_rules(fib, family);
	struct ip_address destinations[COLUMN_LENGTH];
	column_t firsts, seconds, nexthops;
	void *bases[COLUMN_LENGTH];
	struct route_columns route;
	unsigned routed = 0;

	route_columns_begin(&route, family, count);
	route.to = (struct ipv6_destinations){firsts, seconds, bases, 0};
	for (size_t i = 0; i < COLUMN_LENGTH; i++) {
		struct route_key key = {.family = family};

		destinations[i] = draw_address(family);
		bases[i] = destinations[i].bytes;
		firsts[i] = read_word(destinations[i].bytes);
		seconds[i] = read_word(destinations[i].bytes + sizeof(uint32_t));
		route_key_set_address(&key, ROUTE_SOURCE, draw_address(family).bytes);
		route_key_set_address(&key, ROUTE_DESTINATION, destinations[i].bytes);
		for (int field = ROUTE_SOURCE; field < ROUTE_FIRST_WORD; field++)
			route_columns_add(&route, field)[i] = key.fields[field];
	}
	cr_assert_eq(route_column(fib, rules, &route, packets, nexthops), 0);
	for (size_t i = 0; i < count; i++) {
		const struct route_key key = route_columns_key(&route, i);
		const uint32_t wanted =
			packets >> i & 1 ? route_look_up(fib, rules, &key, NULL) : NEXTHOP_SLOW;

		if (nexthops[i] != wanted)
			cr_assert_fail("packet %zu got nexthop %u, not %u", i, nexthops[i], wanted);
		routed += wanted >= NEXTHOP_FIRST_TAKEN;
	}
	return routed;
}

Test(route_column, each_packet_gets_the_route_that_it_would_get_alone)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		unsigned routed = 0;

		add_tables(family);
		for (unsigned round = 0; round < 1000; round++) {
			const size_t count = 1 + random_below(&chance, COLUMN_LENGTH);

			draw_rules(family);
			routed += compare_slice(family, COLUMN_LENGTH, UINT64_MAX) +
			          compare_slice(family, count,
			                        (first_lanes(count) & random_next(&chance)) | 1);
		}
		cr_assert_gt(routed, 20000);
	}
}

Test(route_column, a_removed_table_leaves_its_array_to_a_later_one)
{
	add_tables(IPV4);
	cr_assert(table_has_array(fib_table(fib, IPV4, FIRST_TABLE)));
	cr_assert_not(table_has_array(fib_table(fib, IPV4, FIRST_TABLE + TABLES - 1)));
	fib_remove_table(fib, IPV4, FIRST_TABLE);
	cr_assert(table_has_array(fib_add_table(fib, IPV4, 7)));
	cr_assert_not(table_has_array(fib_add_table(fib, IPV4, 8)));
}
