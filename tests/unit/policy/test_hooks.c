/* What surrounds the rules: who counts a packet, gaps, the order of chains, services and limits. */
#include <linux/netfilter/nf_conntrack_common.h>

#include <criterion/criterion.h>

#include "fwd/base/clock.h"
#include "fwd/policy/inspection.h"
#include "policy/firewall_rig.h"

TestSuite(hooks, .init = rig_open, .fini = rig_close);

#define TRANSIT "198.19.0.1"
#define ROUTER "198.18.0.1"
#define SEND(...) send_burst((struct packet_spec){__VA_ARGS__})
#define REJECT \
	{ \
		EXPRESSION_UNSUPPORTED, .unsupported = { "reject" } \
	}

enum {
	BURST = 10,
	DROPPED = LOGICAL_PORTS + DROP_FIREWALL,
	PUNTED = LOGICAL_PORTS + PUNT_FIREWALL,
	SERVED = LOGICAL_PORTS + PUNT_LOCAL,
	UNSERVED = SERVED | VERDICT_UNSERVED,
};

static enum service_claim service_says;

static enum service_claim claim(void *context __rte_unused, unsigned worker __rte_unused,
                                const struct iface *in __rte_unused,
                                const struct ip_packet *packet __rte_unused)
{
	return service_says;
}

/* Returns the verdict that all get. What is not forwarded must keep its bytes. */
static verdict_t send_burst(struct packet_spec spec)
{
	struct rte_mbuf *model = lab_packet(&rig.lab, spec);
	struct burst burst = {.count = BURST};

	for (unsigned i = 0; i < BURST; i++)
		burst.packets[i] = lab_copy(&rig.lab, model);
	forward_variant_find(NULL)->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
	for (unsigned i = 0; i < BURST; i++) {
		cr_assert_eq(burst.verdicts[i], burst.verdicts[0]);
		cr_assert(verdict_is_port(burst.verdicts[i]) ||
		          memcmp(frame_of(burst.packets[i]), frame_of(model), model->data_len) ==
		                  0);
	}
	rte_pktmbuf_free_bulk(burst.packets, BURST);
	rte_pktmbuf_free(model);
	return burst.verdicts[0];
}

Test(hooks, a_rule_that_fwd_lacks_punts_only_what_reaches_it_and_linux_counts_those)
{
	uint32_t counter = RULE(rig_chain(CHAIN_PREROUTING, 0), COUNTER);
	uint32_t reject = RULE(rig_chain(CHAIN_FORWARD, 0), DPORT(25), REJECT);

	rig_commit();
	cr_assert_str_eq(rig.slow_rule, "4: it uses reject");
	cr_assert_eq(SEND(TRANSIT, .destination_port = 25), PUNTED);
	cr_assert_eq(SEND(TRANSIT, .ttl = 1), verdict_of_reason(PUNT_TTL_EXPIRED));
	cr_assert_eq(rig_totals(counter).packets, 0);
	cr_assert_eq(rig_totals(reject).punted, BURST);
	cr_assert_eq(SEND(TRANSIT, .destination_port = 26), 1);
	cr_assert_eq(SEND("198.19.1.1"), verdict_of_reason(DROP_BLACKHOLE));
	cr_assert_eq(rig_totals(counter).packets, 2 * BURST);
}

Test(hooks, what_would_be_punted_anyway_is_dropped_if_linux_would_filter_it_first)
{
	RULE(rig_chain(CHAIN_PREROUTING, 0), DPORT(1), VERDICT(DROP));
	RULE(rig_chain(CHAIN_FORWARD, 0), DPORT(2), VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(TRANSIT, .ttl = 1, .destination_port = 1), DROPPED);
	cr_assert_eq(SEND(ROUTER, .destination_port = 1), DROPPED);
	cr_assert_eq(SEND("198.19.4.1", .destination_port = 2), DROPPED);
	cr_assert_eq(SEND("198.19.4.1", .destination_port = 3), verdict_of_reason(PUNT_UNRESOLVED));
	cr_assert_eq(SEND(TRANSIT, .ttl = 1, .destination_port = 2),
	             verdict_of_reason(PUNT_TTL_EXPIRED));
	cr_assert_eq(SEND("2001:db8:100::1", .ip_length = 1600, .destination_port = 2),
	             verdict_of_reason(PUNT_TOO_BIG));
}

Test(hooks, dhcp_and_options_reach_linux_though_the_ruleset_drops_them)
{
	rig_chain_at(rig_chain(CHAIN_PREROUTING, 0))->drops_by_policy = true;
	rig_commit();
	cr_assert_eq(SEND(TRANSIT, .source_port = 67, .destination_port = 68, .ip_length = 300),
	             verdict_of_reason(PUNT_DHCP));
	cr_assert_eq(SEND(TRANSIT, .options = true), verdict_of_reason(PUNT_IP_OPTIONS));
	cr_assert_eq(SEND("2001:db8:100::1", .options = true), verdict_of_reason(PUNT_IP_OPTIONS));
	cr_assert_eq(SEND(TRANSIT), DROPPED);
}

Test(hooks, a_gap_punts_what_it_concerns_and_nothing_is_judged_by_the_old_program)
{
	rig.lab.forwarder.claim = claim;
	service_says = CLAIM_NEW;
	RULE(rig_chain(CHAIN_PREROUTING, 0), DPORT(1), VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(ROUTER), SERVED);
	rig.firewall->gaps[IPV4] = GAP_LOCAL;
	service_says = CLAIM_STRAY;
	cr_assert_eq(SEND(ROUTER), UNSERVED);
	cr_assert_eq(SEND(TRANSIT), 1);
	rig.firewall->gaps[IPV4] = GAP_ALL;
	cr_assert_eq(SEND(TRANSIT), PUNTED);
	cr_assert_eq(SEND(TRANSIT, .destination_port = 1), PUNTED);
	cr_assert_eq(SEND("198.19.1.1"), PUNTED);
	cr_assert_eq(SEND("2001:db8:100::1"), 1);
}

Test(hooks, a_gap_drops_what_a_service_would_take_so_that_linux_resets_no_connection)
{
	rig.lab.forwarder.claim = claim;
	RULE(rig_chain(CHAIN_PREROUTING, 0), DPORT(1), VERDICT(DROP));
	rig_commit();
	for (int gap = GAP_LOCAL; gap <= GAP_ALL; gap++) {
		rig.firewall->gaps[IPV4] = gap;
		for (service_says = CLAIM_NONE; service_says <= CLAIM_RELATED; service_says++)
			cr_assert_eq(SEND(ROUTER),
			             service_says >= CLAIM_NEW
			                     ? verdict_of_reason(DROP_RULESET_CHANGING)
			                     : UNSERVED);
	}
}

Test(hooks,
     of_two_chains_with_one_priority_the_later_runs_first_unless_that_is_a_guess_that_matters)
{
	size_t first = rig_chain(CHAIN_FORWARD, 0), second = rig_chain(CHAIN_FORWARD, 0);

	RULE(first, {EXPRESSION_META, .key = NFT_META_MARK}, EQUALS(4, 7), VERDICT(DROP));
	RULE(second, {EXPRESSION_IMMEDIATE, .length = 4, .data = {7}},
	     {EXPRESSION_META_SET, .key = NFT_META_MARK});
	rig_commit();
	cr_assert_eq(SEND(TRANSIT), DROPPED);
	rig_chain_at(first)->hooked = rig_chain_at(second)->hooked + 1;
	rig_commit();
	cr_assert_eq(SEND(TRANSIT), 1);
	rig_chain_at(first)->is_hooked_guessed = rig_chain_at(second)->is_hooked_guessed = true;
	rig_commit();
	cr_assert_eq(SEND(TRANSIT), PUNTED);
}

Test(hooks, a_service_gets_only_what_input_accepts_in_the_state_that_it_claims)
{
	size_t input = rig_chain(CHAIN_INPUT, 0);
	uint32_t established = RULE(input, CT_STATE(IP_CT_ESTABLISHED), COUNTER, VERDICT(ACCEPT));
	uint32_t reject = RULE(input, DPORT(25), REJECT);

	RULE(input, DPORT(80), VERDICT(ACCEPT));
	rig_chain_at(input)->drops_by_policy = true;
	rig.lab.forwarder.claim = claim;
	rig_commit();
	service_says = CLAIM_NEW;
	cr_assert_eq(SEND(ROUTER, .destination_port = 80), SERVED);
	cr_assert_eq(SEND(ROUTER, .destination_port = 81), DROPPED);
	cr_assert_eq(SEND(ROUTER, .destination_port = 25), UNSERVED);
	cr_assert_eq(rig_totals(reject).unserved, BURST);
	service_says = CLAIM_ESTABLISHED;
	cr_assert_eq(SEND(ROUTER, .destination_port = 81), SERVED);
	for (service_says = CLAIM_NONE; service_says <= CLAIM_STRAY; service_says++)
		cr_assert_eq(SEND(ROUTER, .destination_port = 80), UNSERVED);
	cr_assert_eq(rig_totals(established).packets, BURST);
	cr_assert_eq(SEND(TRANSIT, .fragment = 1), 1,
	             "conntrack on input alone leaves transit alone");
}

Test(hooks, a_services_replies_pass_output_as_established)
{
	const struct adjacency adjacency = lab_neighbor(1, 2, RTE_ETHER_MTU);
	const struct adjacency *adjacencies[] = {&adjacency, &adjacency, &adjacency};
	size_t output = rig_chain(CHAIN_OUTPUT, 0);
	struct rte_mbuf *packets[3];
	verdict_t verdicts[3];
	uint32_t counter;

	RULE(output, DPORT(1), REJECT);
	counter = RULE(output, CT_STATE(IP_CT_ESTABLISHED), COUNTER, VERDICT(ACCEPT));
	rig_chain_at(output)->drops_by_policy = true;
	RULE(rig_chain(CHAIN_POSTROUTING, 0), DPORT(2), VERDICT(DROP));
	rig_commit();
	for (unsigned i = 0; i < 3; i++)
		packets[i] = lab_packet(
			&rig.lab, (struct packet_spec){TRANSIT, ROUTER, .destination_port = i});
	cr_assert_eq(forward_variant_find(NULL)->filter_replies(
			     &rig.lab.forwarder,
			     (struct replies){packets, verdicts, 3, adjacencies}, 7, IPV4),
	             1);
	cr_assert_eq(verdicts[1], verdict_of_reason(PUNT_REPLY_SLOW_ROUTE));
	cr_assert_eq(verdicts[2], DROPPED);
	cr_assert_eq(rig_totals(counter).packets, 2);
	rte_pktmbuf_free_bulk(packets, 3);
}

Test(hooks, a_later_fragment_that_an_older_kernel_might_match_by_its_data_is_punted)
{
	RULE(rig_chain(CHAIN_FORWARD, 0), DPORT(53), VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(TRANSIT, .fragment = 1, .destination_port = 53), 1);
	rig.ruleset.may_read_later_fragments = true;
	rig_commit();
	cr_assert_eq(SEND(TRANSIT, .fragment = 1, .destination_port = 53), PUNTED);
	cr_assert_eq(SEND(TRANSIT, .fragment = 1, .destination_port = 54), 1);
	cr_assert_eq(SEND(TRANSIT, .destination_port = 53), DROPPED);
}

Test(hooks, packets_that_pass_more_counters_than_can_be_noted_are_punted_uncounted)
{
	size_t chain = rig_chain(CHAIN_FORWARD, 0);
	uint32_t first = RULE(chain, COUNTER);

	for (unsigned count = 0; count < TALLIES_MAX; count++)
		RULE(chain, COUNTER);
	rig_commit();
	cr_assert_eq(SEND(TRANSIT), PUNTED);
	cr_assert_eq(rig_totals(first).packets, 0);
}

Test(hooks, a_test_of_an_interface_follows_its_name_and_the_set)
{
	const uint32_t names = rig_set((struct set_shape){IFACE_NAME_BYTES / 4}, false);

	RULE(rig_chain(CHAIN_FORWARD, 0), {EXPRESSION_META, .key = NFT_META_IIFNAME},
	     {EXPRESSION_LOOKUP, .lookup = {names}}, VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(TRANSIT), 1);
	rig_element(names, (struct set_element){{'e' << 24 | 'm' << 16 | '0' << 8}});
	rig.firewall->sets[names] = set_commit(rig.sets[names].set, clock_now());
	rig.firewall->serial++;
	cr_assert_eq(SEND(TRANSIT), DROPPED);
	rig.lab.iface.name[2] = '7';
	cr_assert_eq(SEND(TRANSIT), 1);
}

Test(hooks, a_trial_names_the_rule_and_counts_nothing)
{
	size_t chain = rig_chain(CHAIN_FORWARD, 0);
	uint32_t accept = RULE(chain, DPORT(1), COUNTER, VERDICT(ACCEPT));
	struct firewall_trace trace;
	struct forwarder trial = rig.lab.forwarder;

	rig_chain_at(chain)->drops_by_policy = true;
	RULE(rig_chain(CHAIN_POSTROUTING, 0), DPORT(9), VERDICT(DROP));
	rig_commit();
	trial.is_trial = true;
	trial.trace = &trace;
	for (uint16_t port = 1; port <= 2; port++) {
		struct rte_mbuf *packet = lab_packet(
			&rig.lab, (struct packet_spec){TRANSIT, .destination_port = port});

		forward_packet(&trial, &rig.lab.iface, packet);
		cr_assert_eq(trace.slot, port == 1 ? accept : rig_chain_at(chain)->slot);
		cr_assert_eq(trace.action, port == 1 ? ACTION_ACCEPT : ACTION_DROP);
		rte_pktmbuf_free(packet);
	}
	cr_assert_eq(rig_totals(accept).packets, 0);
}

Test(hooks, a_limit_passes_its_burst_and_then_its_rate)
{
	const uint32_t lengths[] = {600, 600, 300, 300};
	const uint64_t now = 1000 * NANOSECONDS_PER_SECOND;
	struct limit limit;

	cr_assert(limit_init(&limit, (struct limit_settings){10, 1, .burst = 3}));
	cr_assert_eq(limit_try(&limit, 0xf, lengths, now), 0x7);
	cr_assert_eq(limit_match(&limit, 0xf, lengths, now), 0x7);
	cr_assert_eq(limit_match(&limit, 0xf, lengths, now + NANOSECONDS_PER_SECOND / 10 - 1), 0);
	cr_assert_eq(limit_match(&limit, 0xe, lengths, now + NANOSECONDS_PER_SECOND / 10), 0x2);
	cr_assert(limit_init(&limit, (struct limit_settings){1000, 1, .counts_bytes = true,
	                                                     .is_inverted = true}));
	cr_assert_eq(limit_match(&limit, 0xf, lengths, now), 0xa);
	cr_assert_not(limit_init(&limit, (struct limit_settings){0, 1}));
}
