/* A worker may skip a chain for established packets only if nothing but their state matters. */
#include <criterion/criterion.h>

#include "flows/gateway.h"
#include "fwd/base/clock.h"
#include "fwd/forward/filter_pass.h"

#define ANY_BIT(which, low, high) \
	{EXPRESSION_CT, .key = (which)}, \
		{EXPRESSION_BITWISE, .length = 4, .bitwise = {.mask = {low, high}}}, \
	{ \
		EXPRESSION_RANGE, .length = 4, .is_inverted = true \
	}
#define ESTABLISHED_BIT NF_CT_STATE_BIT(IP_CT_ESTABLISHED)
#define IF_ESTABLISHED ANY_BIT(NFT_CT_STATE, ESTABLISHED_BIT, 0)

static struct tuple_pair plain, translated;

static void open_connections(void)
{
	open_gateway();
	plain = connection(IPV4, IPPROTO_UDP, 1, 0);
	translated = masqueraded(IPV4, IPPROTO_UDP, 2);
	offload(&plain);
	offload(&translated);
}

TestSuite(established, .init = open_connections, .fini = close_gateway);

static bool knows_answer(void)
{
	const struct inspection *inspection = &rig.lab.forwarder.pass->inspection;

	return inspection->chain_answers[IPV4][forward_chain].serial == rig.firewall->serial;
}

static struct expression jump_to(size_t chain)
{
	return (struct expression){EXPRESSION_VERDICT,
	                           .verdict = rule_verdict(ACTION_JUMP, rig_chain_at(chain)->slot)};
}

Test(established, counters_on_the_way_count_each_packet_and_those_behind_it_none)
{
	const size_t chain = rig_chain(CHAIN_REGULAR, 0);
	const uint32_t jump = RULE(forward_chain, COUNTER, jump_to(chain));
	const uint32_t invalid = RULE(chain, ANY_BIT(NFT_CT_STATE, NF_CT_STATE_INVALID_BIT, 0),
	                              COUNTER, VERDICT(DROP));
	const uint32_t accept =
		RULE(chain, ANY_BIT(CT_KEY_XT_STATE, ESTABLISHED_BIT, 0), COUNTER, VERDICT(ACCEPT));
	const uint32_t later = RULE(chain, DPORT(443), COUNTER, VERDICT(DROP));

	rig_commit();
	for (unsigned count = 1; count <= 4; count++) {
		cr_assert_eq(SEND(translated.of[count % 2], ACK), OUT);
		cr_assert(knows_answer());
		cr_assert(rig_totals(jump).packets == count && rig_totals(accept).packets == count);
		cr_assert_eq(rig_totals(accept).bytes, count * (40 + PAYLOAD));
	}
	cr_assert_eq(rig_totals(invalid).packets + rig_totals(later).packets, 0);
}

Test(established, other_packets_of_the_same_slice_meet_the_rules)
{
	static const char *const names[] = {"scalar", "baseline", "avx2"};
	const struct tuple_pair unreplied = masqueraded(IPV4, IPPROTO_UDP, 3);

	offload(&unreplied)->status &= ~IPS_SEEN_REPLY;
	RULE(forward_chain, IF_ESTABLISHED, VERDICT(ACCEPT));
	rig_chain_at(forward_chain)->drops_by_policy = true;
	rig_commit();
	for (size_t round = 0; round < 2 * RTE_DIM(names); round++) {
		const struct forward_variant *variant = forward_variant_find(names[round % 3]);
		struct burst burst = {.count = 20};

		if (variant == NULL)
			continue;
		for (unsigned i = 0; i < burst.count; i++)
			burst.packets[i] = packet_of(i % 3 == 0 ? unreplied.of : translated.of,
			                             (struct segment_spec){0});
		variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
		for (unsigned i = 0; i < burst.count; i++)
			cr_assert_eq(burst.verdicts[i], i % 3 == 0 ? AS(DROP_FIREWALL) : OUT);
		rte_pktmbuf_free_bulk(burst.packets, burst.count);
	}
	cr_assert(knows_answer());
}

Test(established, a_new_state_teaches_nothing_and_the_policy_still_applies)
{
	const struct tuple_pair unreplied = masqueraded(IPV4, IPPROTO_UDP, 3);

	offload(&unreplied)->status &= ~IPS_SEEN_REPLY;
	RULE(forward_chain, CT_STATE(IP_CT_NEW), VERDICT(ACCEPT));
	rig_chain_at(forward_chain)->drops_by_policy = true;
	rig_commit();
	for (int round = 0; round < 2; round++) {
		cr_assert_eq(SEND(unreplied.of[FLOW_ORIGINAL], ACK), OUT);
		cr_assert_eq(SEND(plain.of[FLOW_ORIGINAL], ACK), AS(DROP_FIREWALL));
		cr_assert(knows_answer());
	}
}

Test(established, a_change_to_a_verdict_map_applies_at_once)
{
	const uint32_t map = rig_set((struct set_shape){1, .value_words = 1}, true);

	RULE(forward_chain, {EXPRESSION_CT, .key = NFT_CT_STATE},
	     {EXPRESSION_LOOKUP, .lookup = {map, true}});
	rig_commit();
	cr_assert_eq(SEND(plain.of[FLOW_ORIGINAL], ACK), OUT);
	cr_assert(knows_answer());
	rig_element(map, (struct set_element){{ESTABLISHED_BIT << 24}, .value = {ACTION_DROP}});
	rig.firewall->sets[map] = set_commit(rig.sets[map].set, clock_now());
	rig.firewall->serial++;
	for (int round = 0; round < 2; round++)
		cr_assert_eq(SEND(plain.of[FLOW_ORIGINAL], ACK), AS(DROP_FIREWALL));
}

/* The chain lets the plain connection's original direction pass, and drops this. */
static void check_still_dropped(const struct flow_tuple *tuple)
{
	RULE(forward_chain, IF_ESTABLISHED, VERDICT(ACCEPT));
	rig_commit();
	cr_assert_eq(SEND(plain.of[FLOW_ORIGINAL], ACK), OUT);
	cr_assert_eq(SEND(*tuple, ACK), AS(DROP_FIREWALL));
}

Test(established, a_rule_that_reads_a_port_is_never_skipped_also_behind_a_jump)
{
	const size_t chain = rig_chain(CHAIN_REGULAR, 0);

	RULE(forward_chain, jump_to(chain));
	RULE(chain, DPORT(1), VERDICT(DROP));
	check_still_dropped(&plain.of[FLOW_REPLY]);
}

Test(established, nor_is_one_that_reads_the_direction)
{
	RULE(forward_chain, {EXPRESSION_CT, .key = NFT_CT_DIRECTION}, EQUALS(1, FLOW_REPLY),
	     VERDICT(DROP));
	check_still_dropped(&plain.of[FLOW_REPLY]);
}

Test(established, nor_one_that_reads_the_status)
{
	RULE(forward_chain, ANY_BIT(NFT_CT_STATUS, IPS_SRC_NAT, 0), VERDICT(DROP));
	check_still_dropped(&translated.of[FLOW_ORIGINAL]);
}

Test(established, nor_one_with_iptables_state_snat)
{
	RULE(forward_chain, ANY_BIT(CT_KEY_XT_STATE, IPS_SRC_NAT << XT_STATE_NAT_SHIFT, 0),
	     VERDICT(DROP));
	check_still_dropped(&translated.of[FLOW_ORIGINAL]);
}

Test(established, more_counters_than_an_answer_has_room_for_all_count)
{
	uint32_t last = 0;

	for (int count = 0; count <= ANSWER_COUNTERS_MAX; count++)
		last = RULE(forward_chain, COUNTER);
	rig_commit();
	for (int round = 0; round < 2; round++)
		cr_assert_eq(SEND(plain.of[FLOW_ORIGINAL], ACK), OUT);
	cr_assert_eq(rig_totals(last).packets, 2);
}
