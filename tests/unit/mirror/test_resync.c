/* Resyncs of the routes amid changes. The tests follow the invariants in resync.h. */
#include <errno.h>

#include "rig.h"

static void start(void)
{
	rig_start();
	add_host_routes("198.19.0.0", 100, (struct fake_nexthop)VIA(0, 2));
	add_host_routes("2001:db8:f00::", 100, (struct fake_nexthop)VIA6(0, 2));
	settle();
	fake_linux.entries_per_part = 1;
}

TestSuite(resync, .init = start, .fini = rig_stop);

/* Takes turns until the route of this host is the last that the mirror has read of a dump. */
static void dump_until(const char *host)
{
	struct ip_prefix prefix = parse_prefix(host);

	work_until(RESYNC_DUMPING);
	while (memcmp(&mirror->routes.dumped.prefix, &prefix, sizeof(prefix)) != 0) {
		cr_assert_eq(mirror->routes.resync.state, RESYNC_DUMPING);
		mirror_work(mirror);
	}
}

static void want(enum ip_family family)
{
	resync_want(&mirror->routes.resync, family);
}

Test(resync, changes_lost_to_an_overflow_are_found_by_one_dump)
{
	linux_overflow(RTNLGRP_IPV4_ROUTE);
	linux_delete_route(ROUTE("198.19.0.5", VIA(0, 2)));
	linux_add_route(ROUTE("2001:db8:f00::5", VIA6(1, 3)), NLM_F_REPLACE);
	linux_add_route(ROUTE("198.19.1.0/24", VIA(1, 2)), 0);
	cr_assert_eq(settle(), MIRROR_IN_STEP);
	assert_verdict("198.19.0.5", "no route");
	assert_verdict("2001:db8:f00::5", "1:3");
	assert_verdict("198.19.1.7", "1:2");
	cr_assert_eq(route_dumps(), 1);
}

Test(resync, a_change_applies_within_one_turn_in_every_state)
{
	static const enum resync_state states[] = {RESYNC_DUMPING, RESYNC_CATCHING_UP,
	                                           RESYNC_SWEEPING, RESYNC_IDLE};
	static const char *const hosts[] = {"198.19.1.1", "198.19.1.2", "198.19.1.3", "198.19.1.4"};

	want(IPV4);
	for (size_t i = 0; i < RTE_DIM(states); i++) {
		work_until(states[i]);
		linux_add_route(ROUTE(hosts[i], .type = RTN_BLACKHOLE), 0);
		mirror_work(mirror);
		assert_verdict_now(hosts[i], "blackhole");
		assert_verdict_now("198.19.0.99", "0:2");
	}
	for (size_t i = 0; i < RTE_DIM(hosts); i++)
		assert_verdict(hosts[i], "blackhole");
}

Test(resync, an_old_notification_does_not_bring_back_a_route_that_went_in_silence)
{
	add_host_routes("198.19.8.0", 2000, (struct fake_nexthop)VIA(0, 2));
	linux_add_route(ROUTE("198.19.1.0/24", VIA(1, 2)), 0);
	IN_SILENCE(linux_delete_route(ROUTE("198.19.1.0/24", VIA(1, 2))));
	want(IPV4);
	mirror_work(mirror);
	cr_assert_eq(mirror->routes.resync.state, RESYNC_DRAINING);
	assert_verdict("198.19.1.7", "no route");
}

Test(resync, the_waiting_part_of_a_dump_undoes_no_change)
{
	want(IPV4);
	dump_until("198.19.0.10");
	linux_add_route(ROUTE("198.19.0.11", VIA(1, 3)), NLM_F_REPLACE);
	dump_until("198.19.0.20");
	linux_delete_route(ROUTE("198.19.0.21", VIA(0, 2)));
	assert_verdict("198.19.0.11", "1:3");
	assert_verdict("198.19.0.21", "no route");
}

Test(resync, a_skipped_route_is_left_to_linux_until_the_next_dump)
{
	want(IPV6);
	dump_until("2001:db8:f00::10");
	linux_delete_route(ROUTE("2001:db8:f00::1", VIA6(0, 2)));
	work_until(RESYNC_BACKING_OFF);
	assert_verdict_now("2001:db8:f00::12", "linux");
	assert_verdict("2001:db8:f00::12", "0:2");
	cr_assert_eq(route_dumps(), 2);
}

Test(resync, an_ipv4_deletion_at_a_boundary_may_skip_a_route)
{
	linux_add_route(ROUTE("198.19.1.1", VIA(0, 2), .metric = 1), 0);
	linux_add_route(ROUTE("198.19.1.1", VIA(0, 2), .metric = 2), 0);
	linux_add_route(ROUTE("198.19.1.1", VIA(1, 3), .metric = 3), 0);
	want(IPV4);
	dump_until("198.19.1.1");
	linux_delete_route(ROUTE("198.19.1.1", VIA(0, 2), .metric = 1));
	settle();
	linux_delete_route(ROUTE("198.19.1.1", VIA(0, 2), .metric = 2));
	assert_verdict("198.19.1.1", "1:3");
	cr_assert_eq(route_dumps(), 2);
}

Test(resync, an_ipv4_deletion_elsewhere_spoils_no_dump)
{
	fake_linux.entries_per_part = 20;
	route_part_resync(&mirror->routes);
	work_until(RESYNC_DUMPING);
	mirror_work(mirror);
	linux_delete_route(ROUTE("198.19.0.1", VIA(0, 2)));
	cr_assert_eq(settle(), MIRROR_IN_STEP);
	cr_assert_eq(route_dumps(), 1);
}

Test(resync, a_new_route_that_a_dump_skips_is_found_by_the_next)
{
	linux_overflow(RTNLGRP_IPV6_ROUTE);
	linux_add_route(ROUTE("2001:db8:f01::/48", VIA6(1, 2)), 0);
	dump_until("2001:db8:f00::62");
	linux_delete_route(ROUTE("2001:db8:f00::1", VIA6(0, 2)));
	assert_verdict("2001:db8:f01::7", "1:2");
	cr_assert_eq(route_dumps(), 2);
	cr_assert_eq(fake_linux.last_route_dump_family, AF_INET6);
}

Test(resync, a_flapping_veth_spoils_no_dump)
{
	IN_SILENCE(linux_delete_route(ROUTE("2001:db8:f00::5", VIA6(0, 2))));
	want(IPV6);
	dump_until("2001:db8:f00::10");
	linux_set_link(LINK(VETH, .is_down = true));
	assert_verdict("2001:db8:f00::5", "no route");
	cr_assert_eq(route_dumps(), 1);
}

Test(resync, a_refused_dump_removes_nothing_and_is_repeated)
{
	fake_linux.route_dump_error = -ENOMEM;
	want(IPV4);
	work_until(RESYNC_BACKING_OFF);
	assert_verdict_now("198.19.0.5", "linux");
	assert_verdict("198.19.0.5", "0:2");
}

Test(resync, an_overflow_during_a_dump_brings_another)
{
	want(IPV4);
	dump_until("198.19.0.50");
	linux_overflow(RTNLGRP_IPV4_ROUTE);
	linux_delete_route(ROUTE("198.19.0.5", VIA(0, 2)));
	assert_verdict("198.19.0.5", "no route");
	cr_assert_eq(route_dumps(), 2);
}

Test(resync, a_family_without_memory_goes_through_linux_until_a_dump_fits)
{
	const struct iface_table *ifaces = &mirror->fib->ifaces;

	mirror->routes.selection.starved[IPV4] = true;
	work_until(RESYNC_DUMPING);
	cr_assert(!iface_is_fast(iface_of_port(ifaces, 0), IPV4));
	cr_assert(iface_is_fast(iface_of_port(ifaces, 0), IPV6));
	cr_assert_eq(settle(), MIRROR_IN_STEP);
	cr_assert(iface_is_fast(iface_of_port(ifaces, 0), IPV4));
}
