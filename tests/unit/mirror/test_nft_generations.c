/* Which packets a change puts in the gap, and what a generation inherits from the one before. */
#include <errno.h>

#include "fwd/mirror/nft/counts.h"
#include "fwd/policy/program.h"
#include "nft_rig.h"

TestSuite(generations, .init = nft_rig_start, .fini = nft_rig_stop);

#define assert_gaps(ipv4, ipv6) \
	cr_assert(gap_of(IPV4) == (ipv4) && gap_of(IPV6) == (ipv6), "%d, %d", gap_of(IPV4), \
	          gap_of(IPV6))

static void settle(void)
{
	commit();
	install();
	assert_gaps(GAP_NONE, GAP_NONE);
}

static void create_drop(const char *chain, uint64_t handle)
{
	rule_message(NFT_MSG_NEWRULE, chain, handle);
	limit_expression(10);
	counter_expression(0);
	verdict_expression(NF_DROP, NULL);
	create();
}

static void create_forward_chain(void)
{
	create_table();
	create_chain("forward", 1, NF_INET_FORWARD);
	create_drop("forward", 2);
	settle();
}

static const struct firewall_entry *entry_of(uint64_t handle)
{
	return firewall_entry_find(state.report, "inet", "t", handle);
}

static struct limit *first_limit(void)
{
	return state.fib->firewall->programs[IPV4]->steps.items[0].limit;
}

Test(generations, a_ruleset_that_does_nothing_publishes_no_firewall)
{
	create_table();
	create_chain("forward", 1, NF_INET_FORWARD);
	assert_gaps(GAP_ALL, GAP_ALL);
	settle();
	cr_assert_null(state.fib->firewall);
}

Test(generations, the_gap_goes_by_what_reaches_the_changed_chain)
{
	static const struct {
		const char *chain;
		enum firewall_gap gap;
	} cases[] = {{"unused", GAP_NONE},  {"input", GAP_LOCAL}, {"local", GAP_LOCAL},
	             {"deeper", GAP_LOCAL}, {"shared", GAP_ALL},  {"forward", GAP_ALL}};

	create_forward_chain();
	create_chain("input", 3, NF_INET_LOCAL_IN);
	create_chain("local", 4, NO_HOOK);
	create_chain("deeper", 5, NO_HOOK);
	create_chain("shared", 6, NO_HOOK);
	create_chain("unused", 7, NO_HOOK);
	create_jump("input", 8, "local");
	create_jump("local", 9, "deeper");
	create_jump("local", 10, "shared");
	create_jump("forward", 11, "shared");
	settle();
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		create_drop(cases[i].chain, 20 + i);
		assert_gaps(cases[i].gap, cases[i].gap);
		cr_assert(state.is_outdated);
		settle();
	}
}

Test(generations, a_named_verdict_map_may_lead_to_any_chain_of_its_table)
{
	create_forward_chain();
	create_chain("unused", 3, NO_HOOK);
	set_message("map", 4, NFT_SET_MAP, 4);
	create();
	rule_message(NFT_MSG_NEWRULE, "forward", 5);
	lookup_expression("map", true);
	create();
	settle();
	create_drop("unused", 6);
	assert_gaps(GAP_ALL, GAP_ALL);
	settle();

	create_chain("new", 7, NO_HOOK);
	assert_gaps(GAP_NONE, GAP_NONE);
	elements_message(NFT_MSG_NEWSETELEM, "map");
	element();
	put_value(NFTA_SET_ELEM_KEY, &(uint32_t){1}, 4);
	put_verdict(NFTA_SET_ELEM_DATA, NFT_JUMP, "new");
	announce();
	assert_gaps(GAP_ALL, GAP_ALL);
}

Test(generations, a_table_concerns_only_its_family)
{
	table_family = NFPROTO_ARP;
	create_table();
	create_chain("input", 1, 0);
	cr_assert_not(state.is_outdated);
	table_family = NFPROTO_IPV6;
	create_table();
	create_chain("forward", 1, NF_INET_FORWARD);
	assert_gaps(GAP_NONE, GAP_ALL);
}

static void assert_conntrack_comes_on(bool for_ipv6)
{
	create();
	cr_assert(gap_of(IPV4) == GAP_ALL && (gap_of(IPV6) == GAP_ALL) == for_ipv6);
	commit();
	install();
	cr_assert(state.findings.needs[IPV4].reassembles && !state.findings.needs[IPV4].tracks);
	cr_assert_eq(state.findings.needs[IPV6].reassembles, for_ipv6);
}

static void create_stateless_filter(uint8_t next_family)
{
	create_table();
	create_chain("forward", 2, NF_INET_FORWARD);
	rule_message(NFT_MSG_NEWRULE, "forward", 3);
	verdict_expression(NF_DROP, NULL);
	create();
	table_family = next_family;
	create_table();
	commit();
	install();
	cr_assert(!state.findings.needs[IPV4].reassembles);
}

Test(generations, a_ct_rule_in_a_bridge_table_turns_reassembly_on)
{
	create_stateless_filter(NFPROTO_BRIDGE);
	rule_message(NFT_MSG_NEWRULE, "forward", 3);
	counter_expression(0);
	create();
	cr_assert(!state.is_outdated);
	rule_message(NFT_MSG_NEWRULE, "forward", 4);
	expression("ct");
	assert_conntrack_comes_on(true);
}

Test(generations, so_does_a_helper_that_no_rule_uses)
{
	create_stateless_filter(NFPROTO_IPV4);
	begin_message(NFT_MSG_NEWOBJ);
	mnl_attr_put_strz(message, NFTA_OBJ_NAME, "ftp");
	put_u32(NFTA_OBJ_TYPE, NFT_OBJECT_CT_HELPER);
	assert_conntrack_comes_on(false);
}

Test(generations, an_unknown_notification_concerns_everything)
{
	create_forward_chain();
	begin_message(99);
	announce();
	assert_gaps(GAP_ALL, GAP_ALL);
}

Test(generations, a_quota_that_runs_out_begins_no_transaction)
{
	create_forward_chain();
	begin_message(NFT_MSG_NEWOBJ);
	message->nlmsg_pid = 0;
	announce();
	cr_assert_not(state.is_outdated);
	cr_assert_eq(state.transaction_began, 0);
}

Test(generations, a_rule_keeps_its_slot_and_bucket_until_it_is_replaced)
{
	struct limit *limit;
	uint32_t slot;

	create_forward_chain();
	slot = entry_of(2)->slot;
	limit = first_limit();
	limit->full_at = 77;
	create_drop("forward", 3);
	settle();
	nft_state_lose_step(&state);
	install();
	cr_assert_eq(entry_of(2)->slot, slot);
	cr_assert_eq(first_limit()->full_at, 77);

	rule_message(NFT_MSG_NEWRULE, "forward", 2);
	announce();
	settle();
	cr_assert_neq(entry_of(2)->slot, slot);
	cr_assert_eq(first_limit()->full_at, 0);
}

Test(generations, a_slot_is_not_reused_while_a_worker_may_count_in_it)
{
	struct rte_rcu_qsbr *readers = state.reclaim.readers;
	struct draft_source source;

	create_forward_chain();
	forget_kept();
	source = kept_source();
	rte_rcu_qsbr_thread_online(readers, 0);
	cr_assert_eq(nft_state_install(&state, &source), 0);
	nft_state_publish(&state);
	reclaim_poll(&state.reclaim);
	reclaim_poll(&state.reclaim);
	cr_assert_eq(state.catalog.free_slots.count, 0);
	rte_rcu_qsbr_thread_offline(readers, 0);
	reclaim_poll(&state.reclaim);
	cr_assert_eq(state.catalog.free_slots.count, 2);
}

Test(generations, a_renamed_chain_keeps_its_slot)
{
	uint32_t slot;

	create_forward_chain();
	slot = entry_of(1)->slot;
	chain_message(NFT_MSG_NEWCHAIN, "other", 1);
	announce();
	cr_assert_null(item_named(ITEM_CHAIN, "forward"));
	cr_assert_eq(((struct nft_item *)item_named(ITEM_CHAIN, "other"))->slot, slot);
}

static uint64_t count_after_linux_says(uint64_t packets)
{
	struct nft_table *table = (void *)TAILQ_FIRST(&state.catalog.tables);
	struct nft_item *rule =
		catalog_find(&state.catalog, (struct nft_key){table, ITEM_RULE, .handle = 2});
	struct nft_attributes attributes;

	rule_message(NFT_MSG_NEWRULE, "forward", 2);
	counter_expression(packets);
	attributes = nft_message_attributes(finish());
	counts_read(&state.catalog, rule, &attributes);
	return counts_of(&state.catalog, rule->slot).packets;
}

Test(generations, fwds_share_of_a_counter_starts_anew_when_linuxs_falls)
{
	counter_t *packets;

	create_forward_chain();
	packets = &rule_counters_of(&state.catalog.counters, 0)[entry_of(2)->slot].matched.packets;
	*packets = 100;
	cr_assert_eq(count_after_linux_says(5), 105);
	cr_assert_eq(count_after_linux_says(1), 1);
	*packets = 110;
	cr_assert_eq(count_after_linux_says(2), 12);
}

Test(generations, the_busiest_rules_are_those_with_the_highest_rate)
{
	struct rule_counter *counters = rule_counters_of(&state.catalog.counters, 0);
	struct firewall_status status;

	create_forward_chain();
	for (unsigned handle = 3; handle < 50; handle++)
		create_drop("forward", handle);
	settle();
	for (unsigned handle = 3; handle < 50; handle++)
		counters[entry_of(handle)->slot].matched.packets = 10 * handle;
	counts_rank(&state.catalog, state.report, 1, &status);
	counters[entry_of(3)->slot].matched.packets += 4;
	counts_rank(&state.catalog, state.report, 2, &status);
	cr_assert_eq(status.busiest.count, RANKED_RULES_MAX);
	cr_assert_eq(status.busiest.rules[0].slot, entry_of(3)->slot);
	cr_assert_eq(status.busiest.rules[0].rate, 2);
	cr_assert_eq(status.busiest.rules[1].slot, entry_of(49)->slot);
	cr_assert_eq(status.punting.count, 0);
}

Test(generations, new_findings_keep_the_gap_until_they_are_acknowledged)
{
	struct draft_source source = kept_source();

	create_table();
	chain_message(NFT_MSG_NEWCHAIN, "nat", 1);
	put_hook(NF_INET_LOCAL_OUT, "nat", NULL);
	create();
	commit();
	cr_assert_eq(nft_state_install(&state, &source), 0);
	nft_state_publish(&state);
	cr_assert(state.findings.may_translate[IPV4]);
	assert_gaps(GAP_ALL, GAP_ALL);
	nft_state_acknowledge(&state, state.findings_serial);
	nft_state_publish(&state);
	assert_gaps(GAP_NONE, GAP_NONE);
}

Test(generations, a_hook_that_fwd_does_not_know_leaves_all_to_linux)
{
	struct draft_source source = kept_source();

	create_forward_chain();
	create_chain("novel", 3, 17);
	commit();
	cr_assert_eq(nft_state_install(&state, &source), -EPROTO);
	nft_state_publish(&state);
	assert_gaps(GAP_ALL, GAP_ALL);
	cr_assert_eq(state.report->count, 0);
}

Test(generations, a_dump_with_too_many_rules_or_a_skipped_one_is_refused)
{
	struct nft_dump dump = {0};

	for (unsigned handle = 1; handle <= RULES_MAX + 1; handle++) {
		cr_assert_eq(dump.result, 0);
		rule_message(NFT_MSG_NEWRULE, "c", handle);
		nft_dump_add(finish(), &dump);
	}
	cr_assert_eq(dump.result, -E2BIG);
	free(dump.words.items);

	dump = (struct nft_dump){.last_rule = 1};
	rule_message(NFT_MSG_NEWRULE, "c", 3);
	close_nest();
	put_u64(NFTA_RULE_POSITION, 2);
	nft_dump_add(finish(), &dump);
	cr_assert_eq(dump.result, -EAGAIN);
}

static void draft_chains(struct chain *first, struct chain *second)
{
	struct draft_source source = kept_source();
	struct draft draft = {0};

	cr_assert_eq(draft_read(&draft, &state.catalog, &source), 0);
	*first = draft.ruleset.chains.items[0];
	*second = draft.ruleset.chains.items[1];
	draft_free(&draft);
}

Test(generations, a_table_that_wakes_is_hooked_in_last)
{
	struct chain older, newer;

	create_forward_chain();
	table_family = NFPROTO_IPV4;
	create_table();
	create_chain("forward", 1, NF_INET_FORWARD);
	draft_chains(&older, &newer);
	cr_assert_lt(older.hooked, newer.hooked);

	table_family = NFPROTO_INET;
	table_message(NFT_MSG_NEWTABLE, NFPROTO_INET, NFT_TABLE_F_DORMANT);
	announce();
	table_message(NFT_MSG_NEWTABLE, NFPROTO_INET, 0);
	announce();
	draft_chains(&older, &newer);
	cr_assert_gt(older.hooked, newer.hooked);
	cr_assert_not(older.is_hooked_guessed);
}

Test(generations, a_dormant_table_has_no_base_chains_and_a_dump_only_guesses_the_order)
{
	struct chain dormant, awake;

	for (int i = 0; i < 2; i++) {
		table_family = i == 0 ? NFPROTO_IPV4 : NFPROTO_INET;
		table_message(NFT_MSG_NEWTABLE, 1 + i, i == 0 ? NFT_TABLE_F_DORMANT : 0);
		keep();
		chain_message(NFT_MSG_NEWCHAIN, "forward", 1);
		put_hook(NF_INET_FORWARD, "filter", NULL);
		keep();
	}
	draft_chains(&dormant, &awake);
	cr_assert_eq(dormant.hook, CHAIN_REGULAR);
	cr_assert_eq(awake.hook, CHAIN_FORWARD);
	cr_assert(awake.is_hooked_guessed);
}

Test(generations, devices_are_named_whole_or_by_a_prefix)
{
	static const struct {
		unsigned type, size;
		size_t matches;
	} cases[] = {
		{NFTA_DEVICE_NAME, 4, 1}, {NFTA_DEVICE_NAME, 3, 2}, {NFTA_DEVICE_NAME + 1, 4, 2}};
	struct draft_source source = kept_source();
	struct draft draft = {0};

	table_family = NFPROTO_NETDEV;
	create_table();
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		chain_message(NFT_MSG_NEWCHAIN, (char[]){'a' + i, '\0'}, 1 + i);
		mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, "filter");
		open_nest(NFTA_CHAIN_HOOK);
		put_u32(NFTA_HOOK_HOOKNUM, NF_NETDEV_EGRESS);
		open_nest(NFTA_HOOK_DEVS);
		mnl_attr_put(message, cases[i].type, cases[i].size, "em1");
		create();
	}
	cr_assert_eq(draft_read(&draft, &state.catalog, &source), 0);
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		const struct chain *chain = &draft.ruleset.chains.items[i];

		cr_assert_eq(chain->hook, CHAIN_EGRESS);
		cr_assert_eq(chain->ifindexes.count, cases[i].matches);
		cr_assert_eq(chain->ifindexes.items[0], 3);
	}
	draft_free(&draft);
}
