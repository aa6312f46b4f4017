/* Bonds, macvlans and VRFs' devices. */
#include "rig.h"

/* After <netinet/in.h>, with which it clashes otherwise. */
#include <linux/if_bonding.h>

TestSuite(stacks, .init = rig_start, .fini = rig_stop);

enum {
	BOND = 100, /* ifindexes */
	VLAN,
	MACVLAN,
	SIBLING,
	RED,
	BLUE,
	MANY = 1000,

	BOTH_FAMILIES = 1 << IPV4 | 1 << IPV6,
};

#define MEMBER(twin, ...) LINK(twin, .master = BOND, .is_in_bond = true, .mac = BOND, __VA_ARGS__)
#define IN_VRF(ifindex, vrf) LINK(ifindex, .master = (vrf), .is_in_vrf = true)

static const struct interface_view *view_of(int ifindex)
{
	settle();
	return interface_find(&mirror->links.interfaces, ifindex);
}

/* As workers have it. */
static const struct iface *iface_of(int ifindex)
{
	const struct interface_view *view = view_of(ifindex);

	cr_assert_not_null(view, "if%d is not followed", ifindex);
	return iface_at(&mirror->fib->ifaces, iface_id_of(&view->iface));
}

static const struct adjacency *adjacency_now(const char *address)
{
	struct ip_address host = parse_prefix(address).address;

	return nexthop_adjacency(&mirror->fib->nexthops,
	                         table_lookup(&mirror->fib->tables[host.family], host.bytes));
}

static const struct adjacency *adjacency_for(const char *address)
{
	settle();
	return adjacency_now(address);
}

static void set_bond(struct fake_bond bond)
{
	linux_set_link(LINK(BOND, .kind = "bond", .bond = bond));
}

static void make_bond(struct fake_bond bond)
{
	set_bond(bond);
	linux_set_link(MEMBER(EM0, .aggregator = 1));
	linux_set_link(MEMBER(EM1, .aggregator = 1));
}

static void route_by(int ifindex)
{
	linux_set_neighbor(NEIGHBOR("198.18.5.2", ifindex, 52));
	linux_add_route(ROUTE("198.19.1.0/24", {"198.18.5.2", ifindex}), 0);
}

Test(stacks, a_bond_is_followed_with_what_was_on_it_before_its_first_twin)
{
	set_bond((struct fake_bond){BOND_MODE_XOR, BOND_XMIT_POLICY_ENCAP34});
	linux_set_link(LINK(VLAN, .lower = BOND, .vlan = 5));
	linux_set_link(LINK(MACVLAN, .lower = VLAN, .macvlan_mode = MACVLAN_MODE_PRIVATE));
	route_by(MACVLAN);
	cr_assert(view_of(BOND) == NULL && view_of(MACVLAN) == NULL);
	linux_set_link(MEMBER(EM1));
	cr_assert(iface_of(BOND)->members == 1 << 1 && iface_of(BOND)->policy == BOND_LAYER3_4);
	cr_assert(iface_of(EM1)->bond == iface_of(BOND)->port && iface_of(EM0)->bond == 0);
	cr_assert(iface_of(VLAN)->has_macvlans && !iface_of(BOND)->has_macvlans);
	cr_assert_eq(iface_of(MACVLAN)->fast_families, BOTH_FAMILIES);
	cr_assert_eq(adjacency_iface(&mirror->fib->ifaces, adjacency_for("198.19.1.7")),
	             iface_of(MACVLAN));
	cr_assert(adjacency_for("198.19.1.7")->vlan == 5 &&
	          adjacency_for("198.19.1.7")->port == iface_of(BOND)->port);
	linux_set_link(LINK(EM1));
	cr_assert(view_of(BOND) == NULL && view_of(VLAN) == NULL && view_of(MACVLAN) == NULL);
	assert_verdict("198.19.1.7", "linux");
}

Test(stacks, lacp_sends_by_the_active_members_of_the_active_aggregator_that_are_up)
{
	make_bond((struct fake_bond){BOND_MODE_8023AD, .aggregator = 1});
	cr_assert_eq(iface_of(BOND)->members, 3);
	linux_set_link(MEMBER(EM0, .aggregator = 2));
	cr_assert_eq(iface_of(BOND)->members, 2);
	linux_set_link(MEMBER(EM0, .aggregator = 1, .is_backup = true));
	cr_assert_eq(iface_of(BOND)->members, 2);
	linux_set_link(MEMBER(EM0, .aggregator = 1, .mii_status = BOND_LINK_BACK));
	cr_assert_eq(iface_of(BOND)->members, 2);
	linux_set_link(MEMBER(EM0, .aggregator = 1, .lacks_carrier = true));
	cr_assert_eq(iface_of(BOND)->members, 2);
	set_bond((struct fake_bond){BOND_MODE_8023AD});
	cr_assert_eq(iface_of(BOND)->members, 0);
}

Test(stacks, what_leaves_by_a_bond_without_senders_is_punted_though_it_has_carrier)
{
	make_bond((struct fake_bond){BOND_MODE_8023AD, .aggregator = 1});
	linux_set_link(LINK(VLAN, .lower = BOND, .vlan = 5));
	route_by(VLAN);
	cr_assert_eq(adjacency_for("198.19.1.7")->kind, ADJACENCY_NEIGHBOR);
	set_bond((struct fake_bond){BOND_MODE_8023AD, .aggregator = 2});
	cr_assert_eq(adjacency_for("198.19.1.7")->kind, ADJACENCY_UNRESOLVED);
	linux_set_link(MEMBER(EM1, .aggregator = 2));
	cr_assert_eq(adjacency_for("198.19.1.7")->kind, ADJACENCY_NEIGHBOR);
}

Test(stacks, one_poll_finds_a_new_aggregator_among_a_thousand_vlans)
{
	make_bond((struct fake_bond){BOND_MODE_8023AD, .aggregator = 1});
	linux_set_link(MEMBER(EM1, .aggregator = 2));
	for (int id = 1; id <= MANY; id++)
		linux_set_link(LINK(MANY + id, .lower = BOND, .vlan = id));
	for (uint16_t round = 0; round < 4; round++) {
		cr_assert_eq(iface_of(BOND)->members, 1u << round % 2);
		IN_SILENCE(set_bond(
			(struct fake_bond){BOND_MODE_8023AD, .aggregator = 2 - round % 2}));
		poll_links();
	}
}

Test(stacks, a_backup_members_frames_are_punted_without_a_cause)
{
	make_bond((struct fake_bond){BOND_MODE_ACTIVEBACKUP, .active_member = EM0});
	linux_set_link(MEMBER(EM1, .is_backup = true));
	cr_assert(iface_of(BOND)->members == 1 && iface_of(EM0)->bond != 0);
	cr_assert(iface_of(EM1)->bond == 0 && iface_of(EM1)->fast_families == 0 &&
	          iface_of(EM1)->unserved == BOTH_FAMILIES);
	cr_assert_null(cause_text(&view_of(EM1)->slow_causes[IPV4]));
	set_bond((struct fake_bond){BOND_MODE_ACTIVEBACKUP, .active_member = EM0,
	                            .all_slaves_active = true});
	cr_assert(iface_of(BOND)->members == 1 && iface_of(EM1)->bond != 0);
	/* With fail_over_mac, frames for the bond's MAC are another host's to this member. */
	linux_set_link(LINK(EM1, .master = BOND, .is_in_bond = true, .is_backup = true));
	cr_assert_eq(iface_of(EM1)->bond, 0);
}

Test(stacks, a_bonds_causes_hold_for_all_that_is_on_it)
{
	static const struct {
		struct fake_bond bond;
		const char *in, *out;
	} cases[] = {
		{{BOND_MODE_BROADCAST}, "", "if100 is in mode broadcast"},
		{{BOND_MODE_ALB}, "if100 is in mode balance-alb", "if100 is in mode balance-alb"},
		{{7}, "if100 is in mode unknown", "if100 is in mode unknown"},
		{{BOND_MODE_XOR, 6}, "", "if100 has an xmit_hash_policy that fwd does not know"},
		{{BOND_MODE_XOR, .arp_interval = 100, .arp_validate = 2},
	         "if100's ARP monitor needs to see all frames, unless it has arp_validate all",
	         ""},
		{{BOND_MODE_XOR, .arp_interval = 100, .arp_validate = 3}, "", ""},
	};

	linux_set_link(LINK(VLAN, .lower = BOND, .vlan = 5));
	route_by(VLAN);
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		make_bond(cases[i].bond);
		cr_assert_str_eq(view_of(VLAN)->slow_causes[IPV6].text, cases[i].in);
		cr_assert_str_eq(view_of(VLAN)->slow_egress.text, cases[i].out);
		cr_assert_eq(iface_is_fast(iface_of(EM0), IPV6), *cases[i].in == '\0');
		cr_assert_eq(adjacency_for("198.19.1.7")->kind,
		             *cases[i].out == '\0' ? ADJACENCY_NEIGHBOR : ADJACENCY_SLOW_EGRESS);
	}
}

Test(stacks, a_member_may_leave_a_bonds_sending_to_linux)
{
	make_bond((struct fake_bond){BOND_MODE_XOR});
	linux_set_link(MEMBER(EM1, .queue_id = 2));
	cr_assert_str_eq(view_of(BOND)->slow_egress.text, "if100's member if3 has a queue_id");
	linux_set_link(MEMBER(EM1, .mtu = 1400));
	cr_assert_str_eq(view_of(BOND)->slow_egress.text, "if100's member if3 has a smaller MTU");
	linux_set_link(MEMBER(EM1));
	settle();
	linux_set_link(MEMBER(VETH, .kind = "veth"));
	cr_assert_str_eq(view_of(BOND)->slow_egress.text,
	                 "if100's member if4 is none of fwd's ports");
	linux_set_link(LINK(VETH, .kind = "veth"));
	cr_assert_null(cause_text(&view_of(BOND)->slow_egress));
}

Test(stacks, only_a_macvlan_in_bridge_mode_leaves_a_siblings_mac_to_linux)
{
	linux_set_link(LINK(MACVLAN, .lower = EM0, .macvlan_mode = MACVLAN_MODE_BRIDGE));
	linux_set_link(LINK(SIBLING, .lower = EM1, .macvlan_mode = MACVLAN_MODE_BRIDGE));
	route_by(MACVLAN);
	linux_set_neighbor(NEIGHBOR("198.18.5.2", MACVLAN, SIBLING, .is_own_link = true));
	cr_assert_eq(adjacency_for("198.19.1.7")->kind, ADJACENCY_NEIGHBOR);
	linux_delete_link(SIBLING);
	linux_set_link(LINK(SIBLING, .lower = EM0, .macvlan_mode = MACVLAN_MODE_BRIDGE));
	assert_verdict("198.19.1.7", "linux");
	linux_set_link(LINK(MACVLAN, .lower = EM0, .macvlan_mode = MACVLAN_MODE_VEPA));
	cr_assert_eq(adjacency_for("198.19.1.7")->kind, ADJACENCY_NEIGHBOR);
}

Test(stacks, a_vrfs_members_get_its_number_and_table)
{
	linux_set_link(LINK(RED, .vrf_table = 1000, .mtu = 65575, .group = 7));
	linux_set_link(LINK(BLUE, .vrf_table = 2000));
	linux_set_link(IN_VRF(EM0, RED));
	cr_assert(iface_of(RED)->is_vrf && iface_of(RED)->mtu == MTU_MAX);
	cr_assert(iface_of(RED)->group == 7 && iface_of(BLUE)->vrf_table == 2000);
	cr_assert_eq(iface_vrf(&mirror->fib->ifaces, iface_of(EM0)), iface_of(RED));
	cr_assert(iface_of(EM0)->vrf_table == 1000 && iface_of(EM1)->vrf == 0);
	cr_assert(iface_of(EM0)->fast_families == BOTH_FAMILIES && iface_of(EM0)->unjudged == 0);
}

Test(stacks, a_vrfs_members_stay_with_linux_while_rules_are_bypassed)
{
	mirror->links.settings.bypass = 1 << BYPASS_RULES;
	linux_set_link(LINK(RED, .vrf_table = 1000));
	linux_set_link(IN_VRF(EM0, RED));
	linux_add_route(ROUTE("198.19.1.0/24", {NULL, RED}), 0);
	cr_assert(iface_of(EM0)->fast_families == 0 && iface_is_fast(iface_of(EM1), IPV4));
	cr_assert_eq(adjacency_for("198.19.1.7")->kind, ADJACENCY_SLOW);
}

Test(stacks, a_route_to_a_vrfs_device_leads_into_it_unless_it_has_an_mtu)
{
	linux_set_link(LINK(RED, .vrf_table = 1000, .mtu = 2000));
	linux_add_route(ROUTE("198.19.1.0/24", {NULL, RED}), 0);
	linux_add_route(ROUTE("198.19.2.0/24", {NULL, RED}, .mtu = 1400), 0);
	cr_assert_eq(adjacency_for("198.19.1.7")->kind, ADJACENCY_VRF);
	cr_assert_eq(adjacency_for("198.19.1.7")->vrf, iface_of(RED)->vrf);
	cr_assert_eq(adjacency_for("198.19.1.7")->max_frame, 0,
	             "no frame may leave by it as it is");
	cr_assert_eq(adjacency_for("198.19.2.7")->kind, ADJACENCY_SLOW);
}

Test(stacks, a_new_vrf_does_not_get_the_number_of_one_that_has_just_gone)
{
	uint16_t number;

	linux_set_link(LINK(RED, .vrf_table = 1000));
	number = iface_of(RED)->vrf;
	mirror->links.last_numbers[INTERFACE_VRF] = 0; /* as if they had gone round */
	linux_delete_link(RED);
	linux_set_link(LINK(BLUE, .vrf_table = 2000));
	cr_assert_neq(iface_of(BLUE)->vrf, number);
}

Test(stacks, no_old_route_leads_out_of_an_interface_that_has_changed_its_vrf)
{
	struct fake_link down = IN_VRF(EM1, RED);
	unsigned turns = 0;

	/* So many that only a resync finds out which have gone. */
	add_host_routes("198.19.0.0", MANY, (struct fake_nexthop)VIA(1, 2));
	linux_set_link(LINK(RED, .vrf_table = 1000));
	cr_assert_eq(adjacency_for("198.19.0.7")->kind, ADJACENCY_NEIGHBOR);
	down.is_down = true;
	linux_set_link(down);
	IN_SILENCE(linux_delete_route(ROUTE("198.19.0.7", VIA(1, 2))));
	linux_set_link(IN_VRF(EM1, RED));
	for (; mirror_work(mirror) == MIRROR_BUSY; turns++) {
		const struct iface *twin = iface_of_port(&mirror->fib->ifaces, 1);

		cr_assert_neq(twin->vrf, 0);
		cr_assert_neq(adjacency_now("198.19.0.7")->kind, ADJACENCY_NEIGHBOR);
		cr_assert(!iface_is_fast(twin, IPV4) ||
		          adjacency_now("198.19.0.7")->kind == ADJACENCY_NONE);
	}
	cr_assert_gt(turns, 2, "the routes were gone before anything could be seen");
	cr_assert(iface_is_fast(iface_of(EM1), IPV4));
	assert_verdict("198.19.0.8", "1:2");
}

/* Returns how many requests and dumped entries it has all taken so far. */
static unsigned add_vrfs(int first, int end)
{
	for (int n = first; n < end; n++) {
		linux_set_link(LINK(MANY + n, .vrf_table = MANY + n, .is_down = true));
		settle();
		linux_set_link(LINK(MANY + n, .vrf_table = MANY + n));
		settle();
	}
	return fake_linux.requests + fake_linux.entries_dumped;
}

Test(stacks, ten_times_the_vrfs_cost_no_more_than_ten_times_the_reading)
{
	unsigned few = add_vrfs(0, MANY / 10), many = add_vrfs(MANY / 10, MANY);

	cr_assert_leq(many, 10 * few, "%u against %u", many, few);
	mirror_tick(mirror);
	cr_assert_eq(settle(), MIRROR_IN_STEP);
	cr_assert_eq(mirror->links.interfaces.count, 2 + MANY);
}

Test(stacks, among_many_a_new_vrf_waits_only_until_an_interface_joins_it)
{
	add_vrfs(0, MANY / 10);
	poll_links();
	linux_set_link(LINK(RED, .vrf_table = 10));
	cr_assert_eq(settle(), MIRROR_UNSURE);
	linux_set_link(IN_VRF(EM0, RED));
	cr_assert_eq(iface_of(EM0)->vrf_table, 10);
}
