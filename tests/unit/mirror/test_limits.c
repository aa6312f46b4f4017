/* What is beyond a limit is left to Linux, with a cause, until it fits. Memory is capped meanwhile.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rig.h"

enum {
	FIRST = 100, /* ifindex */
	STOCK_RULES = 3,
	SPARE_BYTES = 128 << 20, /* the stand-in for Linux takes of these too */
};

static FILE *log_file;

/* The sanitizers reserve more than any cap allows. */
static void cap_memory(void)
{
#ifndef __SANITIZE_ADDRESS__
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	while (fgets(line, sizeof(line), status) != NULL && strncmp(line, "VmData:", 7) != 0)
		continue;
	fclose(status);
	cr_assert_eq(setrlimit(RLIMIT_DATA,
	                       &(struct rlimit){strtoul(line + 7, NULL, 10) * 1024 + SPARE_BYTES,
	                                        RLIM_INFINITY}),
	             0);
#endif
}

static void start(void)
{
	log_file = tmpfile();
	dup2(fileno(log_file), STDERR_FILENO);
	rig_start();
	linux_add_route(ROUTE("198.19.1.0/24", VIA(0, 2)), 0);
	fake_linux.entries_per_part = 60;
	cap_memory();
}

TestSuite(limits, .init = start, .fini = rig_stop);

static const struct interface_view *view_of(int ifindex)
{
	settle();
	return interface_find(&mirror->links.interfaces, ifindex);
}

/* Or "" if IPv4 transit that comes in by the interface is fast. */
static const char *cause_of(int ifindex)
{
	return view_of(ifindex)->slow_causes[IPV4].text;
}

static unsigned times_logged(const char *words)
{
	unsigned count = 0;
	char line[512];

	rewind(log_file);
	while (fgets(line, sizeof(line), log_file) != NULL)
		count += strstr(line, words) != NULL;
	return count;
}

static void add_rules(unsigned first, unsigned end)
{
	for (unsigned n = first; n < end; n++)
		linux_add_rule(RULE(1 + n, RT_TABLE_MAIN, .mark = 1 + n));
}

Test(limits, one_ip_rule_too_many_leaves_its_family_to_linux_until_one_goes)
{
	const unsigned fitting = IP_RULES_MAX - STOCK_RULES;

	IN_SILENCE(add_rules(0, fitting - 1));
	add_rules(fitting - 1, fitting);
	cr_assert_str_eq(cause_of(EM0), "");
	cr_assert_eq(mirror->rules.families[IPV4].count_in_linux, IP_RULES_MAX);
	add_rules(fitting, fitting + 1);
	cr_assert_str_eq(cause_of(EM0), "there are more than 16,384 ip rules");
	cr_assert(iface_is_fast(&view_of(EM0)->iface, IPV6));
	linux_clear_counts();
	mirror_tick(mirror);
	settle();
	cr_assert_eq(fake_linux.dumps[RTM_GETRULE], 0, "they are not read over and over");
	linux_delete_rule(RULE(1));
	cr_assert_str_eq(cause_of(EM0), "");
	assert_verdict("198.19.1.7", "0:2");
}

Test(limits, the_reading_of_ip_rules_ends_at_the_limit_and_a_bypass_still_holds)
{
	IN_SILENCE(add_rules(0, IP_RULES_MAX + 1000));
	linux_clear_counts();
	rule_part_resync(&mirror->rules);
	cr_assert_str_neq(cause_of(EM0), "");
	cr_assert_lt(fake_linux.entries_dumped, IP_RULES_MAX + 200);
	mirror->rules.is_bypassed = true;
	mirror->links.settings.bypass = 1 << BYPASS_RULES;
	rule_part_resync(&mirror->rules);
	cr_assert_str_eq(cause_of(EM0), "");
	cr_assert_null(fib_rules(mirror->fib, IPV4));
}

static void add_vrfs(int count)
{
	for (int n = 0; n < count; n++)
		linux_set_link(LINK(FIRST + n, .vrf_table = 1000 + n));
}

static void add_macvlans(int count)
{
	for (int n = 0; n < count; n++)
		linux_set_link(LINK(FIRST + n, .lower = EM0, .macvlan_mode = MACVLAN_MODE_PRIVATE));
}

/* The number of one that has gone is free from the second reading on. */
static void make_room(void)
{
	linux_delete_link(FIRST);
	for (int ticks = 0; ticks < 2; ticks++) {
		settle();
		mirror_tick(mirror);
	}
}

Test(limits, the_members_of_one_vrf_too_many_are_left_to_linux_until_one_goes)
{
	IN_SILENCE(add_vrfs(VRFS_MAX + 1));
	link_part_resync(&mirror->links);
	linux_set_link(LINK(EM0, .master = FIRST + VRFS_MAX, .is_in_vrf = true));
	linux_set_link(LINK(EM1, .master = FIRST + VRFS_MAX - 1, .is_in_vrf = true));
	cr_assert_str_eq(cause_of(EM0), "its VRF is one more than fwd can follow");
	cr_assert(view_of(EM0)->iface.plainly_routed == 0 && view_of(EM1)->iface.vrf == VRFS_MAX);
	make_room();
	cr_assert_eq(view_of(EM0)->iface.vrf_table, 1000 + VRFS_MAX);
	cr_assert_eq(times_logged("at most 4095 VRFs"), 1);
}

Test(limits, one_macvlan_too_many_is_left_to_linux_until_one_goes)
{
	const int last = FIRST + MACVLANS_MAX;

	IN_SILENCE(add_macvlans(MACVLANS_MAX + 1));
	link_part_resync(&mirror->links);
	cr_assert(view_of(last - 1) != NULL && view_of(last) == NULL);
	linux_set_neighbor(NEIGHBOR("198.18.5.2", last, 52));
	linux_add_route(ROUTE("198.19.2.0/24", {"198.18.5.2", last}), 0);
	assert_verdict("198.19.2.7", "linux");
	assert_verdict("198.19.1.7", "0:2");
	make_room();
	assert_verdict("198.19.2.7", "0:52");
	cr_assert_eq(times_logged("at most 4095 macvlans"), 1);
}

Test(limits, the_member_of_one_bond_too_many_is_left_to_linux)
{
	struct link_settings *settings = &mirror->links.settings;
	const int first_twin = FIRST + BONDS_MAX + 1;

	for (int n = 0; n <= BONDS_MAX; n++) {
		linux_set_link(LINK(FIRST + n, .kind = "bond"));
		linux_set_link(LINK(first_twin + n, .master = FIRST + n, .is_in_bond = true));
		settings->ifindexes[settings->port_count++] = first_twin + n;
	}
	link_part_resync(&mirror->links);
	cr_assert(view_of(FIRST + BONDS_MAX - 1) != NULL && view_of(FIRST + BONDS_MAX) == NULL);
	cr_assert_str_eq(cause_of(first_twin + BONDS_MAX),
	                 "it is enslaved to a bond that fwd cannot follow");
	cr_assert_eq(times_logged("at most 16 bonds"), 1);
}
