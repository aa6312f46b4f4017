/* Opening and closing. */
#include <criterion/criterion.h>

#include "rig.h"

Test(handshake, a_syn_without_options_gets_none)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);

	rig_shake(rig, peer, (struct test_packet){0});
	cr_assert(!rig->last.scale && !rig->last.sack_permitted && !rig->last.timestamps);
	cr_assert_eq(rig->last.mss, MSS);
	rig_accept(rig, peer);
	cr_assert_eq(say(rig, peer, .length = 10).window, UINT16_MAX);
	rig_write(rig, peer, 0, 1000);
	cr_assert_eq(rig->sent[1].length, 536);
	rig_finish(rig);
}

Test(handshake, ecn_fast_open_and_mptcp_are_declined)
{
	static const char fast_open_and_mptcp[] = "\x22\x0a"
						  "cookie!!"
						  "\x1e\x04\x01\x01";
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, true);

	/* The rig fails on any option that it does not know. */
	rig_shake(rig, peer,
	          (struct test_packet){.flags = ECE | CWR,
	                               .length = 20,
	                               .options = fast_open_and_mptcp,
	                               .options_size = sizeof(fast_open_and_mptcp) - 1});
	cr_assert_eq(rig->last.ack, 0);
	rig_accept(rig, peer);
	cr_assert_eq(rig_try_read(peer), -EAGAIN);
	say(rig, peer, .length = 20);
	rig_expect_bytes(peer, 0, 20);
	rig_finish(rig);
}

Test(handshake, an_option_with_a_bad_length_is_dropped)
{
	struct tcp_rig *rig = rig_start();

	say(rig, rig_peer(rig, false), .flags = SYN, .options = "\x02\x00", .options_size = 2);
	say(rig, rig_peer(rig, false), .flags = SYN, .options = "\x08\x0a", .options_size = 2);
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_MALFORMED), 2);
	cr_assert_eq(rig->sent_count, 0);
	rig_finish(rig);
}

Test(handshake, a_syn_ack_is_repeated_and_then_given_up)
{
	struct tcp_rig *rig = rig_start();

	say(rig, rig_peer(rig, false), .flags = SYN, .at = -1);
	rig_wait(rig, 120 * SECONDS);
	cr_assert_eq(rig->sent_count, 6);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_HALF_OPEN), 0);
	cr_assert_eq(sockrx_deadline(sockrx_worker(rig->stack, 0)), SOCKRX_NEVER);
	rig_finish(rig);
}

Test(handshake, a_wrong_or_stray_ack_draws_a_reset)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);
	struct test_packet reply = say(rig, peer, .ack = 77);

	cr_assert(reply.flags == RST && reply.at == 77);
	say(rig, peer, .flags = SYN, .at = -1);
	cr_assert_eq(say(rig, peer, .ack = 5).flags, RST);
	say(rig, peer, .length = 10);
	rig_accept(rig, peer);
	rig_expect_bytes(peer, 0, 10);
	rig_finish(rig);
}

Test(handshake, cookies_take_over_from_half_open_state)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){.max_half_open = 4},
	                                     (struct sockrx_listen_config){0});

	for (int i = 0; i < 100; i++)
		say(rig, rig_peer(rig, false), .flags = SYN, .at = -1);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_HALF_OPEN), 4);
	cr_assert_eq(rig_counter(rig, SOCKRX_COOKIES_SENT), 96);
	struct peer *peer = rig_connect(rig);

	cr_assert_eq(say(rig, peer, .at = 10, .length = 10, .window = 100).sack_count, 1);
	cr_assert_eq(rig_write(rig, peer, 0, 5000).length, MSS);

	say(rig, &rig->peers[50], .ack = 256);
	rig_wait(rig, 40 * SECONDS);
	say(rig, &rig->peers[51], .length = 1);
	cr_assert_eq(rig_counter(rig, SOCKRX_COOKIES_ACCEPTED), 2);
	rig_wait(rig, 100 * SECONDS);
	say(rig, &rig->peers[52], .length = 1);
	cr_assert_eq(rig_counter(rig, SOCKRX_COOKIES_ACCEPTED), 2);
	rig_finish(rig);
}

Test(handshake, the_allow_list_is_checked_before_any_state_is_made)
{
	struct sockrx_prefix allow[] = {{AF_INET, 31, {198, 18, 0, 2}},
	                                {AF_INET6, 127, {0x20, 0x01, 0x0d, 0xb8}}};
	struct tcp_rig *rig = rig_start_with(
		(struct sockrx_config){0},
		(struct sockrx_listen_config){.allow = allow, .allow_count = RTE_DIM(allow)});

	cr_assert_eq(say(rig, rig_peer(rig, true), .flags = SYN, .at = -1).flags, RST | ACK);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_HALF_OPEN), 0);
	cr_assert_eq(rig_counter(rig, SOCKRX_REFUSED_NOT_ALLOWED), 1);
	rig_connect(rig);
	rig_finish(rig);
}

static bool owns(struct tcp_rig *rig, struct rte_mbuf *mbuf, unsigned offset, uint8_t flip)
{
	*rte_pktmbuf_mtod_offset(mbuf, uint8_t *, offset) ^= flip;
	bool owned = sockrx_owns(rig->stack, mbuf);

	*rte_pktmbuf_mtod_offset(mbuf, uint8_t *, offset) ^= flip;
	return owned;
}

Test(handshake, only_a_listeners_traffic_is_owned)
{
	enum {
		FRAGMENT = 6,
		PROTOCOL = 9,
		DESTINATION = 19,
		ICMP_CODE = 21,
		PORT = 23,
		QUOTED = 49
	};
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct rte_mbuf *tcp = packet_build(rig->pool, peer, &(struct test_packet){0});
	struct rte_mbuf *icmp = packet_build_too_big(rig->pool, peer, 0, 1000);

	cr_assert(owns(rig, tcp, 0, 0) && owns(rig, icmp, 0, 0));
	cr_assert_not(owns(rig, tcp, PROTOCOL, 6 ^ 17) || owns(rig, tcp, DESTINATION, 8) ||
	              owns(rig, tcp, PORT, 1) || owns(rig, tcp, FRAGMENT + 1, 1));
	cr_assert_not(owns(rig, icmp, ICMP_CODE, 1) || owns(rig, icmp, QUOTED, 1));
	/* Linux would reassemble the datagram and answer it with a reset. */
	cr_assert(owns(rig, tcp, FRAGMENT, 0x20));

	sockrx_listener_close(rig->listeners[0]);
	cr_assert(owns(rig, tcp, 0, 0));
	sockrx_abort(peer->socket);
	sockrx_close(peer->socket);
	rig_poll(rig);
	cr_assert_not(owns(rig, tcp, 0, 0));
	rte_pktmbuf_free(tcp);
	rte_pktmbuf_free(icmp);
	rig_finish(rig);
}

Test(handshake, closing_a_listener_spares_only_accepted_connections)
{
	struct tcp_rig *rig = rig_start();
	struct peer *accepted = rig_connect(rig), *half_open = rig_peer(rig, false);
	struct sockrx_listen_config again = {.size = sizeof(again),
	                                     .address = server_address(false)};

	rig_shake(rig, rig_peer(rig, false), (struct test_packet){0});
	say(rig, half_open, .flags = SYN, .at = -1);
	cr_assert_eq(sockrx_listen(rig->stack, &again, &rig->listeners[0]), -EADDRINUSE);
	sockrx_listener_close(rig->listeners[0]);
	cr_assert(rig_poll(rig).flags & RST);
	rig_forget(rig);
	cr_assert(say(rig, half_open, 0).flags & RST);
	cr_assert_eq(say(rig, accepted, .length = 10).ack, 10);
	cr_assert(say(rig, rig_peer(rig, false), .flags = SYN).flags & RST);
	cr_assert_eq(sockrx_listen(rig->stack, &again, &rig->listeners[0]), 0);
	rig_connect(rig);
	rig_finish(rig);
}

Test(closing, a_half_closed_socket_still_receives_and_then_waits)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	sockrx_shutdown(peer->socket, SHUT_WR);
	cr_assert(rig_poll(rig).flags & FIN);
	cr_assert_eq(sockrx_send(peer->socket, "x", 1, 0), -EPIPE);
	say(rig, peer, .ack = 1, .length = 10);
	cr_assert_str_eq(sockrx_state(peer->socket), "FIN-WAIT-2");
	cr_assert_eq(say(rig, peer, .ack = 1, .at = 10, .flags = FIN).ack, 11);
	rig_expect_bytes(peer, 0, 10);
	sockrx_close(peer->socket);
	say(rig, peer, .at = 11, .flags = RST);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_CONNECTIONS), 0);
	rig_forget(rig);
	cr_assert_eq(say(rig, peer, .ack = 1, .at = 10, .flags = FIN).ack, 11);
	rig_wait(rig, 59 * SECONDS);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_TIME_WAIT), 1);
	rig_wait(rig, 2 * SECONDS);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_TIME_WAIT), 0);
	rig_finish(rig);
}

Test(closing, a_simultaneous_close_ends_in_time_wait_which_a_new_syn_reopens)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	sockrx_shutdown(peer->socket, SHUT_WR);
	rig_poll(rig);
	say(rig, peer, .flags = FIN);
	cr_assert_str_eq(sockrx_state(peer->socket), "CLOSING");
	say(rig, peer, .at = 1, .ack = 1);
	cr_assert_str_eq(sockrx_state(peer->socket), "TIME-WAIT");
	cr_assert_eq(say(rig, peer, .at = -1, .flags = SYN).flags, ACK);
	peer->isn += 100000;
	rig_shake(rig, peer, (struct test_packet){0});
	rig_accept(rig, peer);
	rig_finish(rig);
}

Test(closing, a_passive_close_sends_what_was_queued_and_leaves_nothing)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .flags = FIN, .window = ZERO_WINDOW);
	rig_write(rig, peer, 0, 100);
	sockrx_close(peer->socket);
	cr_assert_eq(rig_poll(rig).flags, ACK);
	struct test_packet reply = say(rig, peer, .at = 1);

	cr_assert(reply.length == 100 && reply.flags & FIN);
	say(rig, peer, .at = 1, .ack = 101);
	cr_assert_eq(sockrx_deadline(sockrx_worker(rig->stack, 0)), SOCKRX_NEVER);
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_CONNECTIONS), 0);
	rig_finish(rig);
}

Test(closing, bytes_that_nobody_will_read_draw_a_reset)
{
	struct tcp_rig *rig = rig_start();
	struct peer *before = rig_connect(rig), *after = rig_connect(rig);

	say(rig, before, .length = 10);
	sockrx_close(before->socket);
	cr_assert(rig_poll(rig).flags & RST);
	sockrx_close(after->socket);
	cr_assert(rig_poll(rig).flags & FIN);
	cr_assert(say(rig, after, .length = 10).flags & RST);
	rig_finish(rig);
}

Test(closing, a_closed_socket_does_not_wait_for_ever)
{
	struct tcp_rig *rig = rig_start();
	struct peer *no_fin = rig_connect(rig), *no_window = rig_connect(rig);

	say(rig, no_window, .window = ZERO_WINDOW);
	rig_write(rig, no_window, 0, 100);
	sockrx_close(no_fin->socket);
	sockrx_close(no_window->socket);
	rig_poll(rig);
	say(rig, no_fin, .ack = 1);
	for (int i = 0; i < 60; i++) {
		rig_wait(rig, 10 * SECONDS);
		say(rig, no_window, .window = ZERO_WINDOW);
	}
	cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_CONNECTIONS), 0);
	rig_finish(rig);
}
