/* Which route decides for an address. */
#include "rig.h"

TestSuite(selection, .init = rig_start, .fini = rig_stop);

#define NETWORK "198.19.1.0/24"
#define HOST "198.19.1.7"
#define NETWORK6 "2001:db8:f01::/48"
#define HOST6 "2001:db8:f01::7"

Test(selection, the_longest_prefix_decides_until_it_is_deleted)
{
	linux_add_route(ROUTE("198.19.0.0/16", VIA(0, 2)), 0);
	linux_add_route(ROUTE(NETWORK, VIA(1, 2)), 0);
	assert_verdict(HOST, "1:2");
	assert_verdict("198.19.2.7", "0:2");
	linux_delete_route(ROUTE(NETWORK, VIA(1, 2)));
	assert_verdict(HOST, "0:2");
	cr_assert_eq(fake_linux.requests, 0);
}

Test(selection, the_lowest_metric_wins_in_any_order)
{
	linux_add_route(ROUTE(NETWORK, VIA(0, 2), .metric = 20), 0);
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .metric = 10), NLM_F_APPEND);
	linux_add_route(ROUTE(NETWORK, VIA(1, 3), .metric = 30), 0);
	assert_verdict(HOST, "1:2");
	linux_delete_route(ROUTE(NETWORK, VIA(1, 2), .metric = 10));
	assert_verdict(HOST, "0:2");
}

Test(selection, ipv4_takes_the_first_of_equals)
{
	linux_add_route(ROUTE(NETWORK, VIA(0, 2)), 0);
	linux_add_route(ROUTE(NETWORK, VIA(1, 2)), NLM_F_APPEND);
	assert_verdict(HOST, "0:2");
	linux_add_route(ROUTE(NETWORK, VIA(1, 3)), 0);
	assert_verdict(HOST, "1:3");
}

Test(selection, ipv6_shares_among_equals)
{
	linux_add_route(ROUTE(NETWORK6, VIA6(0, 2)), 0);
	linux_add_route(ROUTE(NETWORK6, VIA6(1, 2)), NLM_F_APPEND);
	assert_verdict(HOST6, "0:2 1:2");
	linux_delete_route(ROUTE(NETWORK6, VIA6(0, 2)));
	assert_verdict(HOST6, "1:2");
}

Test(selection, a_replacement_leaves_one_route)
{
	size_t before = mirror_stats(mirror).routes[IPV4];

	linux_add_route(ROUTE(NETWORK, VIA(0, 2)), 0);
	linux_add_route(ROUTE(NETWORK, .type = RTN_BLACKHOLE), NLM_F_REPLACE);
	assert_verdict(HOST, "blackhole");
	cr_assert_eq(mirror_stats(mirror).routes[IPV4], before + 1);
	cr_assert_eq(route_dumps(), 0);
}

Test(selection, a_replacement_of_one_of_two_equals_takes_a_dump)
{
	linux_add_route(ROUTE(NETWORK, VIA(0, 2)), 0);
	linux_add_route(ROUTE(NETWORK, VIA(1, 2)), NLM_F_APPEND);
	linux_add_route(ROUTE(NETWORK, VIA(1, 3)), NLM_F_REPLACE);
	assert_verdict(HOST, "1:3");
	cr_assert_eq(route_dumps(), 1);
	linux_delete_route(ROUTE(NETWORK, VIA(1, 3)));
	assert_verdict(HOST, "1:2");
}

Test(selection, a_range_in_the_local_table_hides_longer_prefixes)
{
	struct fake_route range = {
		"198.19.0.0/16", {NULL, EM0}, .table = RT_TABLE_LOCAL, .type = RTN_LOCAL};

	linux_add_route(ROUTE(NETWORK, VIA(1, 2)), 0);
	linux_add_route(range, 0);
	assert_verdict(HOST, "local");
	linux_delete_route(range);
	assert_verdict(HOST, "1:2");
}

Test(selection, what_the_fast_path_cannot_follow_is_left_to_linux)
{
	linux_add_route(ROUTE("198.19.1.0/24", VIA(1, 2), .tos = 4), 0);
	linux_add_route(ROUTE("198.19.2.0/24", VIA_VETH), 0);
	linux_add_route(ROUTE("198.19.3.0/24", VIA(1, 2), VIA_VETH), 0);
	assert_verdict("198.19.1.7", "linux");
	assert_verdict("198.19.2.7", "linux");
	assert_verdict("198.19.3.7", "linux");
}

Test(selection, only_the_default_table_counts_beside_main_and_local)
{
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .table = 100), 0);
	assert_verdict(HOST, "no route");
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .table = RT_TABLE_DEFAULT), 0);
	assert_verdict(HOST, "1:2");
	linux_delete_route(ROUTE(NETWORK, VIA(1, 2), .table = RT_TABLE_DEFAULT));
	assert_verdict(HOST, "no route");
}

Test(selection, a_route_without_a_carrier_is_passed_over)
{
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .metric = 1), 0);
	linux_add_route(ROUTE(NETWORK, VIA(0, 2), .metric = 2), 0);
	assert_verdict(HOST, "1:2");
	linux_set_link(LINK(EM1, .lacks_carrier = true));
	assert_verdict(HOST, "0:2");
	linux_set_link(LINK(EM1));
	assert_verdict(HOST, "1:2");
	cr_assert_eq(route_dumps(), 0);
}

static void learn_path_mtu(const char *destination, uint16_t mtu)
{
	struct path_mtu_list list = {0};

	if (mtu != 0)
		cr_assert(array_push(&list.sorted,
		                     ((struct path_mtu){parse_prefix(destination).address, mtu})));
	select_path_mtus(&mirror->routes.selection, list);
}

Test(selection, a_path_mtu_limits_one_host_by_whichever_route_it_takes)
{
	size_t next_hops = mirror_stats(mirror).next_hops;

	linux_add_route(ROUTE(NETWORK6, VIA6(1, 2), .mtu = 1400), 0);
	learn_path_mtu(HOST6, 1300);
	assert_verdict(HOST6, "1:2/1300");
	assert_verdict("2001:db8:f01::8", "1:2/1400");
	linux_add_route(ROUTE(NETWORK6, VIA6(0, 3)), NLM_F_REPLACE);
	assert_verdict(HOST6, "0:3/1300");
	linux_add_route(ROUTE(NETWORK6, .type = RTN_BLACKHOLE), NLM_F_REPLACE);
	assert_verdict(HOST6, "blackhole");
	linux_add_route(ROUTE(NETWORK6, VIA6(0, 3)), NLM_F_REPLACE);
	settle();
	learn_path_mtu(HOST6, 0);
	assert_verdict(HOST6, "0:3");
	reclaim_wait(&mirror->fib->reclaim);
	cr_assert_eq(mirror_stats(mirror).next_hops, next_hops);
}
