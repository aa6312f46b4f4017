/* The flow stage in each variant, held to packets that are built afresh from their tuples. */
#include <linux/netfilter/nf_conntrack_common.h>

#include <criterion/criterion.h>
#include <rte_tcp.h>

#include "flows/tuples.h"
#include "fwd/forward/filter_pass.h"
#include "fwd/table/flow_table.h"
#include "policy/firewall_rig.h"
#include "support/random.h"

enum {
	ACK = RTE_TCP_ACK_FLAG,
	RST = RTE_TCP_RST_FLAG,
	OUT = 1,      /* the port of the client and of the server */
	UPLINK = 11,  /* its ifindex */
	PAYLOAD = 12, /* bytes */
};

struct segment_spec {
	uint8_t flags, ttl;
	uint32_t sequence, ack, payload;
	bool has_zero_window;
};

static size_t forward_chain;

static void open_gateway(void)
{
	const struct expression masquerade = {EXPRESSION_UNSUPPORTED,
	                                      .unsupported = {"masq", true}};
	size_t nat;

	rig_open();
	forward_chain = rig_chain(CHAIN_FORWARD, 0);
	nat = rig_chain(CHAIN_POSTROUTING, 100);
	rig_chain_at(nat)->is_nat = true;
	rig_add_rule(nat, &masquerade, 1);
	rig_commit();
	for (int family = 0; family < IP_FAMILIES; family++)
		rig.lab.fib->flows[family] =
			flow_table_create(family, 10000, &rig.lab.fib->reclaim);
}

static void close_gateway(void)
{
	reclaim_wait(&rig.lab.fib->reclaim);
	for (int family = 0; family < IP_FAMILIES; family++)
		flow_table_destroy(rig.lab.fib->flows[family]);
	rig_close();
}

TestSuite(flow_stage, .init = open_gateway, .fini = close_gateway);

/* Returns the original direction. */
static struct flow *offload(const struct tuple_pair *pair)
{
	struct flow_table *table = rig.lab.fib->flows[pair->of[0].source.family];
	const uint32_t entry = flow_table_add(table, pair->of);

	table->entries[entry].flags = ENTRY_ANNOUNCED | ENTRY_LIBERAL;
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		flow_of_entry(table, entry, direction)->status =
			IPS_CONFIRMED | IPS_SEEN_REPLY | IPS_SRC_NAT;
		flow_of_entry(table, entry, direction)->gate = 0;
	}
	return flow_of_entry(table, entry, FLOW_ORIGINAL);
}

static uint8_t *checksum_of(uint8_t *transport, uint8_t protocol)
{
	return transport + (protocol == IPPROTO_TCP ? 16 : protocol == IPPROTO_UDP ? 6 : 2);
}

static void write_transport(uint8_t *transport, unsigned size, const struct flow_tuple *tuple,
                            struct segment_spec spec)
{
	uint32_t sum = 0;

	memset(transport, 0, size);
	write_be16(transport, tuple->source_port);
	write_be16(transport + (flow_tuple_is_echo(tuple) ? 4 : 2), tuple->destination_port);
	if (tuple->protocol == IPPROTO_UDP)
		write_be16(transport + 4, size);
	if (tuple->protocol == IPPROTO_TCP) {
		*(loose_uint32_t *)(transport + 4) = htonl(spec.sequence);
		*(loose_uint32_t *)(transport + 8) = htonl(spec.ack);
		write_be16(transport + 12, 5 << 12 | (spec.flags ?: ACK));
		write_be16(transport + 14, spec.has_zero_window ? 0 : 512);
	}
	write_be16(transport + size - 2, spec.payload);
	for (unsigned at = 0; at < size; at += 2)
		sum += read_be16(transport + at);
	for (unsigned at = 0; tuple->protocol != IPPROTO_ICMP && at < IP_ADDRESS_BYTES; at += 2)
		sum += read_be16(tuple->source.bytes + at) +
		       read_be16(tuple->destination.bytes + at);
	sum += tuple->protocol != IPPROTO_ICMP ? tuple->protocol + size : 0;
	sum = (UINT16_MAX - sum % UINT16_MAX) % UINT16_MAX;
	write_be16(checksum_of(transport, tuple->protocol),
	           sum == 0 && tuple->protocol == IPPROTO_UDP ? UINT16_MAX : sum);
}

static uint8_t *transport_of(const struct rte_mbuf *packet)
{
	return frame_of(packet) +
	       (frame_of(packet)[FRAME_IP] >> 4 == 4 ? IPV4_PAYLOAD : IPV6_PAYLOAD);
}

static struct rte_mbuf *packet_of(const struct flow_tuple *tuple, struct segment_spec spec)
{
	const unsigned size = sizeof(struct rte_tcp_hdr) + PAYLOAD;
	struct rte_mbuf *packet = lab_packet(
		&rig.lab, (struct packet_spec){
				  ip_address_text(&tuple->destination).text,
				  ip_address_text(&tuple->source).text, spec.ttl, tuple->protocol,
				  .ip_length = ip_fixed_header_size(tuple->source.family) + size});

	write_transport(transport_of(packet), size, tuple, spec);
	return packet;
}

static bool have_same_ip(const struct rte_mbuf *a, const struct rte_mbuf *b)
{
	return a->data_len == b->data_len &&
	       memcmp(frame_of(a) + FRAME_IP, frame_of(b) + FRAME_IP, a->data_len - FRAME_IP) == 0;
}

/* Frees the packet. Unless it was forwarded, it must have kept its bytes. */
static verdict_t send_packet(struct rte_mbuf *packet)
{
	struct rte_mbuf *before = lab_copy(&rig.lab, packet);
	const verdict_t verdict = forward_packet(&rig.lab.forwarder, &rig.lab.iface, packet);

	cr_assert(verdict_is_port(verdict) || verdict == VERDICT_HELD ||
	          have_same_ip(packet, before));
	rte_pktmbuf_free(before);
	rte_pktmbuf_free(packet);
	return verdict;
}

#define SEND(tuple, ...) send_packet(packet_of(&(tuple), (struct segment_spec){__VA_ARGS__}))
#define AS(reason) verdict_of_reason(reason)

static void check_burst(const struct forward_variant *variant, struct random *random,
                        unsigned connections)
{
	static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP};
	const enum ip_family family = random_below(random, IP_FAMILIES);
	const unsigned count = 1 + random_below(random, 100);
	struct burst burst = {.count = count};
	struct rte_mbuf *wanted[BURST_MAX];
	verdict_t verdicts[BURST_MAX];

	for (unsigned i = 0; i < count; i++) {
		const unsigned number = random_below(random, connections + 100),
			       direction = random_below(random, FLOW_DIRECTIONS);
		const struct tuple_pair pair = masqueraded(family, protocols[number % 3], number);
		const struct flow_tuple leaves = flow_tuple_inverse(&pair.of[!direction]);
		struct segment_spec spec = {.payload = random_next(random)};

		burst.packets[i] = packet_of(&pair.of[direction], spec);
		spec.ttl = 63;
		wanted[i] = number < connections ? packet_of(&leaves, spec)
		                                 : lab_copy(&rig.lab, burst.packets[i]);
		verdicts[i] = number < connections ? OUT
		              : direction == FLOW_REPLY && flow_tuple_is_echo(&leaves)
		                      ? AS(PUNT_LOCAL) | VERDICT_UNSERVED
		                      : AS(PUNT_NEW_FLOW);
	}
	variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
	for (unsigned i = 0; i < count; i++)
		cr_assert(burst.verdicts[i] == verdicts[i] &&
		                  have_same_ip(burst.packets[i], wanted[i]),
		          "%s: packet %u got %u", variant->name, i, burst.verdicts[i]);
	rte_pktmbuf_free_bulk(burst.packets, count);
	rte_pktmbuf_free_bulk(wanted, count);
}

Test(flow_stage, every_variant_translates_known_flows_to_the_byte_and_punts_others_untouched)
{
	static const char *const names[] = {"scalar", "baseline", "avx2"};
	static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP};
	const unsigned connections =
		2550; /* just before the index grows, so some buckets overflow */
	struct random random = random_seeded(1);

	for (unsigned number = 0; number < IP_FAMILIES * connections; number++) {
		const struct tuple_pair pair =
			masqueraded(number % 2, protocols[number / 2 % 3], number / 2);

		offload(&pair);
	}
	for (size_t round = 0; round < 600; round++) {
		const struct forward_variant *variant = forward_variant_find(names[round % 3]);

		if (variant != NULL)
			check_burst(variant, &random, connections);
	}
}

/* A wrong guess costs only time, so the test above would pass if every one were wrong. */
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

Test(flow_stage, a_udp_checksum_of_none_stays_and_one_that_comes_to_zero_is_all_ones)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_UDP, 1);
	const struct flow_tuple leaves = flow_tuple_inverse(&pair.of[FLOW_REPLY]);
	struct rte_mbuf *packet = packet_of(&leaves, (struct segment_spec){0});
	const struct segment_spec cancelling = {
		.payload = read_be16(checksum_of(transport_of(packet), IPPROTO_UDP))};

	offload(&pair);
	for (int has_checksum = 0; has_checksum < 2; has_checksum++) {
		uint8_t *checksum;

		rte_pktmbuf_free(packet);
		packet = packet_of(&pair.of[FLOW_ORIGINAL], cancelling);
		checksum = checksum_of(transport_of(packet), IPPROTO_UDP);
		write_be16(checksum, has_checksum * read_be16(checksum));
		cr_assert_eq(forward_packet(&rig.lab.forwarder, &rig.lab.iface, packet), OUT);
		cr_assert_eq(read_be16(checksum), has_checksum * UINT16_MAX);
	}
	rte_pktmbuf_free(packet);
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

Test(flow_stage, a_masqueraded_flow_leaves_only_by_its_uplink_also_among_equal_paths)
{
	const struct group_member members[] = {{lab_neighbor(2, 2, 1500), 1, 1000},
	                                       {lab_neighbor(OUT, 2, 1500), 2, 1}};
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_UDP, 1);
	const uint16_t group = nexthop_take(&rig.lab.fib->nexthops);
	struct rte_mbuf *corrupt;

	offload(&pair)->way = WAY_UNKNOWN;
	rig.lab.fib->flows[IPV4]->entries[1].uplink = UPLINK;
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
	lab_route(&rig.lab, "198.19.128.0/24", rig.lab.default_nexthop);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), AS(PUNT_FLOW_REROUTED));
	cr_assert_eq(rig.lab.fib->flows[IPV4]->entries[1].tried, UPLINK + 1);
	corrupt = packet_of(&pair.of[FLOW_ORIGINAL], (struct segment_spec){0});
	*checksum_of(transport_of(corrupt), IPPROTO_UDP) ^= 1;
	cr_assert_eq(send_packet(corrupt), AS(PUNT_FLOW), "it would prove nothing of the way");
	cr_assert_eq(SEND(pair.of[FLOW_REPLY], ACK), OUT);
	nexthop_set_group(&rig.lab.fib->nexthops, group, members, RTE_DIM(members));
	lab_route(&rig.lab, "198.19.128.0/24", group);
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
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

Test(flow_stage, rules_see_the_destination_after_nat_and_the_source_before_it)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_UDP, 0x1234);

	offload(&pair);
	RULE(forward_chain, LOAD(NETWORK, 12, 4), EQUALS(4, 198, 18, 0, 1), VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
	RULE(forward_chain, DPORT(0x1234), VERDICT(DROP));
	RULE(rig_chain(CHAIN_POSTROUTING, 200), LOAD(NETWORK, 12, 4), EQUALS(4, 198, 18, 0, 1),
	     VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(pair.of[FLOW_REPLY], ACK), AS(DROP_FIREWALL));
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), AS(DROP_FIREWALL));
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
