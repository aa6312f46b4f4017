/* Which packets the flow stage carries, and what it notes of them. */
#include <criterion/criterion.h>

#include "flows/gateway.h"
#include "fwd/forward/filter_pass.h"

TestSuite(flow_stage, .init = open_gateway, .fini = close_gateway);

/* A wrong guess costs only time, so the other tests would pass if every one were wrong. */
static void check_guesses(const struct forward_variant *variant, enum ip_family family,
                          unsigned count)
{
	const struct flow_table *table = rig.lab.fib->flows[family];
	const struct flow_columns *columns = &rig.lab.forwarder.pass->flows;
	struct burst burst = {.count = count};

	for (unsigned i = 0; i < count; i++) {
		const struct tuple_pair pair = masqueraded(family, IPPROTO_UDP, i);

		burst.packets[i] = packet_of(&pair.of[i % 2], (struct segment_spec){0});
	}
	variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
	for (unsigned i = 0; i < count; i++) {
		const struct flow_bucket *home =
			&table->index->buckets[columns->probe.homes[i] / sizeof(*home)];
		unsigned found = 0;

		for (unsigned at = 0; at < FLOW_BUCKET_SLOTS; at++)
			found += home->slots[at] == (columns->probe.tags[i] | columns->numbers[i]);
		cr_assert(burst.verdicts[i] == OUT && found == 1, "%s: packet %u", variant->name,
		          i);
	}
	rte_pktmbuf_free_bulk(burst.packets, count);
}

Test(flow_stage, the_vectors_hash_as_the_table_does_whether_they_begin_early_or_late)
{
	static const char *const names[] = {"baseline", "avx2"};

	for (unsigned number = 0; number < IP_FAMILIES * COLUMN_LENGTH; number++) {
		const struct tuple_pair pair = masqueraded(number % 2, IPPROTO_UDP, number / 2);

		offload(&pair);
	}
	for (size_t at = 0; at < IP_FAMILIES * RTE_DIM(names); at++) {
		const struct forward_variant *variant =
			forward_variant_find(names[at / IP_FAMILIES]);

		for (unsigned count = 2; variant != NULL && count <= COLUMN_LENGTH; count++) {
			rig.lab.forwarder.pass->flows.masks.tracked = 0;
			check_guesses(variant, at % IP_FAMILIES, count);
			cr_assert(!rig.lab.forwarder.pass->expects_flows);
			check_guesses(variant, at % IP_FAMILIES, count);
			cr_assert(rig.lab.forwarder.pass->expects_flows);
		}
	}
}

Test(flow_stage, what_conntrack_would_call_invalid_is_punted)
{
	const struct tuple_pair tcp = masqueraded(IPV4, IPPROTO_TCP, 1),
				udp = masqueraded(IPV4, IPPROTO_UDP, 1);
	struct rte_mbuf *packet;

	offload(&tcp);
	offload(&udp);
	cr_assert_eq(SEND(tcp.of[0], RTE_TCP_SYN_FLAG | ACK), AS(PUNT_FIRST_REPLY));
	cr_assert_eq(SEND(tcp.of[0], RTE_TCP_FIN_FLAG), AS(PUNT_NEW_FLOW));
	packet = packet_of(&tcp.of[0], (struct segment_spec){0});
	transport_of(packet)[12] = 15 << 4;
	cr_assert_eq(send_packet(packet), AS(PUNT_NEW_FLOW));
	packet = packet_of(&udp.of[0], (struct segment_spec){0});
	transport_of(packet)[5]++;
	cr_assert_eq(send_packet(packet), AS(PUNT_NEW_FLOW));
	for (int is_wrong = 0; is_wrong < 2; is_wrong++) {
		packet = packet_of(&udp.of[0], (struct segment_spec){0});
		packet->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_BAD;
		transport_of(packet)[9] += is_wrong;
		cr_assert_eq(send_packet(packet), is_wrong ? AS(PUNT_NEW_FLOW) : OUT);
	}
}

Test(flow_stage, after_a_fin_both_directions_go_through_linux_in_the_class_of_known_flows)
{
	const struct tuple_pair pair = masqueraded(IPV6, IPPROTO_TCP, 1);
	const struct flow *flow = offload(&pair);

	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], RTE_TCP_FIN_FLAG | ACK), AS(PUNT_FLOW));
	cr_assert_eq(SEND(pair.of[FLOW_REPLY], ACK), AS(PUNT_FLOW));
	cr_assert(flow->packets == 2 && flow->bytes == 2 * (size_t)(60 + PAYLOAD));
}

Test(flow_stage, a_rst_ends_a_connection_only_with_the_right_sequence_number)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_TCP, 1);
	const uint32_t next = UINT32_MAX - 5;

	offload(&pair);
	cr_assert_eq(SEND(pair.of[FLOW_REPLY], ACK, .ack = next), OUT);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], RST, .sequence = next - 1), AS(DROP_BAD_RESET));
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], RST, .sequence = next + (1 << 30)),
	             AS(DROP_BAD_RESET));
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], RST, .sequence = next + 1), OUT);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK, .sequence = next), OUT);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], RST, .sequence = next + PAYLOAD),
	             AS(PUNT_FLOW_RESET));
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], RST, .sequence = next), AS(PUNT_FLOW_RESET));
}

static void check_uplink(enum ip_family family, const char *servers)
{
	const struct group_member members[] = {{lab_neighbor(2, 2, 1500), 1, 1000},
	                                       {lab_neighbor(OUT, 2, 1500), 2, 1}};
	const struct tuple_pair pair = masqueraded(family, IPPROTO_UDP, 1);
	const uint16_t group = nexthop_take(&rig.lab.fib->nexthops);
	struct flow_entry *entry = &rig.lab.fib->flows[family]->entries[1];
	struct flow *flow = offload(&pair);
	struct rte_mbuf *corrupt;

	entry->uplink = UPLINK;
	if (family == IPV4)
		flow->ipv4.uplink = UPLINK;
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
	lab_route(&rig.lab, servers, rig.lab.default_nexthop);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), AS(PUNT_FLOW_REROUTED));
	cr_assert_eq(entry->tried, UPLINK + 1);
	corrupt = packet_of(&pair.of[FLOW_ORIGINAL], (struct segment_spec){0});
	*checksum_of(transport_of(corrupt), IPPROTO_UDP) ^= 1;
	cr_assert_eq(send_packet(corrupt), AS(PUNT_FLOW), "it would prove nothing of the way");
	cr_assert_eq(SEND(pair.of[FLOW_REPLY], ACK), OUT);
	nexthop_set_group(&rig.lab.fib->nexthops, group, members, RTE_DIM(members));
	lab_route(&rig.lab, servers, group);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
}

Test(flow_stage, a_masqueraded_flow_leaves_only_by_its_uplink_also_among_equal_paths)
{
	check_uplink(IPV4, "198.19.128.0/24");
	check_uplink(IPV6, "2001:db8:180::/48");
}

Test(flow_stage, a_fresh_flow_is_held_until_its_ticket_has_passed)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_UDP, 1);
	struct flow *flow = offload(&pair);

	flow->gate = GATE_FRESH;
	rig.lab.forwarder.tickets = (struct hold_tickets){UINT8_MAX, 1};
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), VERDICT_HELD);
	rig.lab.forwarder.tickets = (struct hold_tickets){0, 2};
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), VERDICT_HELD);
	cr_assert_eq(SEND(pair.of[FLOW_REPLY], ACK), OUT);
	rig.lab.forwarder.tickets.waiting = 1;
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
	cr_assert_eq(flow->gate, 0);
}

Test(flow_stage, every_variant_notes_a_zero_window_and_forwards_its_segment)
{
	static const char *const names[] = {"scalar", "baseline", "avx2"};
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_TCP, 1);
	const struct flow *flow = offload(&pair);

	for (size_t at = 0; at < RTE_DIM(names); at++) {
		const struct forward_variant *variant = forward_variant_find(names[at]);
		struct burst burst = {.count = 16};

		if (variant == NULL)
			continue;
		for (unsigned i = 0; i < burst.count; i++)
			burst.packets[i] =
				packet_of(&pair.of[FLOW_ORIGINAL],
			                  (struct segment_spec){.has_zero_window = i == 15});
		variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
		cr_assert_eq(burst.verdicts[15], OUT);
		cr_assert_eq(rig.lab.fib->flows[IPV4]->entries[1].zero_window_at, flow->packets);
		rte_pktmbuf_free_bulk(burst.packets, burst.count);
	}
}

Test(flow_stage, tcp_stays_in_linux_until_its_other_end_is_seen_or_must_be_taking_another_way)
{
	const struct tuple_pair answered = masqueraded(IPV4, IPPROTO_TCP, 1),
				one_way = masqueraded(IPV4, IPPROTO_TCP, 2);

	offload(&answered)->gate = offload(&one_way)->gate = GATE_FRESH;
	cr_assert_eq(SEND(answered.of[FLOW_ORIGINAL], ACK), AS(PUNT_UNANSWERED));
	cr_assert_eq(SEND(answered.of[FLOW_REPLY], ACK), OUT);
	cr_assert_eq(SEND(answered.of[FLOW_ORIGINAL], ACK), OUT);
	for (int count = 0; count < UNANSWERED_PACKETS_MAX; count++)
		cr_assert_eq(SEND(one_way.of[FLOW_ORIGINAL], ACK), AS(PUNT_UNANSWERED));
	cr_assert_eq(SEND(one_way.of[FLOW_ORIGINAL], ACK), OUT);
}

Test(flow_stage, a_flow_that_is_about_to_open_keeps_the_class_of_its_earlier_packets)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_TCP, 1);
	const verdict_t earlier[] = {SEND(pair.of[FLOW_ORIGINAL], ACK),
	                             SEND(pair.of[FLOW_REPLY], ACK)};

	flow_table_add(rig.lab.fib->flows[IPV4], pair.of);
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++)
		cr_assert_eq(SEND(pair.of[direction], ACK), earlier[direction]);
}

Test(flow_stage, a_trial_tells_of_the_flow_and_leaves_no_mark_on_it)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_TCP, 1);
	const struct flow *flow = offload(&pair);
	struct firewall_trace trace;

	rig.lab.forwarder.is_trial = true;
	rig.lab.forwarder.trace = &trace;
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
	cr_assert(trace.is_tracked && trace.has_flow && trace.is_translated && !trace.is_reply);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], RTE_TCP_FIN_FLAG | ACK), AS(PUNT_FLOW));
	cr_assert(flow->packets == 0 && flow->used_at == 0 && flow->gate == 0);
}
