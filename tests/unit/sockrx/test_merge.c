/* Software LRO may change how often things are done, but never what comes of them. */
#include <criterion/criterion.h>

#include "rig.h"

enum {
	RUN = 5,
	SIZE = 50,
	ODD_ONE = 2,
	LONGEST_HEADERS = 72
};

struct change {
	bool ipv6, trusted;
	unsigned byte, bit;
};

struct result {
	int64_t unread;
	uint64_t counters[SOCKRX_COUNTERS];
};

static struct peer *connect_with_timestamps(struct tcp_rig *rig, bool ipv6)
{
	struct peer *peer = rig_peer(rig, ipv6);

	rig_shake(
		rig, peer,
		(struct test_packet){
			.mss = MSS, .sack_permitted = true, .timestamps = true, .timestamp = 1000});
	rig_accept(rig, peer);
	return peer;
}

/* Sends a run in which one packet has a byte changed, and sees what that does to the connection. */
static struct result run_with_change(struct tcp_rig *rig, struct change change, unsigned piece)
{
	struct peer *peer = connect_with_timestamps(rig, change.ipv6);
	struct rte_mbuf *mbufs[RUN];
	struct result result;

	for (int i = 0; i < RUN; i++) {
		mbufs[i] = packet_build(rig->pool, peer,
		                        &(struct test_packet){.at = i * SIZE,
		                                              .piece = piece,
		                                              .length = SIZE,
		                                              .timestamps = true,
		                                              .timestamp = 1000});
		mbufs[i]->ol_flags = change.trusted ? RTE_MBUF_F_RX_L4_CKSUM_GOOD : 0;
	}
	*rte_pktmbuf_mtod_offset(mbufs[ODD_ONE], uint8_t *, change.byte) ^= 1 << change.bit;
	rig_input(rig, mbufs, RUN);
	result.unread = sockrx_get(peer->socket, SOCKRX_UNREAD_BYTES);
	sockrx_socket_counters(peer->socket, result.counters, SOCKRX_COUNTERS);
	result.counters[SOCKRX_BYTES_COPIED] = 0;
	sockrx_close(peer->socket);
	rig_poll(rig);
	return result;
}

/* The rig would object to answers that go to a changed address or port. */
static bool is_address(bool ipv6, unsigned offset)
{
	return ipv6 ? offset >= 8 && offset < 44 : offset >= 12 && offset < 24;
}

/* Chains are never merged, which makes them the reference. */
Test(merge, a_change_to_any_header_bit_has_the_same_effect_as_without_merging)
{
	struct tcp_rig *rig = rig_start();

	for (unsigned i = 0; i < 2 * 2 * 8 * LONGEST_HEADERS; i++) {
		struct change change = {
			.ipv6 = i & 1, .trusted = i & 2, .bit = i / 4 % 8, .byte = i / 32};
		unsigned headers = change.ipv6 ? 72 : 52;

		if (change.byte >= headers ||
		    (change.trusted && is_address(change.ipv6, change.byte)))
			continue;
		struct result merged = run_with_change(rig, change, 0);
		struct result apart = run_with_change(rig, change, headers);

		cr_assert_arr_eq(&merged, &apart, sizeof(merged), "byte %u, bit %u", change.byte,
		                 change.bit);
	}
	rig_finish(rig);
}

Test(merge, another_flow_with_the_next_sequence_number_is_not_merged)
{
	struct tcp_rig *rig = rig_start();

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct peer *peer = connect_with_timestamps(rig, ipv6), *twin = rig_peer(rig, ipv6);

		twin->server_isn = peer->server_isn;
		struct rte_mbuf *mbufs[] = {
			packet_build(rig->pool, peer, &(struct test_packet){.length = SIZE}),
			packet_build(rig->pool, twin,
		                     &(struct test_packet){.at = SIZE, .length = SIZE})};

		mbufs[1]->ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
		rig_input(rig, mbufs, RTE_DIM(mbufs));
		rig_expect_bytes(peer, 0, SIZE);
	}
	rig_finish(rig);
}

Test(merge, padding_and_chains_within_a_run_leave_the_exact_bytes)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct test_packet run[] = {{.length = 1, .pad_to = 46},
	                            {.at = 1, .length = 2, .pad_to = 46, .flags = PSH},
	                            {.at = 3, .length = MSS},
	                            {.at = 3 + MSS, .length = MSS, .piece = 700},
	                            {.at = 3 + 2 * MSS, .length = 1, .pad_to = 46}};

	cr_assert_eq(rig_burst(rig, peer, run, RTE_DIM(run)).ack, 4 + 2 * MSS);
	rig_expect_bytes(peer, 0, 4 + 2 * MSS);
	rig_finish(rig);
}

Test(merge, a_run_stops_at_the_window_and_does_not_pass_for_one_large_segment)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.rcvbuf = 32768});
	struct peer *peer = rig_connect(rig);
	struct test_packet run[30];

	for (unsigned i = 0; i < RTE_DIM(run); i++)
		run[i] = (struct test_packet){.at = i * MSS, .length = MSS};
	cr_assert_eq(rig_burst(rig, peer, run, RTE_DIM(run)).ack, 32768);
	cr_assert_eq(sockrx_recv(peer->socket, (char[3 * MSS]){0}, 3 * MSS, 0), 3 * MSS);
	cr_assert_eq(rig_poll(rig).window, 3 * MSS);
	rig_expect_bytes(peer, 3 * MSS, 32768 - 3 * MSS);
	rig_finish(rig);
}
