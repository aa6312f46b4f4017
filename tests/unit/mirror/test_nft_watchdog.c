/* What workers see of a transaction that the nftables thread is too busy to take. */
#include <sched.h>

#include "fwd/mirror/nft/watchdog.h"
#include "nft_rig.h"

static struct nft_watch watch;

/* An input chain and a set, and no gap. */
static void start(void)
{
	nft_rig_start();
	create_table();
	create_chain("input", 2, NF_INET_LOCAL_IN);
	set_message("s", 1, 0, 4);
	create();
	commit();
	install();
	watch = (struct nft_watch){&state.gate, state.generation_id};
}

TestSuite(watchdog, .init = start, .fini = nft_rig_stop);

static void hear(void)
{
	nft_watch_hear(finish(), &watch);
}

static void hear_commit(void)
{
	begin_message(NFT_MSG_NEWGEN);
	put_u32(NFTA_GEN_ID, watch.generation_id + 1);
	hear();
}

static void new_rule(void)
{
	rule_message(NFT_MSG_NEWRULE, "input", 9);
	verdict_expression(NF_DROP, NULL);
}

static void new_element(void)
{
	elements_message(NFT_MSG_NEWSETELEM, "s");
	element();
	put_value(NFTA_SET_ELEM_KEY, &(uint32_t){1}, 4);
}

static bool closes_at(uint64_t wall, uint64_t work)
{
	return nft_watch_judge(&watch, (struct watchdog_time){wall, work});
}

Test(watchdog, closes_when_the_thread_has_worked_through_the_grace)
{
	new_rule();
	hear();
	cr_assert(!closes_at(0, 0) && !closes_at(GRACE - 1, GRACE_OF_WORK - 1));
	cr_assert_eq(gap_of(IPV4), GAP_NONE);
	cr_assert(closes_at(GRACE_OF_WORK, GRACE_OF_WORK));
	cr_assert(gap_of(IPV4) == GAP_ALL && gap_of(IPV6) == GAP_ALL);
}

Test(watchdog, closes_for_an_element_when_the_thread_stands_still)
{
	new_element();
	hear();
	hear_commit();
	cr_assert(!closes_at(0, 0) && closes_at(GRACE, 0));
}

Test(watchdog, a_compilation_that_began_earlier_does_not_open_the_gate)
{
	new_rule();
	hear();
	cr_assert(!closes_at(0, 0) && closes_at(GRACE, 0));
	install();
	cr_assert(gap_of(IPV4) == GAP_ALL && nft_state_is_behind(&state));
	state.answered_closing = state.gate.closings;
	nft_state_publish(&state);
	cr_assert_eq(gap_of(IPV4), GAP_NONE);
}

Test(watchdog, leaves_a_narrow_gap_to_a_thread_that_has_taken_the_transaction)
{
	new_rule();
	hear();
	announce();
	hear_commit();
	cr_assert(!closes_at(0, 0));
	commit();
	cr_assert(!closes_at(GRACE, GRACE) && !watch.is_waiting);
	cr_assert_eq(gap_of(IPV4), GAP_LOCAL);
}

Test(watchdog, elements_may_take_their_own_time_but_a_rule_behind_them_may_not_wait)
{
	new_element();
	hear();
	announce();
	hear_commit();
	cr_assert(!closes_at(0, 0) && !closes_at(GRACE, GRACE));
	new_rule();
	hear();
	cr_assert(!closes_at(GRACE, GRACE) && closes_at(2 * GRACE, 2 * GRACE));
}

Test(watchdog, still_waits_for_a_second_transaction_when_the_first_is_taken)
{
	new_rule();
	hear();
	announce();
	hear_commit();
	cr_assert(!closes_at(0, 0));
	new_rule();
	hear();
	commit();
	cr_assert(!closes_at(1, 1) && closes_at(1 + GRACE, 1));
}

Test(watchdog, heeds_only_those_rules_of_a_bridge_that_turn_conntrack_on)
{
	table_family = NFPROTO_BRIDGE;
	new_rule();
	hear();
	hear_commit();
	cr_assert(!closes_at(0, 0) && !watch.is_waiting);
	new_rule();
	expression("ct");
	hear();
	cr_assert(!closes_at(0, 0) && closes_at(GRACE, 0));
}

static void *destroy_state(__rte_unused void *argument)
{
	nft_state_destroy(&state);
	return NULL;
}

Test(watchdog, a_mirror_that_ends_behind_a_closed_gate_leaves_workers_no_firewall)
{
	struct fib *fib = state.fib;
	struct rte_rcu_qsbr *readers = fib->reclaim.readers;
	const uint64_t token = readers->token;
	pthread_t thread;

	cr_assert(nft_gate_close(&state.gate, NULL));
	rte_rcu_qsbr_thread_online(readers, 0);
	cr_assert_eq(pthread_create(&thread, NULL, destroy_state, NULL), 0);
	/* It waits for the reader before it frees anything. */
	while (__atomic_load_n(&readers->token, __ATOMIC_ACQUIRE) == token)
		sched_yield();
	cr_expect_null(fib_firewall(fib));
	rte_rcu_qsbr_thread_offline(readers, 0);
	pthread_join(thread, NULL);
	fib_destroy(fib);
	state.fib = NULL;
}
