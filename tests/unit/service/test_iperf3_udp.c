/* iperf3's datagrams, and the checksums of what services take, through a real worker. */
#include <criterion/criterion.h>

#include "fwd/worker/nic_checksum.h"
#include "udp_rig.h"

static void start(void)
{
	udp_rig_open(CHECKSUMS_AUTO);
}

TestSuite(udp, .init = start, .fini = udp_rig_close);

static struct iperf3_udp_stream *open_stream(enum ip_family family, struct iperf3_udp_plan plan)
{
	struct iperf3_udp_test *test = udp_rig_test(family, plan);

	cr_assert(udp_rig_hello(family, 1000) && iperf3_udp_has_all_streams(test));
	return &test->streams[0];
}

static struct rte_mbuf *arrive(enum ip_family family, uint64_t number)
{
	return udp_rig_arrive((struct test_datagram){
		.family = family, .port = 1000, .length = 100, .number = number});
}

Test(udp, loss_reordering_and_duplicates_are_told_apart)
{
	static const uint64_t numbers[] = {1, 2, 5, 3, 3, 5, 9, 8, 4000, 6, 1, 9000, 8999};

	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct iperf3_udp_stream *stream =
			open_stream(family, (struct iperf3_udp_plan){.inbound = 1, .length = 100});

		for (size_t i = 0; i < RTE_DIM(numbers); i++)
			arrive(family, numbers[i]);
		rig_run();
		cr_assert(stream->highest == 9000 && stream->received == 10 &&
		          stream->bytes == 1000);
		cr_assert(stream->reordered == 4 && stream->duplicates == 3);
	}
}

Test(udp, short_numbers_wrap_and_long_ones_do_not)
{
	for (int is_long = false; is_long <= true; is_long++) {
		enum ip_family family = is_long ? IPV6 : IPV4;
		const struct iperf3_udp_stream *stream = open_stream(
			family, (struct iperf3_udp_plan){
					.inbound = 1, .length = 16, .has_long_numbers = is_long});

		for (uint64_t i = 1; i <= 5; i++)
			udp_rig_arrive((struct test_datagram){family, 1000, 16, is_long, i << 30});
		udp_rig_arrive((struct test_datagram){family, 1000, 11, is_long, 1});
		rig_run();
		cr_assert(stream->highest == UINT64_C(5) << 30 && stream->reordered == 0);
	}
	cr_assert_eq(udp_rig.counters.malformed, 2);
}

Test(udp, jitter_is_that_of_the_transit_time_whatever_the_clients_clock)
{
	const struct iperf3_udp_stream *stream =
		open_stream(IPV4, (struct iperf3_udp_plan){.inbound = 1, .length = 100});

	for (uint64_t number = 1; number <= 400; number++) {
		uint64_t transit = (number <= 100 || number % 2 ? 100 : 140) * MICROSECOND;

		rig.now += NANOSECONDS_PER_MILLISECOND;
		udp_rig_arrive((struct test_datagram){
			.port = 1000,
			.length = 100,
			.number = number,
			.sent_at = 1800000000 * NANOSECONDS_PER_SECOND + rig.now - transit});
		rig_run();
		cr_assert(number > 100 || stream->jitter == 0);
	}
	cr_assert_float_eq(stream->jitter / 16.0, 40 * MICROSECOND, 1);
	cr_assert_eq(iperf3_udp_deadline(udp_rig.udp, 0), 0);
}

Test(udp, only_the_host_of_an_open_test_is_answered_and_only_for_its_streams)
{
	struct iperf3_udp_plan plan = {.outbound = 1, .length = 100};
	struct iperf3_udp_test *test;

	cr_assert_not(udp_rig_hello(IPV4, 1000));
	test = udp_rig_test(IPV4, plan);
	cr_assert_null(udp_rig_test(IPV4, plan));
	udp_rig_arrive((struct test_datagram){.port = 1000, .length = 4, .from = "198.19.0.10"});
	arrive(IPV4, 1);
	rig_run();
	cr_assert(rig_collect(PORT_OUT) == 0 && test->count == 0);
	cr_assert(udp_rig_hello(IPV4, 1000) && udp_rig_hello(IPV4, 1000));
	cr_assert_not(udp_rig_hello(IPV4, 1001));
	test->streams[0].limit = 10;
	iperf3_udp_close(udp_rig.udp, test);
	rig.now += NANOSECONDS_PER_SECOND;
	cr_assert_not(udp_rig_hello(IPV4, 1000));
	cr_assert_eq(rig_drain(CLASS_LOCAL), 5);
	cr_assert_eq(udp_rig.counters.datagrams_sent, 0);
	cr_assert_eq(iperf3_udp_deadline(udp_rig.udp, 0), UINT64_MAX);
}

Test(udp, a_closed_tests_place_waits_for_the_workers)
{
	struct iperf3_udp_plan plan = {.inbound = 1, .length = 100};
	struct iperf3_udp_test *first = udp_rig_test(IPV4, plan), *second;

	iperf3_udp_close(udp_rig.udp, first);
	second = udp_rig_test(IPV4, plan);
	cr_assert_neq(second, first);
	rte_rcu_qsbr_quiescent(rig.worker->rcu, 0);
	cr_assert_eq(udp_rig_test(IPV6, plan), first);
}

Test(udp, sixty_four_tests_of_the_most_streams_fit_and_no_more)
{
	struct iperf3_udp_plan plan = {
		.inbound = IPERF3_PARALLEL_MAX, .outbound = IPERF3_PARALLEL_MAX, .length = 100};

	for (uint8_t host = 1; host <= 65; host++) {
		plan.peer = ip_address_of(IPV4, (uint8_t[]){198, 18, 0, host});
		cr_assert_eq(iperf3_udp_open(udp_rig.udp, &plan) != NULL, host <= 64);
	}
}

static const char *refusal_of(const char *key, unsigned value)
{
	struct iperf3_request request;
	char text[64];

	return iperf3_parse_request(
		text, snprintf(text, sizeof(text), "{\"udp\": true, \"%s\": %u}", key, value),
		&request);
}

Test(udp, a_request_beyond_a_limit_is_refused_with_that_limit)
{
	cr_assert(!refusal_of("parallel", 128) && !refusal_of("time", 86400));
	cr_assert(!refusal_of("len", 16) && !refusal_of("len", 65507));
	cr_assert(strstr(refusal_of("parallel", 129), "to 128"));
	cr_assert(strstr(refusal_of("time", 86401), "to 86400"));
	cr_assert(strstr(refusal_of("len", 65508), "to 65507"));
	cr_assert(strstr(refusal_of("len", 11), "from 16"));
}

/* Checks that what has left goes on from `*number`. Returns how many datagrams that was. */
static unsigned collect(uint64_t *number, bool is_long)
{
	const struct fake_port *out = &rig.fakes[PORT_OUT];

	for (unsigned i = 0; i < out->sent_count; i++) {
		struct test_datagram datagram = udp_rig_read(out->sent[i], is_long);

		RTE_VERIFY(datagram.number == ++*number && datagram.sent_at == rig.now);
	}
	return rig_collect(PORT_OUT);
}

Test(udp, a_stream_sends_evenly_at_its_rate_up_to_its_limit)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct iperf3_udp_stream *stream = open_stream(
			family, (struct iperf3_udp_plan){.outbound = 1,
		                                         .length = 125,
		                                         .has_long_numbers = family == IPV6,
		                                         .bit_rate = 4e6});
		uint64_t number = 0;

		rig.now += NANOSECONDS_PER_SECOND;
		rig_run();
		stream->limit = 50;
		while (number < 50) {
			uint64_t due = iperf3_udp_deadline(udp_rig.udp, 0);

			cr_assert(number == 0 || due == rig.now + 250 * MICROSECOND);
			rig.now = due;
			rig_run();
			cr_assert_eq(collect(&number, family == IPV6), 1);
		}
		rig.now += NANOSECONDS_PER_SECOND;
		rig_run();
		cr_assert(rig_collect(PORT_OUT) == 0 && stream->bytes == 50 * 125);
	}
}

Test(udp, a_full_ring_costs_no_numbers)
{
	struct iperf3_udp_stream *stream =
		open_stream(IPV4, (struct iperf3_udp_plan){.outbound = 1, .length = 1472});
	uint64_t number = 0;

	stream->limit = 100;
	for (int turn = 0; turn < 10; turn++) {
		rig.now += NANOSECONDS_PER_MILLISECOND;
		rig.fakes[PORT_OUT].tx_room = 10;
		rig_run();
		cr_assert_eq(collect(&number, false), 10);
	}
	cr_assert_eq(stream->highest, 100);
}

Test(udp, many_streams_share_one_burst_a_round)
{
	struct iperf3_udp_test *test =
		udp_rig_test(IPV4, (struct iperf3_udp_plan){.outbound = 100, .length = 100});

	for (unsigned i = 0; i < 100; i++)
		cr_assert(udp_rig_hello(IPV4, 1000 + i));
	for (unsigned i = 0; i < 100; i++)
		test->streams[i].limit = UINT32_MAX;
	rig.now += NANOSECONDS_PER_MILLISECOND;
	for (unsigned round = 0; round < 200; round++) {
		worker_round(rig.worker, rig.now);
		cr_assert_eq(rig_collect(PORT_OUT), 32);
	}
	for (unsigned i = 0; i < 100; i++)
		cr_assert_eq(test->streams[i].highest, 64);
}

Test(udp, what_would_need_fragments_is_not_sent)
{
	struct iperf3_udp_test *test =
		udp_rig_test(IPV4, (struct iperf3_udp_plan){.outbound = 1, .length = 1473});

	cr_assert(udp_rig_hello(IPV4, 1000) && test->is_too_large);
	test->streams[0].limit = 1;
	rig.now += NANOSECONDS_PER_SECOND;
	rig_run();
	cr_assert_eq(udp_rig.counters.datagrams_sent, 0);
}

Test(udp, a_fragment_shows_that_the_way_in_is_too_narrow)
{
	struct iperf3_udp_test *test =
		udp_rig_test(IPV4, (struct iperf3_udp_plan){.inbound = 1, .length = 1472});
	uint8_t *frame;

	cr_assert(udp_rig_hello(IPV4, 1000) && !test->is_too_large);
	frame = frame_of(arrive(IPV4, 1));
	write_be16(frame + IPV4_FRAGMENT, RTE_IPV4_HDR_MF_FLAG);
	set_ipv4_checksum(frame);
	rig_run();
	cr_assert(test->is_too_large && udp_rig.counters.fragments == 1);
}

/* Whether a datagram with a wrong checksum, which its NIC calls good, is taken for good. */
static bool is_believed(enum ip_family family, uint32_t packet_type, bool has_zero_checksum)
{
	static uint64_t number;
	uint64_t before = udp_rig.counters.bad_checksums;
	struct rte_mbuf *packet = arrive(family, ++number);

	frame_of(packet)[packet->data_len - 1] ^= 1;
	if (has_zero_checksum)
		write_be16(frame_of(packet) + packet->data_len - 102, 0);
	packet->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	packet->packet_type = packet_type;
	rig_run();
	return udp_rig.counters.bad_checksums == before;
}

Test(udp, a_nic_is_believed_only_if_it_was_asked_and_has_recognised_the_packet)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		open_stream(family, (struct iperf3_udp_plan){.inbound = 1, .length = 100});
	cr_assert_not(is_believed(IPV4, RTE_PTYPE_L4_UDP, false));
	rig.ports[PORT_IN].negotiated.rx_offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM;
	cr_assert(is_believed(IPV4, RTE_PTYPE_L4_UDP, false) &&
	          is_believed(IPV6, RTE_PTYPE_L4_UDP, false));
	cr_assert_not(is_believed(IPV4, RTE_PTYPE_UNKNOWN, false));
	cr_assert_not(is_believed(IPV4, RTE_PTYPE_L4_TCP, false));
	cr_assert_not(is_believed(IPV4, RTE_PTYPE_L4_UDP | RTE_PTYPE_TUNNEL_VXLAN, false));
	cr_assert_not(is_believed(IPV6, RTE_PTYPE_L4_UDP, true));
	udp_rig.hook.checksums = CHECKSUMS_SOFTWARE;
	cr_assert_not(is_believed(IPV4, RTE_PTYPE_L4_UDP, false));
}

Test(udp, nor_is_it_believed_behind_options_or_extension_headers)
{
	static const char *const routers[] = {"198.18.0.1", "2001:db8::1"};

	for (unsigned i = 0; i < 4; i++) {
		struct rte_mbuf *packet =
			lab_packet(&rig.lab, (struct packet_spec){.to = routers[i / 2],
		                                                  .protocol = IPPROTO_TCP,
		                                                  .options = i % 2});

		rte_pktmbuf_adj(packet, FRAME_IP);
		packet->ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
		packet->packet_type = RTE_PTYPE_L4_TCP;
		cr_assert_eq(nic_vouches_for_checksum(packet, RTE_ETH_RX_OFFLOAD_CHECKSUM),
		             i % 2 == 0);
		rte_pktmbuf_free(packet);
	}
}
