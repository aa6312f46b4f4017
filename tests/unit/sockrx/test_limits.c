/* Beyond a limit new peers are refused, and established ones go on. */
#include <stdlib.h>

#include <criterion/criterion.h>

#include "rig.h"

Test(limits, ten_thousand_connections_work_and_pin_nothing_when_idle)
{
	enum {
		COUNT = 10000
	};
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.max_connections = COUNT},
	                                     (struct sockrx_listen_config){0});
	struct sockrx_poller *poller;
	struct sockrx_event events[64];
	int served = 0;

	cr_assert_eq(sockrx_poller_create(rig->stack, &poller), 0);
	for (int i = 0; i < COUNT; i++) {
		struct peer *peer = rig_connect(rig);

		sockrx_watch(peer->socket, poller, SOCKRX_READABLE, peer);
	}
	cr_assert(say(rig, rig_peer(rig, false), .flags = SYN).flags & RST);
	cr_assert_eq(rig_counter(rig, SOCKRX_REFUSED_CONNECTIONS), 1);
	for (int i = 0; i < COUNT; i++)
		cr_assert_eq(say(rig, &rig->peers[i], .length = 1200).ack, 1200);
	for (int count; (count = sockrx_poller_wait(poller, events, RTE_DIM(events), 0)) > 0;)
		for (int i = 0; i < count; i++, served++) {
			rig_expect_bytes(events[i].context, 0, 1200);
			cr_assert_eq(rig_write(rig, events[i].context, 0, 100).length, 100);
		}
	cr_assert_eq(served, COUNT);
	for (int i = 0; i < COUNT; i++)
		say(rig, &rig->peers[i], .at = 1200, .ack = 100);
	cr_assert_eq(rte_mempool_in_use_count(rig->pool), 0);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_RECEIVE_MEMORY), 0);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_SEND_MEMORY), 0);
	rig_finish(rig);
}

Test(limits, hundreds_of_stalled_connections_shut_their_windows)
{
	enum {
		STALLED = 300,
		MBUFS = 1024
	};
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.max_mbufs = MBUFS},
	                                     (struct sockrx_listen_config){0});
	int64_t ends[STALLED];

	for (int i = 0; i < STALLED; i++) {
		ends[i] = rig_fill_window(rig, rig_connect(rig), 0);
		cr_assert_eq(rig->last.window, 0);
	}
	cr_assert_leq(rte_mempool_in_use_count(rig->pool), MBUFS);
	cr_assert_gt(rig_counter(rig, SOCKRX_LIMIT_MBUFS), 0);
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_MEMORY), 0);
	for (int i = 0; i < STALLED; i++)
		rig_expect_bytes(&rig->peers[i], 0, ends[i]);
	rig_finish(rig);
}

Test(limits, with_memory_gone_nothing_acknowledged_is_lost_and_a_reader_goes_on)
{
	enum {
		STALLED = 40
	};
	struct tcp_rig *rig =
		rig_start_with((struct sockrx_config){.max_mbufs = 64, .receive_memory = 1 << 20},
	                       (struct sockrx_listen_config){0});
	int64_t ends[STALLED];

	for (int i = 0; i < STALLED; i++)
		rig_connect(rig);
	struct peer *healthy = rig_connect(rig);

	for (int i = 0; i < STALLED; i++)
		ends[i] = rig_fill_window(rig, &rig->peers[i], 0);
	cr_assert_gt(rig_counter(rig, SOCKRX_DROP_MEMORY), 0);
	cr_assert_leq(sockrx_gauge(rig->stack, SOCKRX_RECEIVE_MEMORY), (1 << 20) + STALLED * 16384);
	rig_connect(rig);
	for (int64_t at = 0, end; at < 1 << 20; at = end) {
		end = rig_fill_window(rig, healthy, at);
		cr_assert_geq(end - at, 8192);
		rig_expect_bytes(healthy, at, end - at);
		rig_poll(rig);
	}
	for (int i = 0; i < STALLED; i++)
		rig_expect_bytes(&rig->peers[i], 0, ends[i]);
	rig_poll(rig);
	rig_connect(rig);
	rig_finish(rig);
}

Test(limits, with_send_memory_gone_a_writer_goes_on)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.send_memory = 1 << 20},
	                                     (struct sockrx_listen_config){.sndbuf = 2 << 20});
	struct peer *hog = rig_connect(rig), *other = rig_connect(rig);

	static uint8_t bytes[1 << 20];

	pattern_fill(bytes, 0, sizeof(bytes));
	cr_assert_gt(sockrx_send(hog->socket, bytes, sizeof(bytes), SOCKRX_DONTWAIT), 1 << 19);
	rig_poll(rig);
	cr_assert_eq(sockrx_send(hog->socket, "x", 1, SOCKRX_DONTWAIT), -EAGAIN);
	cr_assert_eq(rig_counter(rig, SOCKRX_LIMIT_SEND_MEMORY), 2);
	cr_assert_eq(rig_write(rig, other, 0, 1000).peer_port, other->port);
	rig_finish(rig);
}

Test(limits, reassembly_is_bounded_and_never_blocks_the_hole)
{
	struct tcp_rig *rig = rig_start();
	struct peer *scattered = rig_connect(rig), *tiny = rig_connect(rig);

	for (int i = 1; i < 5000; i++) {
		say(rig, scattered, .at = 2 * i, .length = 1);
		say(rig, tiny, .at = i, .length = 1);
	}
	cr_assert_lt(rte_mempool_in_use_count(rig->pool), 600);
	cr_assert_gt(rig_counter(rig, SOCKRX_DROP_REASSEMBLY), 9000);
	int64_t sacked = rig->last.sack[0].end;

	cr_assert_eq(say(rig, tiny, .length = 1).ack, sacked);
	rig_expect_bytes(tiny, 0, sacked);
	rig_finish(rig);
}

Test(limits, stalled_readers_leave_mbufs_for_reassembly)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.max_mbufs = 64},
	                                     (struct sockrx_listen_config){0});
	struct peer *stalled = rig_connect(rig), *mended = rig_connect(rig);

	rig_fill_window(rig, stalled, 0);
	for (int segment = 8; segment >= 0; segment--)
		say(rig, mended, .at = segment * MSS, .length = MSS);
	cr_assert_eq(say(rig, rig_connect(rig), .at = MSS, .length = MSS).sack_count, 1);
	rig_expect_bytes(mended, 0, 9 * MSS);
	rig_finish(rig);
}

Test(limits, one_poll_serves_some_of_many_writers_and_says_that_more_wait)
{
	struct tcp_rig *rig = rig_start();
	struct sockrx_worker *worker = sockrx_worker(rig->stack, 0);
	uint8_t byte;

	pattern_fill(&byte, 0, 1);
	for (int i = 0; i < 200; i++)
		rig_connect(rig);
	rig_forget(rig);
	for (int i = 0; i < 200; i++)
		cr_assert_eq(sockrx_send(rig->peers[i].socket, &byte, 1, 0), 1);
	sockrx_poll(worker, rig->now);
	cr_assert(rig->sent_count == 64 && sockrx_deadline(worker) == 0);
	rig_poll(rig);
	cr_assert_eq(rig->sent_count, 200);
	rig_finish(rig);
}

Test(limits, a_full_backlog_lets_the_peer_try_again)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.backlog = 1});
	struct peer *first = rig_peer(rig, false), *second = rig_peer(rig, false);

	say(rig, second, .flags = SYN, .at = -1);
	rig_shake(rig, first, (struct test_packet){0});
	rig_forget(rig);
	say(rig, second, 0);
	cr_assert(rig->sent_count == 0 && rig_counter(rig, SOCKRX_REFUSED_BACKLOG) == 1);
	rig_accept(rig, first);
	cr_assert_eq(rig_wait(rig, 2 * SECONDS).flags, SYN | ACK);
	say(rig, second, 0);
	rig_accept(rig, second);
	rig_finish(rig);
}

Test(limits, time_wait_keeps_no_peer_out)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.max_connections = 2},
	                                     (struct sockrx_listen_config){0});

	for (int i = 0; i < 10; i++) {
		struct peer *peer = rig_connect(rig);

		sockrx_close(peer->socket);
		rig_poll(rig);
		say(rig, peer, .ack = 1, .flags = FIN);
	}
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_TIME_WAIT), 2);
	cr_assert_eq(rig_counter(rig, SOCKRX_LIMIT_TIME_WAIT), 8);
	rig_finish(rig);
}

Test(limits, a_worker_that_falls_behind_holds_a_bounded_inbox)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.workers = 2, .max_mbufs = 128},
	                                     (struct sockrx_listen_config){0});
	struct peer *peer = rig_connect(rig);

	for (int i = 0; i < 100; i++) {
		struct rte_mbuf *mbuf =
			packet_build(rig->pool, peer, &(struct test_packet){.at = i, .length = 1});

		sockrx_input(sockrx_worker(rig->stack, 1), &mbuf, 1, rig->now);
	}
	cr_assert_eq(rte_mempool_in_use_count(rig->pool), 16);
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_HANDOFF), 84);

	/* Destroying a stack in mid-flight gives everything back too. */
	say(rig, peer, .at = 100, .length = 1);
	sockrx_destroy(rig->stack);
	cr_assert_eq(rte_mempool_in_use_count(rig->pool), 0);
	rte_mempool_free(rig->pool);
	free(rig);
}
