/* What the writer queues, and what the peer gets. The rig checks every payload byte. */
#include <criterion/criterion.h>

#include "rig.h"

Test(sender, slow_start_begins_with_ten_segments_and_doubles)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	rig_write(rig, peer, 0, 100 * MSS);
	cr_assert_eq(rig->sent_count, 10);
	say(rig, peer, .ack = 10 * MSS);
	cr_assert_eq(rig->sent_count, 30);
	rig_finish(rig);
}

Test(sender, sack_repairs_only_the_holes_and_shrinks_the_window)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	rig_write(rig, peer, 0, 10 * MSS);
	rig_forget(rig);
	say(rig, peer, .sack_count = 2, .sack = {{5 * MSS, 10 * MSS}, {MSS, 4 * MSS}});
	cr_assert_eq(rig->sent_count, 2);
	cr_assert(rig->sent[0].at == 0 && rig->sent[1].at == 4 * MSS);
	cr_assert_eq(sockrx_get(peer->socket, SOCKRX_CWND_BYTES), 7 * MSS);
	cr_assert_eq(rig_counter(rig, SOCKRX_TIMEOUTS), 0);
	rig_finish(rig);
}

Test(sender, a_lost_retransmission_is_noticed_without_a_timer)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	rig_write(rig, peer, 0, 50 * MSS);
	say(rig, peer, .sack_count = 1, .sack = {{MSS, 10 * MSS}});
	say(rig, peer, .sack_count = 1, .sack = {{MSS, 11 * MSS}});
	say(rig, peer, .sack_count = 1, .sack = {{MSS, 12 * MSS}});
	cr_assert_eq(rig_counter(rig, SOCKRX_RETRANSMISSIONS), 2);
	rig_finish(rig);
}

Test(sender, slight_reordering_causes_no_retransmission)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	rig_write(rig, peer, 0, 4 * MSS);
	say(rig, peer, .sack_count = 1, .sack = {{MSS, 2 * MSS}});
	say(rig, peer, .ack = 4 * MSS);
	rig_wait(rig, SECONDS);
	cr_assert_eq(rig_counter(rig, SOCKRX_RETRANSMISSIONS), 0);
	rig_finish(rig);
}

Test(sender, without_sack_three_duplicates_and_a_partial_ack_repair)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);

	rig_shake(rig, peer, (struct test_packet){.mss = MSS});
	rig_accept(rig, peer);
	rig_write(rig, peer, 0, 10 * MSS);
	rig_forget(rig);
	say(rig, peer, 0);
	say(rig, peer, 0);
	cr_assert_eq(rig->sent_count, 0);
	cr_assert_eq(say(rig, peer, 0).length, MSS);
	cr_assert_eq(say(rig, peer, .ack = 4 * MSS).at, 4 * MSS);
	cr_assert_eq(rig->sent_count, 2);
	rig_finish(rig);
}

Test(sender, a_silent_peer_gets_a_tail_probe_then_backoff_then_a_reset)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	rig_write(rig, peer, 0, 3 * MSS);
	rig_forget(rig);
	cr_assert_eq(rig_wait(rig, 199 * MS).at, 2 * MSS);
	cr_assert_eq(rig->sent_count, 1);
	cr_assert_eq(rig_wait(rig, 20 * MS).at, 0);
	rig_wait(rig, 350 * MS);
	cr_assert_eq(rig->sent_count, 2);
	rig_wait(rig, 50 * MS);
	cr_assert_eq(rig->sent_count, 3);
	cr_assert(rig_wait(rig, 600 * SECONDS).flags & RST);
	cr_assert_eq(rig_try_read(peer), -ETIMEDOUT);
	rig_finish(rig);
}

static void expect_to_learn_a_longer_rtt(bool timestamps, int64_t rtt)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);
	uint64_t repeats = 0;

	rig_shake(
		rig, peer,
		(struct test_packet){.mss = MSS, .sack_permitted = true, .timestamps = timestamps});
	rig_accept(rig, peer);
	for (int at = 0; at < 40; at++) {
		uint32_t sent_at = rig_write(rig, peer, at, 1).timestamp;

		if (at == 30)
			repeats = rig_counter(rig, SOCKRX_RETRANSMISSIONS);
		rig_wait(rig, rtt);
		say(rig, peer, .ack = at + 1, .timestamps = timestamps, .echo = sent_at);
	}
	cr_assert_eq(rig_counter(rig, SOCKRX_RETRANSMISSIONS), repeats);
	cr_assert_gt(sockrx_get(peer->socket, SOCKRX_RTT_NS), rtt * 9 / 10);
	rig_finish(rig);
}

Test(sender, a_path_that_grows_longer_than_the_timers_is_learned)
{
	for (int timestamps = false; timestamps <= true; timestamps++) {
		expect_to_learn_a_longer_rtt(timestamps, 100 * MS);
		expect_to_learn_a_longer_rtt(timestamps, 900 * MS);
	}
}

Test(sender, a_write_that_times_out_gives_what_it_queued)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.sndbuf = 4096});
	struct peer *peer = rig_connect(rig);
	uint8_t bytes[5000];

	pattern_fill(bytes, 0, sizeof(bytes));
	sockrx_set(peer->socket, SOCKRX_SEND_TIMEOUT_NS, MS);
	cr_assert_eq(sockrx_send(peer->socket, bytes, sizeof(bytes), 0), 4096);
	cr_assert_eq(sockrx_send(peer->socket, bytes + 4096, 1, 0), -EAGAIN);
	cr_assert_eq(rig_counter(rig, SOCKRX_LIMIT_SEND_MEMORY), 0);
	rig_finish(rig);
}

Test(sender, two_shut_windows_cause_only_spaced_probes)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	int64_t end = rig_fill_window(rig, peer, 0);

	say(rig, peer, .at = end, .window = ZERO_WINDOW);
	rig_forget(rig);
	rig_write(rig, peer, 0, 100);
	for (unsigned second = 0; second < 3600; second++) {
		unsigned probes = rig_wait(rig, SECONDS).at == -1 ? rig->sent_count : 0;

		say(rig, peer, .at = end, .window = ZERO_WINDOW);
		cr_assert_eq(rig->sent_count, probes);
	}
	cr_assert(rig->sent_count > 50 && rig->sent_count < 80);
	cr_assert_eq(say(rig, peer, .at = end).length, 100);
	rig_finish(rig);
}

Test(sender, keepalives_tell_a_quiet_peer_from_a_dead_one)
{
	struct tcp_rig *rig = rig_start();
	struct peer *quiet = rig_connect(rig), *dead = rig_connect(rig);

	cr_assert_eq(rig_wait(rig, 61 * SECONDS).at, -1);
	say(rig, quiet, 0);
	rig_wait(rig, 61 * SECONDS);
	cr_assert_eq(rig_try_read(quiet), -EAGAIN);
	cr_assert_eq(rig_try_read(dead), -ETIMEDOUT);
	rig_finish(rig);
}

static struct test_packet too_big(struct tcp_rig *rig, struct peer *peer, int64_t at, unsigned mtu)
{
	struct rte_mbuf *mbuf = packet_build_too_big(rig->pool, peer, at, mtu);

	rig_forget(rig);
	return rig_input(rig, &mbuf, 1);
}

Test(sender, too_big_is_believed_only_about_bytes_in_flight_and_to_a_floor)
{
	struct tcp_rig *rig = rig_start();

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct peer *peer = rig_peer(rig, ipv6);

		rig_shake(rig, peer, (struct test_packet){.mss = MSS});
		rig_accept(rig, peer);
		rig_write(rig, peer, 0, 2000);
		cr_assert_eq(too_big(rig, peer, 2000, 1400).length, 0);
		too_big(rig, peer, 0, 1400);
		cr_assert(rig->sent_count == 2 && rig->sent[0].length == (ipv6 ? 1340 : 1360));
		too_big(rig, peer, 0, 68);
		cr_assert_eq(rig->sent[0].length, ipv6 ? 1220 : 536);
		/* Below the floor, IPv4 routers may fragment. */
		cr_assert(ipv6 || (rig->sent[0].ip_id && rig->sent[1].ip_id > rig->sent[0].ip_id));
		for (int i = 0; i < 11; i++) {
			say(rig, peer, .ack = 2000);
			rig_wait(rig, 59 * SECONDS);
		}
		cr_assert_eq(sockrx_get(peer->socket, SOCKRX_MSS_BYTES), ipv6 ? 1440 : 1460);
		cr_assert_eq(rig_write(rig, peer, 2000, 1).ip_id, 0);
		say(rig, peer, .ack = 2001);
	}
	rig_finish(rig);
}

Test(sender, a_narrower_route_is_followed_after_a_timeout)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	rig_write(rig, peer, 0, MSS);
	rig_wait(rig, 100 * MS);
	rig->mtu = 1000;
	cr_assert_eq(rig_wait(rig, 300 * MS).length, 960);
	rig_finish(rig);
}

static struct sockrx_route route_with_advmss(void *context __rte_unused,
                                             unsigned worker __rte_unused,
                                             const struct sockrx_address *local,
                                             const struct sockrx_address *peer __rte_unused,
                                             uint16_t port __rte_unused)
{
	return (struct sockrx_route){.advmss = local->port == SERVICE_PORT ? 1200 : 0};
}

Test(sender, a_routes_advmss_is_offered_and_does_not_limit_what_is_sent)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.route = route_with_advmss},
	                                     (struct sockrx_listen_config){0});

	cr_assert_eq(say(rig, rig_peer(rig, true), .flags = SYN, .at = -1).mss, 1200);
	cr_assert_eq(rig_write(rig, rig_connect(rig), 0, MSS).length, MSS);
	rig_finish(rig);
}

/* The rig fails on any packet beyond the MTU. */
Test(sender, a_route_of_the_least_mtu_carries_data_and_sack_blocks)
{
	struct tcp_rig *rig = rig_start();

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct peer *peer = rig_peer(rig, ipv6);

		rig->mtu = ipv6 ? 88 : 68;
		rig_shake(rig, peer,
		          (struct test_packet){.mss = MSS,
		                               .scale = true,
		                               .sack_permitted = true,
		                               .timestamps = true});
		cr_assert_eq(rig->last.mss, 28);
		rig_accept(rig, peer);
		cr_assert_eq(rig_write(rig, peer, 0, 32).length, 16);
		for (int at = 10; at < 50; at += 10)
			cr_assert_eq(say(rig, peer, .at = at, .length = 1).sack[0].start, at);
		say(rig, peer, .flags = RST);
	}
	rig_finish(rig);
}

Test(sender, the_next_segment_follows_a_route_up_and_down_and_into_a_larger_pool)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);
	struct rte_mempool *jumbo = rte_pktmbuf_pool_create("jumbo", 63, 0, 0, 9216, SOCKET_ID_ANY);

	rig->mtu = 1000;
	rig_shake(rig, peer, (struct test_packet){.mss = 8960});
	rig_accept(rig, peer);
	cr_assert_eq(rig_write(rig, peer, 0, 1000).length, 40);
	rig->mtu = 9000;
	cr_assert_eq(rig_write(rig, peer, 1000, 2008).length, 2008);
	say(rig, peer, .ack = 3008);
	sockrx_offer_pool(sockrx_worker(rig->stack, 0), jumbo);
	sockrx_offer_pool(sockrx_worker(rig->stack, 0), rig->pool);
	cr_assert_eq(rig_write(rig, peer, 3008, 8960).length, 8960);
	say(rig, peer, .ack = 11968);
	rig->mtu = 500;
	cr_assert_eq(rig_write(rig, peer, 11968, 920).length, 460);
	rig_finish(rig);
}

/* Acknowledges what fits through `mtu`, until `end`. Returns how long that took. */
static int64_t cross_black_hole(struct tcp_rig *rig, struct peer *peer, unsigned mtu, int64_t at,
                                int64_t end)
{
	uint64_t start = rig->now;

	rig_forget(rig);
	rig_write(rig, peer, at, end - at);
	while (at < end) {
		for (unsigned i = 0; i < rig->sent_count; i++)
			if (rig->sent[i].at == at && rig->sent[i].length + 40 <= mtu)
				at += rig->sent[i].length;
		rig_forget(rig);
		say(rig, peer, .ack = at);
		rig_wait(rig, 10 * MS);
		cr_assert_lt(rig->now - start, 60 * SECONDS);
	}
	return rig->now - start;
}

Test(sender, a_path_that_swallows_large_packets_in_silence_is_crossed)
{
	struct tcp_rig *rig = rig_start();
	struct peer *tunnel = rig_connect(rig), *narrow = rig_connect(rig);

	cr_assert_lt(cross_black_hole(rig, tunnel, 1400, 0, 20000), 2 * SECONDS);
	cr_assert_eq(sockrx_get(tunnel->socket, SOCKRX_MSS_BYTES), 1240);
	cr_assert_lt(cross_black_hole(rig, narrow, 600, 0, 20000), 15 * SECONDS);
	cr_assert_eq(sockrx_get(narrow->socket, SOCKRX_MSS_BYTES), 536);
	rig_finish(rig);
}

Test(sender, a_guess_at_a_black_hole_is_withdrawn_ever_later)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	for (int64_t at = 0, kept = 10 * SECONDS; at < 40000; at += 20000, kept *= 4) {
		cross_black_hole(rig, peer, 1400, at, at + 20000);
		rig_wait(rig, kept - SECONDS);
		cr_assert_eq(sockrx_get(peer->socket, SOCKRX_MSS_BYTES), 1240);
		rig_wait(rig, SECONDS);
		cr_assert_eq(sockrx_get(peer->socket, SOCKRX_MSS_BYTES), MSS);
	}
	rig_finish(rig);
}

Test(sender, the_loss_of_a_small_segment_casts_no_doubt_on_the_mtu)
{
	struct tcp_rig *rig = rig_start();

	rig_write(rig, rig_connect(rig), 0, 500);
	rig_wait(rig, 60 * SECONDS);
	cr_assert_geq(rig_counter(rig, SOCKRX_TIMEOUTS), 6);
	cr_assert_eq(rig_counter(rig, SOCKRX_MTU_REDUCTIONS), 0);
	rig_finish(rig);
}

Test(sender, an_empty_pool_only_delays_output)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct rte_mbuf *all[RIG_MBUFS];

	cr_assert_eq(rte_pktmbuf_alloc_bulk(rig->pool, all, RIG_MBUFS), 0);
	cr_assert_eq(rig_write(rig, peer, 0, 100).length, 0);
	cr_assert_eq(rig_counter(rig, SOCKRX_LIMIT_OUTPUT_POOL), 1);
	rte_pktmbuf_free_bulk(all, RIG_MBUFS);
	cr_assert_eq(rig_wait(rig, 2 * MS).length, 100);
	rig_finish(rig);
}

static void count_call(void *calls)
{
	++*(int *)calls;
}

Test(sender, a_reference_is_returned_once_when_acknowledged_or_lost)
{
	uint8_t file[5000];

	pattern_fill(file, 10, sizeof(file));
	for (int chained = 0; chained < 2; chained++) {
		struct tcp_rig *rig = rig_start_with(
			(struct sockrx_config){.flags = chained ? SOCKRX_CHAINED_OUTPUT : 0},
			(struct sockrx_listen_config){0});
		struct peer *peers[] = {rig_connect(rig), rig_connect(rig)};
		int calls = 0;

		for (int i = 0; i < 2; i++) {
			rig_write(rig, peers[i], 0, 10);
			cr_assert_eq(sockrx_send_reference(peers[i]->socket, file, sizeof(file), 0,
			                                   count_call, &calls),
			             0);
			rig_write(rig, peers[i], 5010, 10);
		}
		cr_assert_eq(rig->chains, chained ? 6 : 0);
		say(rig, peers[0], .ack = 5009);
		cr_assert_eq(calls, 0);
		say(rig, peers[0], .ack = 5010);
		cr_assert_eq(calls, 1);
		say(rig, peers[1], .flags = RST);
		cr_assert_eq(calls, 2);
		rig_finish(rig);
		cr_assert_eq(calls, 2);
	}
}
