/* How much the sender puts on the path, and when. */
#include <criterion/criterion.h>

#include "rig.h"

static struct peer *connect_with_mss(struct tcp_rig *rig, uint16_t mss)
{
	struct peer *peer = rig_peer(rig, false);

	rig_shake(rig, peer,
	          (struct test_packet){
			  .mss = mss, .sack_permitted = true, .scale = true, .shift = 8});
	rig_accept(rig, peer);
	return peer;
}

static int64_t cwnd_of(const struct peer *peer)
{
	return sockrx_get(peer->socket, SOCKRX_CWND_BYTES);
}

Test(tail_probe, carries_new_data_and_costs_no_window)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = connect_with_mss(rig, 1000);

	cr_assert_eq(rig_write(rig, peer, 0, 12000).at, 9000);
	rig_forget(rig);
	cr_assert_eq(rig_wait(rig, 100 * MS).at, 10000);
	cr_assert(rig->sent_count == 1 && rig->last.length == 1000);
	say(rig, peer, .ack = 11000);
	say(rig, peer, .ack = 12000);
	cr_assert_eq(rig_counter(rig, SOCKRX_RETRANSMISSIONS), 0);
	cr_assert_geq(cwnd_of(peer), 20000);
	rig_finish(rig);
}

Test(tail_probe, repeats_the_last_segment_if_the_peers_window_is_full)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = connect_with_mss(rig, 1024);

	say(rig, peer, .window = 4 * 1024 >> 8);
	rig_write(rig, peer, 0, 12000);
	rig_forget(rig);
	cr_assert_eq(rig_wait(rig, 100 * MS).at, 3 * 1024);
	rig_finish(rig);
}

Test(fin, does_not_wait_for_the_congestion_window)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	rig_write(rig, peer, 0, 10 * MSS);
	sockrx_shutdown(peer->socket, SHUT_WR);
	cr_assert(rig_poll(rig).flags & FIN && rig->last.at == 10 * MSS);
	rig_finish(rig);
}

/* Has 40 segments in flight, from the one that it returns, with more waiting. */
static int64_t fly_forty(struct tcp_rig *rig, struct peer *peer)
{
	rig_write(rig, peer, 0, 150 * MSS);
	say(rig, peer, .ack = 10 * MSS);
	say(rig, peer, .ack = 30 * MSS);
	cr_assert_eq(cwnd_of(peer), 40 * MSS);
	return 30 * MSS;
}

Test(prr, one_loss_slows_the_sender_evenly_over_the_round_trip)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	int64_t lost = fly_forty(rig, peer);
	unsigned silence = 0, total = 0;

	for (int arrived = 1; arrived < 40; arrived++) {
		rig_forget(rig);
		say(rig, peer, .ack = lost, .sack_count = 1,
		    .sack = {{lost + MSS, lost + (1 + arrived) * MSS}});
		silence = rig->sent_count ? 0 : silence + 1;
		total += rig->sent_count;
		cr_assert(rig->sent_count <= 1 && silence <= 2, "at ACK %d", arrived);
	}
	cr_assert(total >= 27 && total <= 29, "%u", total);
	cr_assert_eq(cwnd_of(peer), 28 * MSS);
	rig_finish(rig);
}

Test(prr, after_a_heavy_loss_only_what_has_arrived_is_replaced)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	int64_t lost = fly_forty(rig, peer);

	rig_forget(rig);
	say(rig, peer, .ack = lost, .sack_count = 1, .sack = {{lost + 30 * MSS, lost + 33 * MSS}});
	cr_assert_eq(rig->sent_count, 3);
	say(rig, peer, .ack = lost, .sack_count = 1, .sack = {{lost + 30 * MSS, lost + 34 * MSS}});
	cr_assert_eq(rig->sent_count, 4);
	/* A repair that arrives earns one more. */
	say(rig, peer, .ack = lost + MSS, .sack_count = 1,
	    .sack = {{lost + 30 * MSS, lost + 34 * MSS}});
	cr_assert_eq(rig->sent_count, 6);
	rig_finish(rig);
}

enum {
	SMALL = 100,
	STREAM = 1 << 20
};

static void note_end(void *sent, const struct test_packet *packet)
{
	*(int64_t *)sent = RTE_MAX(*(int64_t *)sent, packet->at + packet->length);
}

/*
 * Runs a round trip of each length, in which a window's worth is acknowledged in twenty ACKs. Gives
 * the percentage by which the congestion window grew in each.
 */
static void run_rounds(const int *milliseconds, unsigned count, int *growth)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.sndbuf = STREAM});
	struct peer *peer = rig_peer(rig, false);
	int64_t sent = 0, acked = 0;

	say(rig, peer, .flags = SYN, .at = -1, .mss = SMALL, .scale = true, .shift = 8);
	rig_wait(rig, milliseconds[0] * MS);
	say(rig, peer, 0);
	rig_accept(rig, peer);
	rig->hear = note_end;
	rig->hear_context = &sent;
	rig_write(rig, peer, 0, STREAM);
	for (unsigned round = 0; round < count; round++) {
		rig_wait(rig, milliseconds[round] * MS);
		int64_t before = cwnd_of(peer), flight = sent - acked;

		for (int i = 1; i <= 20; i++)
			say(rig, peer, .ack = acked + flight * i / 20);
		acked += flight;
		growth[round] = 100 * (cwnd_of(peer) - before) / before;
	}
	cr_assert_eq(rig_counter(rig, SOCKRX_RETRANSMISSIONS), 0);
	rig_finish(rig);
}

Test(hystart, a_rise_below_the_threshold_leaves_slow_start_alone)
{
	static const int rtts[] = {80, 80, 89, 99, 99};
	int growth[RTE_DIM(rtts)];

	run_rounds(rtts, RTE_DIM(rtts), growth);
	for (unsigned i = 0; i < RTE_DIM(rtts); i++)
		cr_assert_eq(growth[i], 100);
}

Test(hystart, a_lasting_rise_slows_growth_for_five_rounds_and_then_ends_slow_start)
{
	static const int rtts[] = {80, 80, 80, 90, 90, 90, 90, 90, 90, 90};
	int growth[RTE_DIM(rtts)];

	run_rounds(rtts, RTE_DIM(rtts), growth);
	cr_assert(growth[2] == 100 && growth[3] < 60);
	for (unsigned i = 4; i < 8; i++)
		cr_assert(growth[i] >= 23 && growth[i] <= 25, "round %u: %d", i, growth[i]);
	cr_assert(growth[8] < 3 && growth[9] < 3);
}

Test(hystart, a_passing_rise_is_forgiven)
{
	static const int rtts[] = {80, 80, 90, 80, 80};
	int growth[RTE_DIM(rtts)];

	run_rounds(rtts, RTE_DIM(rtts), growth);
	cr_assert(growth[2] < 60 && growth[4] >= 98, "%d, %d", growth[2], growth[4]);
}
