/* Tables beside the main one: how they are loaded, kept right and dropped. */
#include <malloc.h>
#include <stdio.h>

#include "rig.h"

#define NETWORK "198.19.1.0/24"
#define HOST "198.19.1.7"

enum {
	TABLE = 70000,
	MAIN_ROUTES = 500,
	VRF = 10,
};

/* All that the main table lacks is looked up in TABLE. */
static void start(void)
{
	rig_start();
	add_host_routes("198.18.128.0", MAIN_ROUTES, (struct fake_nexthop)VIA(0, 2));
	linux_add_rule(RULE(40000, TABLE));
	linux_add_rule(RULE(40000, TABLE, .is_ipv6 = true));
	settle();
	linux_clear_counts();
}

TestSuite(tables, .init = start, .fini = rig_stop);

static void assert_main_was_not_read(void)
{
	settle();
	cr_assert_lt(fake_linux.entries_dumped, MAIN_ROUTES);
}

Test(tables, a_new_table_is_read_by_one_dump_of_its_own)
{
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .table = 9), 0);
	settle();
	linux_add_rule(RULE(100, 9));
	assert_verdict(HOST, "1:2");
	cr_assert_eq(route_dumps(), 1);
	assert_main_was_not_read();
}

Test(tables, a_table_that_is_named_during_a_resync_is_loaded_by_the_next)
{
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .table = 9), 0);
	route_part_resync(&mirror->routes);
	work_until(RESYNC_DUMPING);
	linux_add_rule(RULE(100, 9));
	work_until(RESYNC_SWEEPING);
	assert_verdict_now(HOST, "linux");
	assert_verdict(HOST, "1:2");
}

Test(tables, a_table_whose_first_dump_may_have_gaps_is_not_used_before_the_second)
{
	static const char *const hosts[] = {"2001:db8:f00::1", "2001:db8:f00::2", "2001:db8:f00::3",
	                                    "2001:db8:f00::4", "2001:db8:f00::5"};

	for (size_t i = 0; i < RTE_DIM(hosts); i++)
		linux_add_route(ROUTE(hosts[i], VIA6(1, 2), .table = 9), 0);
	settle();
	fake_linux.entries_per_part = 1;
	linux_add_rule(RULE(100, 9, .is_ipv6 = true));
	work_until(RESYNC_DUMPING);
	mirror_work(mirror);
	linux_delete_route(ROUTE(hosts[0], VIA6(1, 2), .table = 9));
	work_until(RESYNC_BACKING_OFF);
	assert_verdict_now(hosts[2], "linux");
	assert_verdict(hosts[2], "1:2");
	cr_assert_eq(route_dumps(), 2);
}

Test(tables, a_dropped_table_gives_back_all_that_it_held)
{
	struct mirror_stats before = mirror_stats(mirror), after;

	linux_add_route(ROUTE(NETWORK, VIA(1, 3), .table = 9, .mtu = 1300), 0);
	linux_add_route(ROUTE("198.18.1.0/24", {NULL, EM1}, .table = 9, .mtu = 1300), 0);
	linux_add_rule(RULE(100, 9, .suppresses = true, .suppress_length = 8));
	assert_verdict("198.18.1.2", "1:2/1300");
	linux_delete_rule(RULE(100));
	settle();
	reclaim_wait(&mirror->fib->reclaim);
	after = mirror_stats(mirror);
	cr_assert(after.next_hops == before.next_hops && after.routes[IPV4] == before.routes[IPV4]);
	cr_assert_null(route_table_find(&mirror->routes.selection.tables, 9, IPV4));
}

Test(tables, one_that_is_named_again_while_it_is_emptied_is_loaded_afresh)
{
	char host[32];

	linux_add_rule(RULE(100, 9));
	for (unsigned n = 0; n < 5000; n++) {
		snprintf(host, sizeof(host), "198.19.%u.%u", n / 256, n % 256);
		linux_add_route(ROUTE(host, VIA(1, 2), .table = 9), 0);
	}
	settle();
	linux_delete_rule(RULE(100));
	linux_delete_route(ROUTE(host, VIA(1, 2), .table = 9));
	mirror_work(mirror);
	cr_assert_not_null(route_table_find(&mirror->routes.selection.tables, 9, IPV4));
	linux_add_rule(RULE(100, 9));
	assert_verdict("198.19.0.0", "1:2");
	assert_verdict(HOST, "1:2");
	assert_verdict(host, "no route");
}

Test(tables, a_throw_route_goes_on_to_the_next_rule)
{
	linux_add_route(ROUTE("198.19.0.0/16", VIA(0, 2)), 0);
	linux_add_route(ROUTE(NETWORK, .type = RTN_THROW), 0);
	linux_add_route(ROUTE("0.0.0.0/0", VIA(1, 3), .table = TABLE), 0);
	assert_verdict(HOST, "1:3");
	assert_verdict("198.19.2.7", "0:2");
}

Test(tables, each_table_follows_the_neighbors_of_its_own_subnets)
{
	linux_add_route(ROUTE(NETWORK, {NULL, EM1}, .table = TABLE), 0);
	linux_set_neighbor(NEIGHBOR(HOST, EM0, 8));
	assert_verdict(HOST, "unresolved");
	linux_set_neighbor(NEIGHBOR(HOST, EM1, 7));
	assert_verdict(HOST, "1:7");
	linux_delete_neighbor(NEIGHBOR(HOST, EM1));
	assert_verdict(HOST, "unresolved");
}

Test(tables, a_path_mtu_limits_a_host_in_any_table)
{
	struct path_mtu_list list = {0};

	linux_add_route(ROUTE("::/0", VIA6(1, 2), .table = TABLE), 0);
	settle();
	cr_assert(array_push(&list.sorted,
	                     ((struct path_mtu){parse_prefix("2001:db8:f01::7").address, 1300})));
	select_path_mtus(&mirror->routes.selection, list);
	assert_verdict("2001:db8:f01::7", "1:2/1300");
}

Test(tables, a_silent_deletion_resyncs_only_the_table_that_it_concerns)
{
	const struct fake_address address = {"198.18.9.1/24", VETH};
	const struct fake_route route = {NETWORK, VIA(1, 2), .table = TABLE,
	                                 .source = "198.18.9.1"};

	linux_set_address(address);
	linux_add_route(route, 0);
	assert_verdict(HOST, "1:2");
	IN_SILENCE(linux_delete_route(route));
	linux_delete_address(address);
	assert_verdict(HOST, "no route");
	assert_main_was_not_read();
}

Test(tables, an_own_address_goes_from_a_vrfs_table_when_its_downed_interface_leaves)
{
	const struct fake_route own = {
		HOST, {NULL, VETH}, .table = TABLE, .type = RTN_LOCAL, .scope = RT_SCOPE_HOST};

	linux_set_link(LINK(VETH, .master = VRF, .is_in_vrf = true, .is_down = true));
	linux_add_route(own, 0);
	assert_verdict(HOST, "local");
	IN_SILENCE(linux_delete_route(own));
	linux_set_link(LINK(VETH, .is_down = true));
	assert_verdict(HOST, "no route");
	assert_main_was_not_read();
}

Test(tables, workers_are_told_while_another_table_has_a_route_without_carrier)
{
	const struct fake_route route = {NETWORK, VIA(1, 2), .table = TABLE};
	const atomic_bool *elsewhere = &mirror->fib->linkdown[IPV4].are_elsewhere;

	linux_add_route(route, 0);
	linux_set_link(LINK(EM1, .lacks_carrier = true));
	assert_verdict(HOST, "no route");
	cr_assert(*elsewhere);
	linux_set_link(LINK(EM1));
	assert_verdict(HOST, "1:2");
	cr_assert(!*elsewhere);
}

Test(tables, a_vrfs_table_is_kept_while_the_vrf_and_its_rule_are_there)
{
	linux_set_link(LINK(VRF, .vrf_table = 50));
	linux_set_link(LINK(EM0, .master = VRF, .is_in_vrf = true));
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .table = 50), 0);
	settle();
	cr_assert_str_eq(verdict_of(HOST, 0, EM0), "linux");
	linux_add_rule(RULE(1000, .is_l3mdev = true));
	settle();
	cr_assert_str_eq(verdict_of(HOST, 0, EM0), "1:2");
	cr_assert_str_eq(verdict_of(HOST, 0, EM1), "no route");
	linux_set_link(LINK(EM0));
	linux_delete_link(VRF);
	settle();
	cr_assert_null(fib_table(mirror->fib, IPV4, 50));
}

static size_t bytes_in_use(void)
{
	const struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

Test(tables, a_thousand_vrfs_of_a_hundred_routes_take_under_100_mb_and_one_reading)
{
	enum {
		VRFS = 1000,
		ROUTES = 100
	};
	char prefix[64];
	size_t before, bytes;

	fake_linux.entries_per_part = 60;
	fake_linux.is_silent = true;
	for (unsigned vrf = 0; vrf < VRFS; vrf++) {
		linux_set_link(LINK(VRF + vrf, .vrf_table = 1000 + vrf));
		for (unsigned n = 0; n < ROUTES / 2; n++) {
			snprintf(prefix, sizeof(prefix), "198.19.%u.0/24", (vrf + 5 * n) % 256);
			linux_add_route(ROUTE(prefix, VIA(1, 2), .table = 1000 + vrf), 0);
			snprintf(prefix, sizeof(prefix), "2001:db8:%x::/48",
			         0x1000 + vrf + 997 * n);
			linux_add_route(ROUTE(prefix, VIA6(1, 2), .table = 1000 + vrf), 0);
		}
	}
	linux_add_rule(RULE(1000, .is_l3mdev = true));
	linux_add_rule(RULE(1000, .is_l3mdev = true, .is_ipv6 = true));
	fake_linux.is_silent = false;
	before = bytes_in_use();
	link_part_resync(&mirror->links);
	rule_part_resync(&mirror->rules);
	route_part_resync(&mirror->routes);
	settle();
	reclaim_wait(&mirror->fib->reclaim);
	bytes = bytes_in_use() - before + mirror_stats(mirror).bytes; /* some of it twice */
	cr_log_info("%zu bytes of heap, and at most %zu in all", bytes_in_use() - before, bytes);
	cr_assert_lt(bytes, 100000000);
	cr_assert_not_null(fib_table(mirror->fib, IPV6, 1000 + VRFS - 1));
	cr_assert_gt(mirror_stats(mirror).routes[IPV6], VRFS * ROUTES / 2);
	cr_assert_eq(route_dumps(), 1);
}
