#include "rig.h"

TestSuite(neighbors, .init = rig_start, .fini = rig_stop);

#define NEAR "198.18.1.10"

Test(neighbors, a_host_on_a_subnet_is_reached_while_it_is_resolved)
{
	assert_verdict(NEAR, "unresolved");
	linux_set_neighbor(NEIGHBOR(NEAR, EM1, 10));
	assert_verdict(NEAR, "1:10");
	linux_delete_neighbor(NEIGHBOR(NEAR, EM1));
	assert_verdict(NEAR, "unresolved");
}

Test(neighbors, one_that_no_connected_route_reaches_gets_no_packet)
{
	linux_set_neighbor(NEIGHBOR(NEAR, EM0, 10));
	assert_verdict(NEAR, "unresolved");
	linux_set_neighbor(NEIGHBOR(NEAR, EM1, 10));
	linux_add_route(ROUTE("198.18.1.8/29", VIA(0, 2)), 0);
	assert_verdict(NEAR, "0:2");
}

Test(neighbors, routes_follow_their_gateways_mac)
{
	linux_add_route(ROUTE("2001:db8:f01::/48", VIA6(1, 2)), 0);
	assert_verdict("2001:db8:f01::7", "1:2");
	linux_set_neighbor(NEIGHBOR("2001:db8:1::2", EM1, 77));
	assert_verdict("2001:db8:f01::7", "1:77");
}

Test(neighbors, those_of_other_interfaces_are_not_kept)
{
	size_t before = mirror_stats(mirror).neighbors;

	linux_set_neighbor(NEIGHBOR("198.18.9.2", VETH, 2));
	settle();
	cr_assert_eq(mirror_stats(mirror).neighbors, before);
}

Test(neighbors, changes_lost_to_an_overflow_are_found)
{
	linux_overflow(RTNLGRP_NEIGH);
	linux_set_neighbor(NEIGHBOR(NEAR, EM1, 10));
	linux_delete_neighbor(NEIGHBOR("198.18.1.3", EM1));
	assert_verdict(NEAR, "1:10");
	assert_verdict("198.18.1.3", "unresolved");
	cr_assert_eq(route_dumps(), 0);
}

/* Leaves the dump after its first part, with the second waiting. */
static void begin_slow_dump(void)
{
	fake_linux.entries_per_part = 1;
	neighbor_part_resync(&mirror->neighbors);
	mirror_work(mirror);
	cr_assert_eq(mirror->neighbors.state, NEIGHBORS_DUMPING);
}

Test(neighbors, a_dump_holds_up_no_change_and_undoes_none)
{
	begin_slow_dump();
	linux_set_neighbor(NEIGHBOR("198.18.0.3", EM0, 77));
	linux_add_route(ROUTE("198.19.1.0/24", .type = RTN_BLACKHOLE), 0);
	mirror_work(mirror);
	cr_assert_eq(mirror->neighbors.state, NEIGHBORS_DUMPING);
	assert_verdict_now("198.19.1.7", "blackhole");
	assert_verdict_now("198.18.0.3", "0:77");
	assert_verdict("198.18.0.3", "0:77");
}

Test(neighbors, one_that_a_dump_skips_is_asked_for)
{
	begin_slow_dump();
	linux_delete_neighbor(NEIGHBOR("198.18.0.2", EM0));
	assert_verdict("198.18.1.2", "1:2");
	cr_assert_eq(fake_linux.queries[RTM_GETNEIGH], 1);
}

Test(neighbors, a_stale_one_is_probed_only_if_workers_use_it)
{
	struct ip_prefix host = parse_prefix(NEAR);

	linux_set_neighbor(NEIGHBOR(NEAR, EM1, 10, .is_stale = true));
	assert_verdict(NEAR, "1:10");
	mirror_tick(mirror);
	cr_assert_eq(fake_linux.queries[RTM_NEWNEIGH], 0);
	adjacency_mark_used(nexthop_adjacency(&mirror->fib->nexthops, fib_get(mirror->fib, &host)));
	mirror_tick(mirror);
	cr_assert_eq(fake_linux.queries[RTM_NEWNEIGH], 1);
}
