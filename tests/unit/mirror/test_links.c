#include <errno.h>
#include <stdio.h>

#include "rig.h"

TestSuite(links, .init = rig_start, .fini = rig_stop);

enum {
	NEW = 100, /* an ifindex */
};

static bool ifaces_lack_memory;

/* The linker sends the mirror's calls of iface_set() to the second of these. */
int real_iface_set(struct iface_table *, const struct iface *) __asm__("__real_iface_set");
int fake_iface_set(struct iface_table *, const struct iface *) __asm__("__wrap_iface_set");

int fake_iface_set(struct iface_table *table, const struct iface *iface)
{
	if (!ifaces_lack_memory)
		return real_iface_set(table, iface);
	iface_remove(table, iface_id_of(iface));
	return -ENOMEM;
}

static const struct iface *port(unsigned number)
{
	settle();
	return iface_of_port(&mirror->fib->ifaces, number);
}

static const struct iface *vlan(unsigned number, unsigned id)
{
	settle();
	return iface_of_vlan(&mirror->fib->ifaces, number, id);
}

static bool is_own(const char *address)
{
	struct ip_prefix host = parse_prefix(address);

	return prefix_set_contains(mirror->fib->own_addresses, &host.address);
}

Test(links, a_twins_state_reaches_the_workers)
{
	cr_assert(port(1)->up && iface_is_fast(port(1), IPV4));
	linux_set_link(LINK(EM1, .lacks_forwarding = true));
	cr_assert(!iface_is_fast(port(1), IPV4) && iface_is_fast(port(1), IPV6));
	linux_delete_link(EM1);
	cr_assert_null(port(1));
	cr_assert(iface_is_fast(port(0), IPV4));
}

Test(links, a_vlan_on_a_twin_comes_with_its_neighbors_and_goes)
{
	IN_SILENCE(linux_set_neighbor(NEIGHBOR("198.18.5.2", NEW, 52)));
	linux_set_link(LINK(NEW, .lower = EM1, .vlan = 5));
	linux_add_route(ROUTE("198.19.1.0/24", {"198.18.5.2", NEW}), 0);
	cr_assert(iface_is_fast(vlan(1, 5), IPV4));
	assert_verdict("198.19.1.7", "1:52");
	linux_delete_link(NEW);
	cr_assert_null(vlan(1, 5));
	assert_verdict("198.19.1.7", "no route");
}

Test(links, a_vlan_that_finds_no_memory_leaves_its_port_alone)
{
	ifaces_lack_memory = true;
	linux_set_link(LINK(NEW, .lower = EM1, .vlan = 5));
	for (int turn = 0; turn < 4; turn++) {
		mirror_work(mirror);
		cr_assert_not_null(iface_of_port(&mirror->fib->ifaces, 1));
	}
	ifaces_lack_memory = false;
	cr_assert(iface_is_fast(vlan(1, 5), IPV4));
}

Test(links, an_interface_that_takes_a_twins_frames_slows_that_twin_alone)
{
	linux_set_link(LINK(NEW, .lower = EM1, .kind = "ipvlan"));
	cr_assert(iface_is_fast(port(0), IPV4) && !iface_is_fast(port(1), IPV4));
	linux_delete_link(NEW);
	cr_assert(iface_is_fast(port(1), IPV4));
}

Test(links, a_change_in_silence_is_found_by_a_poll)
{
	IN_SILENCE(linux_set_link(LINK(EM1, .lacks_forwarding = true)));
	cr_assert(iface_is_fast(port(1), IPV4));
	poll_links();
	cr_assert(!iface_is_fast(port(1), IPV4));
}

Test(links, at_rest_only_the_poller_asks_about_them)
{
	mirror_tick(mirror);
	poll_links();
	cr_assert_eq(fake_linux.queries[RTM_GETLINK], 2);
	cr_assert_eq(fake_linux.entries_dumped, 0);
}

Test(links, a_change_lost_to_an_overflow_is_found)
{
	linux_overflow(RTNLGRP_LINK);
	linux_set_link(LINK(NEW, .lower = EM0, .vlan = 5));
	cr_assert_not_null(vlan(0, 5));
}

Test(links, other_interfaces_cause_no_request)
{
	/* Its peer is in a container, where it has the same ifindex as a twin has here. */
	struct fake_link veth = {.lower = EM0, .is_lower_elsewhere = true, .kind = "veth"};

	for (veth.ifindex = NEW; veth.ifindex < NEW + 1000; veth.ifindex++) {
		for (int i = 0; i < 3; i++) {
			veth.is_down = i % 2 == 0;
			linux_set_link(veth);
		}
		if (veth.ifindex % 2 == 0)
			linux_delete_link(veth.ifindex);
		cr_assert_eq(settle(), MIRROR_IN_STEP);
	}
	cr_assert_eq(fake_linux.requests, 0);
}

/* Returns how many entries have been dumped so far. */
static unsigned add_addresses(unsigned first, unsigned end)
{
	for (unsigned n = first; n < end; n++) {
		char text[32];

		snprintf(text, sizeof(text), "198.19.%u.%u/32", n / 256, n % 256);
		linux_set_address((struct fake_address){text, VETH});
		settle();
	}
	return fake_linux.entries_dumped;
}

Test(links, ten_times_the_addresses_cost_ten_times_the_reading)
{
	unsigned few = add_addresses(0, 1000), many = add_addresses(1000, 10000);

	cr_assert_leq(many, 12.5 * few, "%u entries, against %u", many, few);
}

Test(links, an_address_waits_for_the_tick_at_most_and_not_at_all_on_a_twin)
{
	add_addresses(0, 1000);
	mirror_tick(mirror);
	cr_assert_eq(settle(), MIRROR_IN_STEP);
	linux_set_address((struct fake_address){"198.18.9.1/24", VETH});
	cr_assert_eq(settle(), MIRROR_UNSURE);
	mirror_tick(mirror);
	cr_assert_eq(settle(), MIRROR_IN_STEP);
	cr_assert(is_own("198.18.9.1"));
	linux_set_address((struct fake_address){"198.18.1.200/32", EM1});
	cr_assert_eq(settle(), MIRROR_IN_STEP);
	cr_assert(is_own("198.18.1.200"));
}

Test(links, a_scan_of_thousands_holds_up_no_route_change)
{
	for (int ifindex = NEW; ifindex < NEW + 3000; ifindex++)
		IN_SILENCE(linux_set_link(LINK(ifindex, .kind = "veth")));
	linux_set_link(LINK(NEW + 3000, .lower = EM1, .kind = "ipvlan"));
	linux_add_route(ROUTE("198.19.1.0/24", .type = RTN_BLACKHOLE), 0);
	cr_assert_eq(mirror_work(mirror), MIRROR_BUSY);
	assert_verdict_now("198.19.1.7", "blackhole");
	cr_assert_lt(fake_linux.entries_dumped, 1000);
	cr_assert(!iface_is_fast(port(1), IPV4));
}

Test(links, the_link_local_routes_of_other_interfaces_are_not_kept)
{
	size_t before = mirror_stats(mirror).routes[IPV6];

	linux_add_route(ROUTE("fe80::/64", {NULL, VETH}), 0);
	linux_add_route(ROUTE("fe80::/64", {NULL, EM0}), 0);
	settle();
	cr_assert_eq(mirror_stats(mirror).routes[IPV6], before + 1);
}

Test(links, the_firewall_knows_an_iface_by_index_name_and_group)
{
	linux_set_link(LINK(EM1, .group = 7));
	cr_assert(port(1)->ifindex == EM1 && port(1)->group == 7 && port(0)->group == 0);
	cr_assert_arr_eq(port(1)->name, (char[IFACE_NAME_BYTES]){"if3"}, IFACE_NAME_BYTES);
}

Test(links, what_may_divert_frames_leaves_them_unjudged_and_what_may_drop_them_unserved)
{
	const uint8_t both = 1 << IPV4 | 1 << IPV6;

	cr_assert(port(0)->unjudged == 0 && port(0)->unserved == 0);
	linux_set_link(LINK(EM0, .master = VETH));
	linux_set_link(LINK(EM1, .has_xdp_program = true));
	cr_assert(port(0)->unjudged == both && port(0)->unserved == 0);
	cr_assert(port(1)->unjudged == both && port(1)->unserved == both);
	cr_assert_str_eq(interface_find(&mirror->links.interfaces, EM1)->unserved[IPV6].text,
	                 "if3 has an XDP program");
}

static const char *cause_on_kernel_with(const char *kind)
{
	fake_linux.only_kind = kind;
	rig_start();
	settle();
	return interface_find(&mirror->links.interfaces, EM0)->slow_causes[IPV4].text;
}

TestSuite(kernels, .fini = rig_stop);

Test(kernels, without_macvlan_another_kind_that_takes_frames_cannot_be_ruled_out)
{
	cr_assert_not_null(strstr(cause_on_kernel_with("ipvlan"), "needs the macvlan module"));
}

Test(kernels, but_a_kernel_with_no_such_kind_is_no_cause)
{
	cr_assert_str_empty(cause_on_kernel_with("veth"));
}
