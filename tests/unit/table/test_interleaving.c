/*
 * Two changes in the middle of a lookup. Threads seldom meet that closely, so the
 * CPU's trap flag steps through the lookup, and a signal handler makes the changes.
 *
 * A specific prefix hides a shorter one while that has the nexthop HIDDEN. A lookup that read one
 * of them before the changes and the other after them, and did not start again, would give HIDDEN.
 */
#include <signal.h>
#include <ucontext.h>

#include "table/rig.h"

enum {
	TRAP_FLAG = 0x100,
	VISIBLE = 20,
	SPECIFIC,
	HIDDEN,
};

static struct ip_prefix shorter, specific;
static bool is_hidden;
static volatile sig_atomic_t steps_left;

/* Goes from VISIBLE alone to HIDDEN under SPECIFIC, or back. */
static void toggle(void)
{
	is_hidden = !is_hidden;
	if (is_hidden)
		RTE_VERIFY(table_set(&table, &specific, SPECIFIC) == 0);
	RTE_VERIFY(table_set(&table, &shorter, is_hidden ? HIDDEN : VISIBLE) == 0);
	if (!is_hidden)
		RTE_VERIFY(table_set(&table, &specific, NEXTHOP_NONE) == 0);
}

/* SIGUSR1 starts the steps, and SIGUSR2 ends them. */
static void on_signal(int number, __rte_unused siginfo_t *info, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

	if (number == SIGTRAP && --steps_left == 0)
		toggle();
	*flags = number != SIGUSR2 && steps_left > 0 ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static void open_with_handlers(void)
{
	struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};

	rig_open();
	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGUSR2, &action, NULL);
	sigaction(SIGTRAP, &action, NULL);
}

TestSuite(interleaving, .init = open_with_handlers, .fini = rig_close);

/* Toggles after `steps` instructions of a lookup. Returns false if that had fewer. */
static bool look_up_across_toggle(column_lookup *look_up_column, int steps)
{
	struct ip_address addresses[COLUMN_LENGTH] = {specific.address};
	column_t nexthops;

	steps_left = steps;
	raise(SIGUSR1);
	if (look_up_column != NULL)
		look_up_column(&table, addresses, nexthops, 1);
	else
		nexthops[0] = table_lookup(&table, addresses[0].bytes);
	raise(SIGUSR2);
	reclaim_poll(&reclaim);
	if (nexthops[0] != VISIBLE && nexthops[0] != SPECIFIC)
		cr_assert_fail("%s under %s gives %u", ip_prefix_text(&specific).text,
		               ip_prefix_text(&shorter).text, nexthops[0]);
	return steps_left == 0;
}

/* `sibling` keeps the level of the specific prefix in being. */
static void interleave(enum table_kind kind, const char *shorter_text, const char *specific_text,
                       const char *sibling)
{
	column_lookup *lookups[] = {NULL, best_column_lookup()};

	rig_new_table(kind);
	shorter = prefix(shorter_text);
	specific = prefix(specific_text);
	is_hidden = false;
	set(sibling, NEXTHOP_BLACKHOLE);
	set_prefix(shorter, VISIBLE);
	for (size_t i = 0; i < RTE_DIM(lookups); i++) {
		int steps = 1;

		/* Each number of steps meets the changes that hide, and those that undo them. */
		while (look_up_across_toggle(lookups[i], steps))
			steps += is_hidden ? 0 : 1 + steps / 32;
		cr_assert_gt(steps, 20, "the trap flag does not work here");
	}
}

Test(interleaving, an_ipv4_array_never_gives_a_hidden_nexthop)
{
	interleave(TABLE_IPV4_ARRAY, "0.0.0.0/0", "198.18.0.0/24", "198.18.1.0/24");
	interleave(TABLE_IPV4_ARRAY, "198.18.0.0/16", "198.18.0.1/32", "198.18.0.9/32");
}

Test(interleaving, an_ipv4_trie_never_gives_a_hidden_nexthop)
{
	interleave(TABLE_IPV4, "0.0.0.0/0", "198.18.0.0/24", "198.18.1.0/24");
}

Test(interleaving, ipv6_never_gives_a_hidden_nexthop)
{
	interleave(TABLE_IPV6, "2000::/3", "2001:db8::/32", "2001:db9::/32");
	interleave(TABLE_IPV6, "2001:db8::/32", "2001:db8::/64", "2001:db8:0:1::/64");
}
