/* What arrives out of place, state by state (RFC 9293 3.10.7), and what the ACK then says. */
#include <criterion/criterion.h>

#include "rig.h"

enum {
	WINDOW = 256 << 10
};

/* The answer to one packet, once the limit on challenges has lapsed. No flags mean silence. */
static struct test_packet answer_to(struct tcp_rig *rig, struct peer *peer,
                                    struct test_packet packet)
{
	rig_wait(rig, 101 * MS);
	rig_forget(rig);
	return rig_burst(rig, peer, &packet, 1);
}

#define answer(rig, peer, ...) answer_to(rig, peer, (struct test_packet){__VA_ARGS__})

static bool is_ack(struct test_packet packet, int64_t at, int64_t ack)
{
	return packet.flags == ACK && packet.at == at && packet.ack == ack;
}

static void expect_blocks(struct test_packet ack, unsigned count, const struct block *blocks)
{
	cr_assert_eq(ack.sack_count, count);
	cr_assert_arr_eq(ack.sack, blocks, count * sizeof(*blocks));
}

/* Both FINs are at 0. */
static struct peer *enter_time_wait(struct tcp_rig *rig)
{
	struct peer *peer = rig_connect(rig);

	sockrx_close(peer->socket);
	rig_poll(rig);
	cr_assert(is_ack(say(rig, peer, .ack = 1, .flags = FIN), 1, 1));
	return peer;
}

Test(sack, a_partly_old_segment_draws_a_d_sack)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .length = 100);
	expect_blocks(say(rig, peer, .at = 50, .length = 100), 1, (struct block[]){{50, 100}});
	cr_assert_eq(rig->last.ack, 150);
	rig_finish(rig);
}

Test(sack, so_does_one_above_a_hole_or_one_that_fills_it)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .at = 1000, .length = 100);
	expect_blocks(say(rig, peer, .at = 1050, .length = 100), 2,
	              (struct block[]){{1050, 1100}, {1000, 1150}});
	expect_blocks(say(rig, peer, .at = 900, .length = 400, .piece = 90), 2,
	              (struct block[]){{1000, 1150}, {900, 1300}});
	expect_blocks(say(rig, peer, .length = 950), 1, (struct block[]){{900, 950}});
	rig_expect_bytes(peer, 0, 1300);
	rig_finish(rig);
}

Test(sack, the_block_around_a_duplicate_follows_it_also_in_a_burst)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct test_packet burst[] = {
		{.at = 100, .length = 100}, {.at = 150, .length = 10}, {.at = 500, .length = 100}};

	expect_blocks(rig_burst(rig, peer, burst, RTE_DIM(burst)), 3,
	              (struct block[]){{150, 160}, {100, 200}, {500, 600}});
	rig_finish(rig);
}

Test(sack, blocks_go_by_recency)
{
	static const int64_t starts[] = {1000, 1200, 1400, 200, 400};
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	for (unsigned i = 0; i < RTE_DIM(starts); i++)
		say(rig, peer, .at = starts[i], .length = 100);
	expect_blocks(rig->last, 4,
	              (struct block[]){{400, 500}, {200, 300}, {1400, 1500}, {1200, 1300}});
	expect_blocks(say(rig, peer, .at = 1100, .length = 100), 4,
	              (struct block[]){{1000, 1300}, {400, 500}, {200, 300}, {1400, 1500}});
	expect_blocks(say(rig, peer, .length = 200), 3,
	              (struct block[]){{1000, 1300}, {400, 500}, {1400, 1500}});
	rig_finish(rig);
}

Test(listen, only_a_plain_syn_opens_and_only_an_ack_draws_a_reset)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);

	cr_assert_eq(answer(rig, peer, .flags = RST | ACK).flags, 0);
	cr_assert_eq(answer(rig, peer, .flags = SYN | RST).flags, 0);
	cr_assert_eq(answer(rig, peer, .flags = SYN | FIN).flags, 0);
	cr_assert_eq(answer(rig, peer, .flags = FIN, .lacks_ack = true).flags, 0);
	cr_assert(answer(rig, peer, .flags = SYN | ACK, .ack = 7).flags == RST &&
	          rig->last.at == 7);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_HALF_OPEN), 0);
	rig_finish(rig);
}

Test(syn_received, what_is_out_of_place_draws_one_challenge)
{
	static const struct test_packet strays[] = {
		{.at = 1, .flags = RST},
		{.at = 1 << 20},
		{.at = -2},
		{.at = 1 << 20, .flags = SYN},
		{.at = -1, .flags = SYN | ACK},
		{.timestamps = true, .timestamp = 99},
	};
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);

	say(rig, peer, .flags = SYN, .at = -1, .timestamps = true, .timestamp = 100);
	for (unsigned i = 0; i < RTE_DIM(strays); i++) {
		cr_assert(is_ack(answer_to(rig, peer, strays[i]), 0, 0), "stray %u", i);
		rig_burst(rig, peer, &strays[i], 1);
		cr_assert_eq(rig->sent_count, 1);
	}
	cr_assert_eq(answer(rig, peer, .at = -1, .flags = RST).flags, 0);
	cr_assert_eq(answer(rig, peer, .at = 1 << 20, .flags = RST).flags, 0);
	say(rig, peer, .at = -5, .length = 15);
	rig_accept(rig, peer);
	rig_expect_bytes(peer, 0, 10);
	rig_finish(rig);
}

Test(syn_received, an_exact_reset_or_a_syn_in_the_window_returns_to_listen)
{
	static const struct test_packet endings[] = {{.flags = RST}, {.at = 100, .flags = SYN}};
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);

	for (unsigned i = 0; i < RTE_DIM(endings); i++) {
		cr_assert_eq(answer(rig, peer, .flags = SYN, .at = -1).flags, SYN | ACK);
		cr_assert_eq(answer(rig, peer, .flags = SYN, .at = -1).flags, SYN | ACK);
		cr_assert_eq(answer_to(rig, peer, endings[i]).flags, 0);
		cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_HALF_OPEN), 0);
	}
	rig_finish(rig);
}

Test(established, a_reset_below_the_window_meets_silence)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	cr_assert_eq(answer(rig, peer, .at = -1, .flags = RST).flags, 0);
	say(rig, peer, .length = 100);
	cr_assert_eq(answer(rig, peer, .at = 99, .flags = RST).flags, 0);
	cr_assert_str_eq(sockrx_state(peer->socket), "ESTABLISHED");
	rig_finish(rig);
}

Test(established, what_is_past_the_window_draws_an_ack_and_data_does_each_time)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .length = 8);
	cr_assert_eq(answer(rig, peer, .at = WINDOW).flags, 0);
	cr_assert(is_ack(answer(rig, peer, .at = WINDOW + 1), 0, 8));
	cr_assert(is_ack(answer(rig, peer, .at = WINDOW + 1, .lacks_ack = true), 0, 8));
	cr_assert_eq(answer(rig, peer, .at = 8, .length = 1, .lacks_ack = true).flags, 0);
	for (unsigned i = 1; i <= 3; i++) {
		say(rig, peer, .at = 2 * WINDOW, .length = 1);
		cr_assert(rig->sent_count == i && is_ack(rig->last, 0, 8));
	}
	rig_finish(rig);
}

Test(closing_states, each_answers_strays_and_ends_on_an_exact_reset)
{
	static const struct {
		const char *name;
		bool peer_first, we_close, acked, peer_later;
	} states[] = {
		{"CLOSE-WAIT", true, false, false, false}, {"LAST-ACK", true, true, false, false},
		{"FIN-WAIT-1", false, true, false, false}, {"FIN-WAIT-2", false, true, true, false},
		{"CLOSING", false, true, false, true},
	};

	for (unsigned i = 0; i < RTE_DIM(states); i++) {
		struct tcp_rig *rig = rig_start();
		struct peer *peer = rig_connect(rig);
		int64_t next = states[i].peer_first || states[i].peer_later, ack = states[i].acked;
		struct test_packet strays[] = {{.at = next, .flags = SYN},
		                               {.at = next + 1, .flags = RST},
		                               {.at = next, .ack = 2},
		                               {.at = 2 * WINDOW, .ack = ack}};

		say(rig, peer, .flags = states[i].peer_first ? FIN : 0);
		if (states[i].we_close)
			sockrx_shutdown(peer->socket, SHUT_WR);
		rig_poll(rig);
		say(rig, peer, .ack = ack, .flags = states[i].peer_later ? FIN : 0);
		for (unsigned j = 0; j < RTE_DIM(strays); j++)
			cr_assert(is_ack(answer_to(rig, peer, strays[j]), states[i].we_close, next),
			          "stray %u in %s", j, states[i].name);
		cr_assert_str_eq(sockrx_state(peer->socket), states[i].name);
		cr_assert_eq(answer(rig, peer, .at = next, .flags = RST).flags, 0);
		cr_assert_str_eq(sockrx_state(peer->socket), "CLOSED");
		rig_finish(rig);
	}
}

Test(time_wait, a_syn_that_would_open_nothing_draws_an_ack_and_the_state_stays)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.backlog = 1});
	struct peer *peer = enter_time_wait(rig);

	cr_assert(is_ack(answer(rig, peer, .at = 5000, .flags = SYN | FIN), 1, 1));
	rig_shake(rig, rig_peer(rig, false), (struct test_packet){0});
	cr_assert(is_ack(answer(rig, peer, .at = 5000, .flags = SYN), 1, 1));
	sockrx_listener_close(rig->listeners[0]);
	cr_assert(is_ack(answer(rig, peer, .at = 5000, .flags = SYN), 1, 1));
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_TIME_WAIT), 1);
	rig_finish(rig);
}

Test(time_wait, each_repeated_fin_draws_an_ack_and_restarts_it)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = enter_time_wait(rig);

	rig_wait(rig, 50 * SECONDS);
	cr_assert(is_ack(answer(rig, peer, .ack = 1, .flags = FIN), 1, 1));
	rig_wait(rig, 20 * SECONDS);
	cr_assert(is_ack(answer(rig, peer, .ack = 1, .flags = FIN), 1, 1));
	rig_wait(rig, 61 * SECONDS);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_TIME_WAIT), 0);
	rig_finish(rig);
}

Test(time_wait, only_an_ack_in_its_place_meets_silence)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = enter_time_wait(rig);
	int64_t edge = 1 + (rig->last.window << 3);

	cr_assert_eq(answer(rig, peer, .at = 1, .ack = 1).flags, 0);
	for (int64_t at = edge - 1; at <= edge + 1; at++)
		cr_assert(is_ack(answer(rig, peer, .at = at, .ack = 1), 1, 1));
	rig_finish(rig);
}

Test(time_wait, a_new_connection_starts_above_all_that_the_old_one_sent)
{
	enum {
		SIZE = 10 * MSS
	};
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	uint32_t fin = peer->server_isn + 1 + SIZE;

	rig_write(rig, peer, 0, SIZE);
	sockrx_close(peer->socket);
	rig_poll(rig);
	say(rig, peer, .ack = SIZE + 1, .flags = FIN);
	cr_assert_eq(say(rig, peer, .at = 5000, .flags = SYN).flags, SYN | ACK);
	cr_assert_gt((int32_t)(peer->server_isn - fin), 0);
	rig_finish(rig);
}
