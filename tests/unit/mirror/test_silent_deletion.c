/* Routes that Linux deletes without a notification, and how many dumps it takes to find them. */
#include <stdio.h>

#include "rig.h"

TestSuite(silent_deletion, .init = rig_start, .fini = rig_stop);

#define NETWORK "198.19.1.0/24"
#define HOST "198.19.1.7"

static const struct fake_address on_veth = {"198.18.9.1/24", VETH};

/* Has the mirror learn the route, which Linux then drops in silence. */
static void add_and_lose(struct fake_route route)
{
	linux_add_route(route, 0);
	settle();
	IN_SILENCE(linux_delete_route(route));
}

static void take_veth_down(void)
{
	linux_set_link(LINK(VETH, .is_down = true));
}

Test(silent_deletion, a_few_routes_go_with_their_link_without_a_dump)
{
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .metric = 9), 0);
	add_and_lose(ROUTE(NETWORK, VIA_VETH));
	add_and_lose(ROUTE("2001:db8:f01::/48", VIA6_VETH));
	take_veth_down();
	assert_verdict(HOST, "1:2");
	assert_verdict("2001:db8:f01::7", "no route");
	cr_assert_eq(fake_linux.requests, 0);
}

Test(silent_deletion, a_route_that_is_added_after_a_flap_stays)
{
	add_and_lose(ROUTE(NETWORK, VIA_VETH));
	take_veth_down();
	linux_set_link(LINK(VETH));
	linux_add_route(ROUTE(NETWORK, VIA_VETH), 0);
	assert_verdict(HOST, "linux");
}

Test(silent_deletion, a_local_route_outlives_the_links_going_down_but_not_its_removal)
{
	linux_add_route(ROUTE(HOST, {NULL, VETH}, .table = RT_TABLE_LOCAL, .type = RTN_LOCAL,
	                      .scope = RT_SCOPE_HOST),
	                0);
	take_veth_down();
	assert_verdict(HOST, "local");
	linux_delete_link(VETH);
	assert_verdict(HOST, "no route");
	cr_assert_eq(route_dumps(), 0);
}

Test(silent_deletion, leaving_a_bridge_deletes_nothing)
{
	linux_add_route(ROUTE(NETWORK, VIA_VETH), 0);
	linux_release_from_bridge(VETH);
	assert_verdict(HOST, "linux");
}

Test(silent_deletion, many_routes_take_one_dump_of_their_family)
{
	add_host_routes("198.19.8.0", DEPENDENTS_MAX, (struct fake_nexthop)VIA_VETH);
	add_and_lose(ROUTE(NETWORK, VIA_VETH));
	take_veth_down();
	assert_verdict(HOST, "no route");
	cr_assert_eq(route_dumps(), 1);
	cr_assert_eq(fake_linux.last_route_dump_family, AF_INET);
}

Test(silent_deletion, routes_that_have_come_and_gone_do_not_count_as_many)
{
	for (unsigned n = 0; n < 4 * DEPENDENTS_MAX; n++) {
		char host[32];

		snprintf(host, sizeof(host), "198.19.%u.%u", 8 + n / 256, n % 256);
		linux_add_route(ROUTE(host, VIA_VETH), 0);
		linux_delete_route(ROUTE(host, VIA_VETH));
	}
	take_veth_down();
	settle();
	cr_assert_eq(route_dumps(), 0);
}

Test(silent_deletion, linux_is_asked_about_a_multipath_route)
{
	struct fake_route route = {NETWORK, VIA(1, 2), VIA_VETH};

	linux_add_route(route, 0);
	take_veth_down();
	assert_verdict(HOST, "linux");
	IN_SILENCE(linux_delete_route(route));
	linux_delete_link(VETH);
	assert_verdict(HOST, "no route");
}

Test(silent_deletion, an_ipv6_sibling_outlives_its_links_going_down)
{
	size_t before = mirror_stats(mirror).routes[IPV6];

	linux_add_route(ROUTE("2001:db8:f01::/48", VIA6(1, 2), VIA6_VETH), 0);
	take_veth_down();
	settle();
	cr_assert_eq(mirror_stats(mirror).routes[IPV6], before + 2);
	cr_assert_eq(fake_linux.last_route_dump_family, AF_INET6);
}

Test(silent_deletion, routes_go_with_their_preferred_source)
{
	linux_set_address(on_veth);
	add_and_lose(ROUTE(NETWORK, VIA(1, 2), .source = "198.18.9.1"));
	linux_delete_address(on_veth);
	assert_verdict(HOST, "no route");
}

Test(silent_deletion, routes_go_with_their_interfaces_last_address)
{
	linux_set_address(on_veth);
	add_and_lose(ROUTE(NETWORK, {NULL, VETH}));
	linux_delete_address(on_veth);
	assert_verdict(HOST, "no route");
}

static const struct fake_route subnet = {"198.18.9.0/24", {NULL, VETH}, .source = "198.18.9.1"};

Test(silent_deletion, an_address_whose_routes_go_with_notifications_takes_no_wait_for_linux)
{
	linux_set_address(on_veth);
	linux_add_route(subnet, 0);
	linux_delete_address(on_veth);
	linux_delete_route(subnet);
	assert_verdict("198.18.9.7", "no route");
	cr_assert_eq(fake_linux.queries[RTM_SETLINK] + route_dumps(), 0);
}

Test(silent_deletion, an_address_whose_routes_go_a_turn_later_takes_no_dump)
{
	linux_set_address(on_veth);
	linux_add_route(subnet, 0);
	linux_delete_address(on_veth);
	mirror_work(mirror);
	linux_delete_route(subnet);
	assert_verdict("198.18.9.7", "no route");
	cr_assert_eq(route_dumps(), 0);
}

Test(silent_deletion, the_default_table_is_watched_too)
{
	add_and_lose(ROUTE(NETWORK, VIA_VETH, .table = RT_TABLE_DEFAULT));
	take_veth_down();
	assert_verdict(HOST, "no route");
}

Test(silent_deletion, a_route_that_only_linux_follows_goes_with_its_object)
{
	linux_set_object(OBJECT(1, VIA(1, 2)));
	add_and_lose(ROUTE(NETWORK, .nexthop_id = 1, .tos = 4));
	linux_delete_object(1);
	assert_verdict(HOST, "no route");
}

Test(silent_deletion, a_route_that_only_linux_follows_goes_with_its_objects_carrier)
{
	linux_set_object(OBJECT(1, VIA_VETH));
	add_and_lose(ROUTE(NETWORK, .nexthop_id = 1, .tos = 4));
	IN_SILENCE(linux_delete_object(1));
	linux_set_link(LINK(VETH, .lacks_carrier = true));
	assert_verdict(HOST, "no route");
}

Test(silent_deletion, routes_go_when_ipv6_stops_on_their_interface)
{
	const struct fake_address link_local = {"fe80::1/64", EM1};

	linux_set_address(link_local);
	add_and_lose(ROUTE("2001:db8:f01::/48", VIA6(1, 2)));
	linux_delete_address(link_local);
	assert_verdict("2001:db8:f01::7", "no route");
}
