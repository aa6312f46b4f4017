/* What the peer sends, and what the reader gets. */
#include <stdlib.h>

#include <criterion/criterion.h>

#include "rig.h"

Test(stream, padding_is_not_data)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .pad_to = 46);
	cr_assert_eq(rig_try_read(peer), -EAGAIN);
	say(rig, peer, .length = 1, .pad_to = 46);
	cr_assert_eq(say(rig, peer, .at = 1, .flags = FIN, .pad_to = 46).ack, 2);
	rig_expect_bytes(peer, 0, 1);
	cr_assert_eq(rig_try_read(peer), 0);
	rig_finish(rig);
}

Test(stream, one_byte_segments_to_a_paused_reader_pin_few_mbufs)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	for (int at = 0; at < 10000; at++)
		say(rig, peer, .at = at, .length = 1);
	cr_assert_eq(rig_wait(rig, 50 * MS).ack, 10000);
	cr_assert_leq(rte_mempool_in_use_count(rig->pool), 16);
	rig_expect_bytes(peer, 0, 10000);
	rig_poll(rig);
	cr_assert_eq(rte_mempool_in_use_count(rig->pool), 0);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_RECEIVE_MEMORY), 0);
	rig_finish(rig);
}

Test(stream, overlapping_chains_in_any_order_give_the_exact_bytes)
{
	enum {
		SIZE = 12000
	};
	struct tcp_rig *rig = rig_start();

	for (unsigned round = 0, seed = 1; round < 200; round++) {
		struct peer *peer = rig_peer(rig, round % 2);

		rig_shake(rig, peer, (struct test_packet){.sack_permitted = round % 3});
		rig_accept(rig, peer);
		while (rig->last.ack < SIZE) {
			int at = rand_r(&seed) % (SIZE + 500) - 500,
			    length = 1 + rand_r(&seed) % MSS;

			at = RTE_MAX(at, 0);
			say(rig, peer, .at = at, .length = RTE_MIN(length, SIZE - at),
			    .piece = rand_r(&seed) % 2 ? 0 : 7 + rand_r(&seed) % 500);
		}
		rig_expect_bytes(peer, 0, SIZE);
	}
	rig_finish(rig);
}

Test(stream, the_burst_size_changes_neither_stream_nor_final_ack)
{
	enum {
		SEGMENTS = 96,
		SIZE = 500
	};
	static const unsigned bursts[] = {1, 4, 32};
	struct tcp_rig *rig = rig_start();
	struct test_packet trace[SEGMENTS], finals[3];

	/* Every eighth segment is five places late, and the last repeats the first. */
	for (int i = 0; i < SEGMENTS; i++) {
		int place = i % 8 == 5 ? i - 5 : i % 8 < 5 ? i + 1 : i;

		trace[i] =
			(struct test_packet){.at = place % (SEGMENTS - 1) * SIZE, .length = SIZE};
	}
	for (unsigned i = 0; i < RTE_DIM(bursts); i++) {
		struct peer *peer = rig_connect(rig);

		for (unsigned at = 0; at < SEGMENTS; at += bursts[i])
			rig_burst(rig, peer, trace + at, bursts[i]);
		finals[i] = rig_wait(rig, 50 * MS);
		cr_assert_eq(finals[i].ack, (SEGMENTS - 1) * SIZE);
		cr_assert_eq(finals[i].at, finals[0].at);
		rig_expect_bytes(peer, 0, (SEGMENTS - 1) * SIZE);
	}
	rig_finish(rig);
}

Test(stream, data_with_fin_comes_before_eof)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	cr_assert_eq(say(rig, peer, .length = 100, .flags = FIN).ack, 101);
	say(rig, peer, .at = 101, .length = 50);
	rig_expect_bytes(peer, 0, 100);
	cr_assert_eq(rig_try_read(peer), 0);
	cr_assert_str_eq(sockrx_state(peer->socket), "CLOSE-WAIT");
	rig_finish(rig);
}

Test(stream, fin_beyond_a_hole_gives_no_eof)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	cr_assert_eq(say(rig, peer, .at = 100, .length = 100, .flags = FIN).ack, 0);
	cr_assert_eq(rig_try_read(peer), -EAGAIN);
	cr_assert_eq(say(rig, peer, .length = 100).ack, 201);
	rig_expect_bytes(peer, 0, 200);
	cr_assert_eq(rig_try_read(peer), 0);
	rig_finish(rig);
}

Test(stream, data_fin_and_reset_in_one_burst_tear_down_once)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct test_packet burst[] = {{.length = 100},
	                              {.at = 100, .flags = FIN},
	                              {.at = 101, .flags = RST},
	                              {.at = 101, .flags = RST}};

	rig_burst(rig, peer, burst, RTE_DIM(burst));
	cr_assert_eq(rig_counter(rig, SOCKRX_RESETS_IN), 1);
	cr_assert_eq(rig->sent_count, 0);
	rig_expect_bytes(peer, 0, 100);
	cr_assert_eq(rig_try_read(peer), 0);
	cr_assert_eq(sockrx_send(peer->socket, "x", 1, 0), -ECONNRESET);
	rig_finish(rig);
}

Test(stream, acknowledged_bytes_are_read_before_a_reset_is_reported)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .length = 100);
	say(rig, peer, .at = 100, .flags = RST);
	rig_expect_bytes(peer, 0, 100);
	cr_assert_eq(rig_try_read(peer), -ECONNRESET);
	rig_finish(rig);
}

Test(stream, an_inexact_reset_or_syn_or_ack_is_challenged)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct test_packet forgeries[] = {{.at = 1, .flags = RST},
	                                  {.at = 500, .flags = SYN},
	                                  {.ack = 1, .length = 10},
	                                  {.ack = -100000, .length = 10}};

	for (unsigned i = 0; i < RTE_DIM(forgeries); i++) {
		rig_burst(rig, peer, &forgeries[i], 1);
		struct test_packet reply = rig_burst(rig, peer, &forgeries[i], 1);

		cr_assert_eq(rig->sent_count, i + 1);
		cr_assert(reply.flags == ACK && reply.at == 0 && reply.ack == 0);
		rig_wait(rig, SECONDS);
	}
	say(rig, peer, .at = 1 << 24, .flags = RST);
	cr_assert_eq(rig->sent_count, RTE_DIM(forgeries));
	cr_assert_eq(rig_try_read(peer), -EAGAIN);
	rig_finish(rig);
}

Test(stream, an_old_timestamp_is_rejected)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, true);

	rig_shake(rig, peer, (struct test_packet){.timestamps = true, .timestamp = UINT32_MAX});
	rig_accept(rig, peer);
	cr_assert_eq(say(rig, peer, .length = 10, .timestamps = true, .timestamp = 5).echo, 5);
	say(rig, peer, .at = 10, .length = 10, .timestamps = true, .timestamp = 4);
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_PAWS), 1);
	rig_expect_bytes(peer, 0, 10);
	rig_finish(rig);
}

Test(stream, sack_reports_the_newest_block_first_and_duplicates_once)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .at = 500, .length = 100);
	say(rig, peer, .at = 100, .length = 100);
	struct test_packet reply = say(rig, peer, .at = 200, .length = 100);

	cr_assert_eq(reply.sack_count, 2);
	cr_assert(reply.sack[0].start == 100 && reply.sack[0].end == 300);
	cr_assert(reply.sack[1].start == 500 && reply.sack[1].end == 600);
	cr_assert_eq(say(rig, peer, .length = 100).ack, 300);
	reply = say(rig, peer, .length = 100);
	cr_assert(reply.sack_count == 2 && reply.sack[0].start == 0 && reply.sack[0].end == 100);
	cr_assert_eq(say(rig, peer, .at = 300, .length = 200).sack_count, 0);
	rig_finish(rig);
}

Test(stream, a_lone_segment_is_acknowledged_late_and_a_second_at_once)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	int64_t at = 0;

	for (; say(rig, peer, .at = at, .length = MSS).ack > at; at += MSS)
		cr_assert_lt(at, 20 * MSS);
	cr_assert_gt(at, 0);
	cr_assert_eq(rig_wait(rig, 40 * MS).ack, at + MSS);
	say(rig, peer, .at = at + MSS, .length = MSS);
	cr_assert_eq(say(rig, peer, .at = at + 2 * MSS, .length = MSS).ack, at + 3 * MSS);
	rig_finish(rig);
}

/*
 * Sends to a paused reader until the window shuts or a segment is refused.
 * Gives the bytes taken.
 */
static int64_t fill_watching_the_edge(unsigned rcvbuf, unsigned longest, int64_t pause)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.rcvbuf = rcvbuf});
	struct peer *peer = rig_peer(rig, false);
	int64_t at = 0, window_end = UINT16_MAX;
	bool moved_back = false;

	rig_shake(rig, peer, (struct test_packet){.scale = true});
	unsigned shift = rig->last.shift, seed = 1;

	rig_accept(rig, peer);
	while (at < window_end && !rig_counter(rig, SOCKRX_DROP_MEMORY)) {
		unsigned length = RTE_MIN(1 + rand_r(&seed) % longest, window_end - at);

		say(rig, peer, .at = at, .length = length);
		struct test_packet reply = rig_wait(rig, pause);

		at += length;
		moved_back |= reply.ack + (reply.window << shift) < window_end && rig->sent_count;
		window_end = RTE_MAX(window_end, reply.ack + (reply.window << shift));
	}
	at = rig_wait(rig, 50 * MS).ack;
	cr_assert_not(moved_back);
	rig_expect_bytes(peer, 0, at);
	rig_finish(rig);
	return at;
}

Test(stream, the_window_edge_never_moves_back)
{
	cr_assert_eq(fill_watching_the_edge(256 << 10, MSS, 50 * MS) >> 12, 64);
}

Test(stream, tiny_segments_shut_a_scaled_window_too)
{
	cr_assert_eq(fill_watching_the_edge(256 << 10, 3, 0) >> 12, 64);
}

Test(stream, a_trickle_below_the_window_unit_keeps_its_edge_but_meets_a_bound)
{
	cr_assert_leq(fill_watching_the_edge(128 << 10, 1, 50 * MS), (3 * 128 + 64) << 10);
}

Test(stream, a_probe_recovers_a_lost_window_update)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	int64_t end = rig_fill_window(rig, peer, 0);

	cr_assert_eq(say(rig, peer, .at = end, .length = 1).ack, end);
	rig_expect_bytes(peer, 0, end);
	cr_assert_gt(rig_poll(rig).window, 0);
	rig_forget(rig);
	cr_assert_gt(say(rig, peer, .at = end - 1).window, 0);
	rig_finish(rig);
}

Test(stream, segments_may_arrive_at_any_worker)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.workers = 3},
	                                     (struct sockrx_listen_config){0});

	rig->worker = 2;
	struct peer *peer = rig_connect(rig);

	cr_assert_eq(sockrx_get(peer->socket, SOCKRX_WORKER_INDEX), 2);
	for (int i = 0; i < 30; i++) {
		rig->worker = i % 3;
		say(rig, peer, .at = i * MSS, .length = MSS);
	}
	cr_assert_eq(rig_counter(rig, SOCKRX_HANDOFFS), 20);
	cr_assert_eq(rig->wakes, 20);
	rig_expect_bytes(peer, 0, 30 * MSS);
	rig_finish(rig);
}
