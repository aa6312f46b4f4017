#include "fwd/table/table_map.h"
#include "table/rig.h"

static struct table_map map;

static void close_map(void)
{
	table_map_clear(&map, &reclaim);
	rig_close();
}

TestSuite(table_map, .init = rig_open, .fini = close_map);

static struct table *add_with_route(uint32_t id, uint16_t nexthop)
{
	struct table *added = table_map_add(&map, id, TABLE_IPV6, &pool);
	struct ip_prefix network = prefix("2001:db8::/64");

	cr_assert_not_null(added);
	cr_assert_eq(table_set(added, &network, nexthop), 0);
	return added;
}

static uint16_t route_in(const struct table *found)
{
	struct ip_address host = address("2001:db8::1");

	return found != NULL ? table_lookup(found, host.bytes) : NEXTHOP_NONE;
}

Test(table_map, each_id_keeps_its_own_routes_as_tables_come_and_go)
{
	static const uint32_t ids[] = {0,   1,    253,       254,      255,
	                               256, 1000, INT32_MAX, 1u << 31, UINT32_MAX};
	struct random random = random_seeded(1);
	uint16_t wanted[RTE_DIM(ids)] = {0};

	for (unsigned step = 0; step < 300; step++) {
		size_t at = random_below(&random, RTE_DIM(ids));

		wanted[at] = random_one_in(&random, 2) ? 100 + step : NEXTHOP_NONE;
		if (wanted[at] != NEXTHOP_NONE)
			add_with_route(ids[at], wanted[at]);
		else
			table_map_remove(&map, ids[at]);
		reclaim_poll(&reclaim);
		for (size_t i = 0; i < RTE_DIM(ids); i++) {
			if (route_in(table_map_find(&map, ids[i])) != wanted[i])
				cr_assert_fail("table %u is wrong after step %u", ids[i], step);
		}
	}
}

Test(table_map, adding_an_id_again_gives_the_same_table)
{
	struct table *first = add_with_route(10, 20);

	cr_assert_eq(table_map_add(&map, 10, TABLE_IPV6, &pool), first);
	cr_assert_eq(route_in(first), 20);
}

Test(table_map, a_removed_table_answers_until_its_reader_has_moved_on)
{
	const struct table *held = add_with_route(10, 20);

	rte_rcu_qsbr_thread_online(reclaim.readers, 0);
	table_map_remove(&map, 10);
	cr_assert_null(table_map_find(&map, 10));
	cr_assert(reclaim_poll(&reclaim));
	cr_assert(reclaim_poll(&reclaim));
	cr_assert_eq(route_in(add_with_route(10, 21)), 21);
	cr_assert_eq(route_in(held), 20);
	rte_rcu_qsbr_thread_offline(reclaim.readers, 0);
}
