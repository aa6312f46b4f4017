/* Where routes lead: gateways, several of them, and nexthop objects. */
#include "rig.h"

TestSuite(nexthops, .init = rig_start, .fini = rig_stop);

#define NETWORK "198.19.1.0/24"
#define HOST "198.19.1.7"

static const struct fake_route to_object = {NETWORK, .nexthop_id = 1};

Test(nexthops, routes_that_lead_alike_share_one)
{
	size_t before = mirror_stats(mirror).next_hops;

	add_host_routes("198.19.0.0", 500, (struct fake_nexthop){"198.18.1.9", EM1});
	assert_verdict(HOST, "unresolved");
	cr_assert_eq(mirror_stats(mirror).next_hops, before + 1);
}

Test(nexthops, a_multipath_route_uses_the_members_that_can_send)
{
	linux_add_route(ROUTE(NETWORK, VIA(0, 2), {"198.18.1.2", EM1, .extra_weight = 2}), 0);
	assert_verdict(HOST, "0:2 1:2*3");
	linux_set_neighbor(NEIGHBOR("198.18.1.2", EM1, .mac = 0));
	assert_verdict(HOST, "0:2");
}

Test(nexthops, the_mtu_is_the_lower_of_the_routes_and_the_links)
{
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .mtu = 1400), 0);
	assert_verdict(HOST, "1:2/1400");
	linux_set_link(LINK(EM1, .mtu = 1300));
	assert_verdict(HOST, "1:2/1300");
}

Test(nexthops, a_route_keeps_its_own_advmss)
{
	linux_add_route(ROUTE("198.19.200.0/24", VIA(1, 2)), 0);
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .advmss = 1200), 0);
	assert_verdict(HOST, "1:2 advmss 1200");
	assert_verdict("198.19.200.1", "1:2");
}

Test(nexthops, routes_follow_their_object_without_a_dump)
{
	linux_set_object(OBJECT(1, VIA(0, 2)));
	linux_add_route(to_object, 0);
	assert_verdict(HOST, "0:2");
	linux_set_object(OBJECT(1, VIA(1, 3)));
	assert_verdict(HOST, "1:3");
	linux_set_object(OBJECT(1, .is_blackhole = true));
	assert_verdict(HOST, "blackhole");
	cr_assert_eq(route_dumps(), 0);
}

static void add_group_of_two(void)
{
	linux_set_object(OBJECT(10, VIA(0, 2)));
	linux_set_object(OBJECT(11, VIA(1, 2)));
	linux_set_object(OBJECT(1, .members = {10, 11}));
	linux_add_route(to_object, 0);
	assert_verdict(HOST, "0:2 1:2");
}

Test(nexthops, a_group_fails_over_ahead_of_waiting_route_changes)
{
	add_group_of_two();
	add_host_routes("198.19.8.0", 2000, (struct fake_nexthop)VIA(0, 2));
	linux_set_object(OBJECT(1, .members = {11}));
	cr_assert_eq(mirror_work(mirror), MIRROR_BUSY);
	assert_verdict_now(HOST, "1:2");
	assert_verdict_now("198.19.15.0", "no route");
}

Test(nexthops, a_group_loses_the_member_whose_link_loses_its_carrier)
{
	add_group_of_two();
	IN_SILENCE(linux_delete_object(11); linux_set_object(OBJECT(1, .members = {10})));
	linux_set_link(LINK(EM1, .lacks_carrier = true));
	linux_set_link(LINK(EM1));
	assert_verdict(HOST, "0:2");
	cr_assert_eq(route_dumps(), 0);
}

Test(nexthops, routes_go_with_their_object_though_its_id_returns)
{
	linux_set_object(OBJECT(1, VIA(0, 2)));
	linux_add_route(to_object, 0);
	settle();
	IN_SILENCE(linux_delete_route(to_object));
	linux_delete_object(1);
	linux_set_object(OBJECT(1, VIA(1, 2)));
	linux_add_route(ROUTE("198.19.2.0/24", .nexthop_id = 1), 0);
	assert_verdict(HOST, "no route");
	assert_verdict("198.19.2.7", "1:2");
}

Test(nexthops, a_late_route_is_not_given_to_a_new_object_with_the_id_of_a_silently_deleted_one)
{
	linux_set_object(OBJECT(1, VIA_VETH));
	linux_add_route(to_object, 0);
	IN_SILENCE(linux_delete_route(to_object); linux_delete_object(1));
	linux_set_link(LINK(VETH, .lacks_carrier = true));
	linux_set_object(OBJECT(1, VIA(1, 2)));
	assert_verdict(HOST, "no route");
}

Test(nexthops, a_late_change_of_an_object_does_not_hide_its_silent_deletion)
{
	linux_set_object(OBJECT(1, VIA(0, 2)));
	linux_add_route(to_object, 0);
	settle();
	settle();
	linux_set_object(OBJECT(1, VIA_VETH));
	IN_SILENCE(linux_delete_route(to_object); linux_delete_object(1));
	linux_set_link(LINK(VETH, .lacks_carrier = true));
	linux_set_object(OBJECT(1, VIA(1, 2)));
	assert_verdict(HOST, "no route");
}

Test(nexthops, an_object_that_its_routes_have_left_goes_without_a_dump)
{
	linux_set_object(OBJECT(1, VIA(0, 2)));
	linux_add_route(to_object, 0);
	settle();
	linux_add_route(ROUTE(NETWORK, VIA(1, 2)), NLM_F_REPLACE);
	linux_delete_object(1);
	assert_verdict(HOST, "1:2");
	cr_assert_eq(route_dumps(), 0);
}

Test(nexthops, a_flap_elsewhere_amid_routes_to_objects_takes_no_dump)
{
	linux_set_object(OBJECT(1, VIA(0, 2)));
	linux_add_route(to_object, 0);
	linux_set_link(LINK(VETH, .is_down = true));
	linux_add_route(ROUTE("198.19.2.0/24", .nexthop_id = 1), 0);
	linux_set_link(LINK(VETH));
	assert_verdict(HOST, "0:2");
	cr_assert_eq(route_dumps(), 0);
}

Test(nexthops, a_change_of_an_object_is_found_after_an_overflow)
{
	linux_set_object(OBJECT(1, VIA(0, 2)));
	linux_add_route(to_object, 0);
	settle();
	linux_overflow(RTNLGRP_NEXTHOP);
	linux_set_object(OBJECT(1, VIA(1, 2)));
	assert_verdict(HOST, "1:2");
}
