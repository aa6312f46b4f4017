/* How ip rules are read, and when they take effect. */
#include <errno.h>
#include <linux/fib_rules.h>

#include "rig.h"

#define NETWORK "198.19.1.0/24"
#define HOST "198.19.1.7"

enum {
	VRF = 10,
};

static void start(void)
{
	rig_start();
	linux_add_route(ROUTE(NETWORK, VIA(0, 2)), 0);
	linux_add_route(ROUTE(NETWORK, VIA(1, 2), .table = 1000), 0);
	settle();
	linux_clear_counts();
}

TestSuite(rules, .init = start, .fini = rig_stop);

static const char *with_mark(uint32_t mark)
{
	settle();
	return verdict_of(HOST, mark, EM0);
}

Test(rules, the_stock_rules_leave_workers_none)
{
	cr_assert(fib_rules(mirror->fib, IPV4) == NULL && fib_rules(mirror->fib, IPV6) == NULL);
	linux_add_rule(RULE(100, 1000, .mark = 1));
	settle();
	cr_assert(fib_rules(mirror->fib, IPV4) != NULL && fib_rules(mirror->fib, IPV6) == NULL);
	linux_delete_rule(RULE(100));
	settle();
	cr_assert_null(fib_rules(mirror->fib, IPV4));
}

Test(rules, a_rule_punts_what_it_matches_from_its_first_turn_until_its_table_is_loaded)
{
	linux_add_rule(RULE(100, 1000, .mark = 1));
	mirror_work(mirror);
	cr_assert_str_eq(verdict_of(HOST, 1, EM0), "linux");
	cr_assert_str_eq(verdict_of(HOST, 0, EM0), "0:2");
	cr_assert_str_eq(with_mark(1), "1:2");
}

Test(rules, one_that_can_do_nothing_is_passed_over_and_keeps_no_table)
{
	linux_add_rule(RULE(100, 1000, .action = FR_ACT_NOP));
	linux_add_rule(
		RULE(101, .action = FR_ACT_GOTO, .target = 40000, .flags = FIB_RULE_UNRESOLVED));
	linux_add_rule(RULE(102, 1000, .iif = "absent", .flags = FIB_RULE_IIF_DETACHED));
	cr_assert_str_eq(with_mark(0), "0:2");
	cr_assert(fib_rules(mirror->fib, IPV4) == NULL && route_dumps() == 0);
}

Test(rules, an_inverted_one_for_a_missing_interface_matches_everything)
{
	linux_add_rule(
		RULE(100, 1000, .iif = "absent", .flags = FIB_RULE_IIF_DETACHED | FIB_RULE_INVERT));
	cr_assert_str_eq(with_mark(0), "1:2");
}

Test(rules, a_goto_reaches_what_lies_behind_a_last_resort)
{
	linux_add_rule(RULE(100, .mark = 1, .action = FR_ACT_GOTO, .target = 300));
	linux_add_rule(RULE(200, .action = FR_ACT_BLACKHOLE));
	linux_add_rule(RULE(300, 1000));
	cr_assert_str_eq(with_mark(0), "blackhole");
	cr_assert_str_eq(with_mark(1), "1:2");
	linux_delete_rule(RULE(100));
	settle();
	cr_assert_null(fib_table(mirror->fib, IPV4, 1000));
}

Test(rules, an_unknown_action_punts_what_it_matches_and_an_unknown_attribute_all)
{
	linux_add_rule(RULE(100, .mark = 1, .action = 99));
	cr_assert_str_eq(with_mark(1), "linux");
	cr_assert_str_eq(with_mark(2), "0:2");
	linux_add_rule(RULE(101, 1000, .mark = 1, .other_attribute = 99));
	cr_assert_str_eq(with_mark(2), "linux");
}

Test(rules, a_vrfs_name_as_iif_is_left_to_linux_where_kernels_differ)
{
	static const struct {
		const char *release, *by_vrf, *by_member;
	} kernels[] = {{"5.10.0-9-amd64", "1:2", "linux"},
	               {"6.1.0", "linux", "1:2"},
	               {"7.3", "1:2", "1:2"}};

	linux_set_link(LINK(VRF, .vrf_table = 50));
	linux_set_link(LINK(EM0, .master = VRF, .is_in_vrf = true));
	linux_add_rule(RULE(100, 1000, .mark = 1, .iif = "if10"));
	linux_add_rule(RULE(101, 1000, .mark = 2, .iif = "if2"));
	linux_add_rule(RULE(1000, .is_l3mdev = true));
	for (size_t i = 0; i < RTE_DIM(kernels); i++) {
		mirror->rules.reader.dialect = rule_dialect_of(kernels[i].release);
		rule_part_resync(&mirror->rules);
		cr_assert_str_eq(with_mark(1), kernels[i].by_vrf);
		cr_assert_str_eq(with_mark(2), kernels[i].by_member);
	}
}

Test(rules, a_family_whose_rules_cannot_be_read_goes_through_linux_until_they_can)
{
	fake_linux.rule_dump_error = -ENOMEM;
	linux_add_rule(RULE(100, 1000));
	settle();
	cr_assert(!iface_is_fast(iface_of_port(&mirror->fib->ifaces, 0), IPV4));
	cr_assert(iface_is_fast(iface_of_port(&mirror->fib->ifaces, 0), IPV6));
	fake_linux.rule_dump_error = 0;
	mirror_tick(mirror);
	cr_assert_str_eq(with_mark(0), "1:2");
	cr_assert(iface_is_fast(iface_of_port(&mirror->fib->ifaces, 0), IPV4));
}

Test(rules, a_kernel_without_rules_has_the_stock_ones)
{
	fake_linux.rule_dump_error = -EOPNOTSUPP;
	rule_part_resync(&mirror->rules);
	cr_assert_str_eq(with_mark(0), "0:2");
	cr_assert(iface_is_fast(iface_of_port(&mirror->fib->ifaces, 0), IPV4));
}

Test(rules, suppressing_punts_until_the_table_knows_its_lengths)
{
	add_host_routes("198.18.128.0", 5000, (struct fake_nexthop)VIA(0, 2));
	linux_add_rule(RULE(200, 1000));
	settle();
	linux_add_rule(RULE(100, RT_TABLE_MAIN, .suppresses = true, .suppress_length = 24));
	mirror_work(mirror);
	cr_assert_str_eq(verdict_of(HOST, 0, EM0), "linux");
	cr_assert_str_eq(with_mark(0), "1:2");
	assert_verdict("198.18.128.9", "0:2");
}

Test(rules, suppressing_only_default_routes_takes_effect_in_one_turn)
{
	add_host_routes("198.18.128.0", 5000, (struct fake_nexthop)VIA(0, 2));
	linux_add_route(ROUTE("0.0.0.0/0", VIA(0, 2)), 0);
	linux_add_rule(RULE(200, .action = FR_ACT_BLACKHOLE));
	settle();
	linux_add_rule(RULE(100, RT_TABLE_MAIN, .suppresses = true));
	cr_assert_neq(mirror_work(mirror), MIRROR_BUSY);
	assert_verdict_now("198.19.2.7", "blackhole");
	assert_verdict_now(HOST, "0:2");
}

Test(rules, ipv4_never_suppresses_a_blackhole_be_it_a_route_or_an_object)
{
	linux_set_object(OBJECT(1, .is_blackhole = true));
	linux_add_route(ROUTE("198.19.1.0/25", .type = RTN_BLACKHOLE), 0);
	linux_add_route(ROUTE("198.19.1.128/25", .type = RTN_BLACKHOLE, .nexthop_id = 1), 0);
	linux_add_rule(RULE(100, RT_TABLE_MAIN, .suppresses = true, .suppress_length = 30));
	linux_add_rule(RULE(200, 1000));
	assert_verdict(HOST, "blackhole");
	assert_verdict("198.19.1.200", "blackhole");
}
