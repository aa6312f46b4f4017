/* The socket half's contracts. A call that wrongly slept here would hang the test. */
#include <sys/epoll.h>
#include <unistd.h>

#include <criterion/criterion.h>

#include "rig.h"

enum {
	ROOM = 1 << 16
};

static struct tcp_rig *start_in(enum sockrx_receive receive, uint32_t flags)
{
	return rig_start_with((struct sockrx_config){.flags = flags},
	                      (struct sockrx_listen_config){.receive = receive, .rcvbuf = 32768});
}

static void send_segments(struct tcp_rig *rig, struct peer *peer, int64_t at, unsigned count)
{
	struct test_packet burst[RIG_HISTORY];

	for (unsigned i = 0; i < count; i++)
		burst[i] = (struct test_packet){.at = at + i * MSS, .length = MSS};
	rig_burst(rig, peer, burst, count);
}

Test(locks, a_stream_read_takes_one_and_a_generic_read_n_plus_two)
{
	for (int receive = SOCKRX_STREAM; receive <= SOCKRX_GENERIC; receive++) {
		struct tcp_rig *rig = start_in(receive, 0);
		struct peer *peer = rig_connect(rig);
		unsigned reads = 0;

		for (int64_t mbufs = 1, at = 0; mbufs <= 20; at += mbufs++ * MSS, reads++) {
			uint64_t before = rig_counter(rig, SOCKRX_READ_LOCKS);

			send_segments(rig, peer, at, mbufs);
			cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_MBUFS), (uint64_t)mbufs);
			rig_expect_bytes(peer, at, mbufs * MSS);
			cr_assert_eq(rig_counter(rig, SOCKRX_READ_LOCKS) - before,
			             (uint64_t)(receive == SOCKRX_STREAM ? 1 : mbufs + 2));
			rig_poll(rig);
		}
		cr_assert_eq(rig_counter(rig, SOCKRX_READS), reads);
		cr_assert_eq(rig_counter(rig, SOCKRX_WORKER_LOCKS),
		             receive == SOCKRX_STREAM ? 0 : reads);
		rig_finish(rig);
	}
}

Test(lro, a_burst_is_published_and_acknowledged_once_unless_switched_off)
{
	for (int off = 0; off < 2; off++) {
		struct tcp_rig *rig = start_in(SOCKRX_STREAM, off ? SOCKRX_NO_LRO : 0);

		send_segments(rig, rig_connect(rig), 0, 20);
		cr_assert_eq(rig_counter(rig, SOCKRX_APPENDS), off ? 20 : 1);
		cr_assert(off ? rig->sent_count >= 10 : rig->sent_count == 1);
		rig_finish(rig);
	}
}

Test(recv, waitall_with_dontwait_or_peek_neither_sleeps_nor_repeats)
{
	uint8_t buffer[ROOM];

	for (int receive = SOCKRX_STREAM; receive <= SOCKRX_GENERIC; receive++) {
		struct tcp_rig *rig = start_in(receive, 0);
		struct peer *peer = rig_connect(rig);
		struct sockrx_socket *socket = peer->socket;
		int hurried = SOCKRX_WAITALL | SOCKRX_DONTWAIT;

		cr_assert_eq(sockrx_recv(socket, buffer, 0, SOCKRX_WAITALL), 0);
		cr_assert_eq(sockrx_recv(socket, buffer, ROOM, hurried), -EAGAIN);
		send_segments(rig, peer, 0, 2);
		cr_assert_eq(sockrx_recv(socket, buffer, ROOM, hurried | SOCKRX_PEEK), 2 * MSS);
		cr_assert_eq(sockrx_recv(socket, buffer, 100, SOCKRX_WAITALL), 100);
		cr_assert_eq(sockrx_recv(socket, buffer, ROOM, hurried), 2 * MSS - 100);
		cr_assert(pattern_matches(buffer, 100, 2 * MSS - 100));

		int64_t queued = rig_fill_window(rig, peer, 2 * MSS) - 2 * MSS;

		cr_assert_eq(sockrx_recv(socket, buffer, ROOM, SOCKRX_WAITALL | SOCKRX_PEEK),
		             queued);
		cr_assert(pattern_matches(buffer, 2 * MSS, queued));
		rig_expect_bytes(peer, 2 * MSS, queued);
		rig_finish(rig);
	}
}

Test(recv, a_timeout_gives_what_there_is)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	uint8_t buffer[ROOM];

	cr_assert_eq(sockrx_set(peer->socket, SOCKRX_RECV_TIMEOUT_NS, MS), 0);
	cr_assert_eq(sockrx_set(peer->socket, SOCKRX_LOW_WATER, 1000), 0);
	cr_assert_eq(sockrx_recv(peer->socket, buffer, ROOM, 0), -EAGAIN);
	say(rig, peer, .length = 10);
	cr_assert_eq(sockrx_recv(peer->socket, buffer, ROOM, SOCKRX_WAITALL), 10);
	sockrx_set(peer->socket, SOCKRX_RECV_TIMEOUT_NS, SOCKRX_FOREVER);
	sockrx_shutdown(peer->socket, SHUT_RD);
	cr_assert_eq(sockrx_recv(peer->socket, buffer, ROOM, 0), 0);
	rig_finish(rig);
}

Test(recv, a_loan_is_the_mbufs_themselves_and_may_be_partly_kept)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct iovec pieces[2];
	unsigned count = RTE_DIM(pieces);

	send_segments(rig, peer, 0, 3);
	cr_assert_eq(sockrx_borrow(peer->socket, pieces, &count, 0), 2 * MSS);
	cr_assert(count == 2 && pattern_matches(pieces[1].iov_base, MSS, pieces[1].iov_len));
	cr_assert_eq(rig_counter(rig, SOCKRX_BYTES_COPIED), 0);
	cr_assert_eq(rig_try_read(peer), -EAGAIN);
	say(rig, peer, .at = 3 * MSS, .flags = RST);
	cr_assert_eq(rte_mempool_in_use_count(rig->pool), 3);
	cr_assert_eq(sockrx_release(peer->socket, 2 * MSS + 1), -EINVAL);
	cr_assert_eq(sockrx_release(peer->socket, MSS + 1), 0);
	cr_assert_eq(sockrx_release(peer->socket, 0), -EINVAL);
	rig_expect_bytes(peer, MSS + 1, 2 * MSS - 1);
	rig_finish(rig);
}

Test(worker, a_read_wakes_it_once_and_an_idle_one_knows_its_next_timer)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	const struct sockrx_worker *worker = sockrx_worker(rig->stack, 0);

	say(rig, peer, .length = 2);
	cr_assert_gt(sockrx_deadline(worker), rig->now);
	cr_assert(rig_try_read(peer) == 1 && rig_try_read(peer) == 1);
	cr_assert(rig->wakes == 1 && sockrx_deadline(worker) == 0);
	rig_wait(rig, 2 * SECONDS);
	cr_assert_eq(sockrx_deadline(worker), rig->now + 58 * SECONDS);
	rig_finish(rig);
}

static uint32_t events_for(struct sockrx_poller *poller, const void *context)
{
	struct sockrx_event event;

	if (sockrx_poller_wait(poller, &event, 1, 0) == 0)
		return 0;
	cr_assert_eq(event.context, context);
	return event.events;
}

Test(poller, it_reports_levels_from_the_low_water_mark)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);
	struct sockrx_poller *poller;

	cr_assert_eq(sockrx_poller_create(rig->stack, &poller), 0);
	sockrx_watch_listener(rig->listeners[0], poller, rig);
	cr_assert_eq(events_for(poller, rig), 0);
	rig_shake(rig, peer, (struct test_packet){0});
	cr_assert_eq(events_for(poller, rig), SOCKRX_READABLE);
	rig_accept(rig, peer);
	sockrx_watch(peer->socket, poller, SOCKRX_READABLE, peer);
	sockrx_set(peer->socket, SOCKRX_LOW_WATER, 100);
	say(rig, peer, .length = 99);
	cr_assert_eq(events_for(poller, peer), 0);
	say(rig, peer, .at = 99, .length = 1);
	cr_assert_eq(events_for(poller, peer), SOCKRX_READABLE);
	cr_assert_eq(events_for(poller, peer), SOCKRX_READABLE);
	rig_expect_bytes(peer, 0, 100);
	sockrx_poller_interrupt(poller);
	cr_assert_eq(sockrx_poller_wait(poller, &(struct sockrx_event){0}, 1, SOCKRX_FOREVER), 0);
	say(rig, peer, .at = 100, .flags = RST);
	cr_assert_eq(events_for(poller, peer), SOCKRX_READABLE | SOCKRX_FAILED);
	sockrx_close(peer->socket);
	cr_assert_eq(events_for(poller, peer), 0);
	sockrx_poller_close(poller);
	rig_finish(rig);
}

Test(poller, a_full_send_buffer_is_writable_when_half_has_drained)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.sndbuf = 8000});
	struct peer *peer = rig_connect(rig);
	struct sockrx_poller *poller;

	cr_assert_eq(sockrx_poller_create(rig->stack, &poller), 0);
	sockrx_watch(peer->socket, poller, SOCKRX_WRITABLE, peer);
	rig_write(rig, peer, 0, 8000);
	cr_assert_eq(sockrx_send(peer->socket, "x", 1, SOCKRX_DONTWAIT), -EAGAIN);
	say(rig, peer, .ack = 3999);
	cr_assert_eq(events_for(poller, peer), 0);
	say(rig, peer, .ack = 4000);
	cr_assert_eq(events_for(poller, peer), SOCKRX_WRITABLE);
	rig_finish(rig);
}

Test(stats, a_listener_keeps_the_totals_of_its_own_closed_sockets)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct sockrx_address expected = client_address(peer),
			      got = sockrx_peer_address(peer->socket);
	uint64_t socket[SOCKRX_COUNTERS], own[SOCKRX_COUNTERS], other[SOCKRX_COUNTERS];

	cr_assert_arr_eq(&got, &expected, sizeof(got));
	say(rig, peer, .length = 100);
	rig_expect_bytes(peer, 0, 100);
	rig_poll(rig);
	sockrx_socket_counters(peer->socket, socket, SOCKRX_COUNTERS);
	sockrx_close(peer->socket);
	sockrx_listener_counters(rig->listeners[0], own, SOCKRX_COUNTERS);
	sockrx_listener_counters(rig->listeners[1], other, SOCKRX_COUNTERS);
	cr_assert(own[SOCKRX_BYTES_READ] == 100 && own[SOCKRX_BYTES_RECEIVED] == 100);
	for (unsigned i = 0; i < SOCKRX_COUNTERS; i++)
		cr_assert(own[i] == socket[i] && other[i] == 0 && sockrx_counter_help(i));
	cr_assert_null(sockrx_counter_name(SOCKRX_COUNTERS));
	rig_finish(rig);
}

Test(config, a_problem_is_named)
{
	struct sockrx_prefix host_bits = {AF_INET, 15, {198, 19}};
	struct sockrx_listen_config config = {.size = sizeof(config),
	                                      .address = server_address(false)};

	cr_assert_null(sockrx_listen_problem(&config));
	config.allow = &host_bits;
	config.allow_count = 1;
	cr_assert(strstr(sockrx_listen_problem(&config), "host bits"));
	config.rcvbuf = 100;
	cr_assert(strstr(sockrx_listen_problem(&config), "rcvbuf"));
	config.size += 8;
	cr_assert(strstr(sockrx_listen_problem(&config), "compile again"));
	cr_assert(strstr(sockrx_config_problem(&(struct sockrx_config){0}), "size"));
}

static bool is_readable(int epoll)
{
	struct epoll_event event;

	return epoll_wait(epoll, &event, 1, 0) == 1;
}

Test(descriptor, is_readable_from_an_event_until_the_poller_has_none)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct sockrx_poller *poller;
	struct sockrx_event event;
	int epoll = epoll_create1(0);

	cr_assert_eq(sockrx_poller_create(rig->stack, &poller), 0);
	sockrx_watch(peer->socket, poller, SOCKRX_READABLE, peer);
	say(rig, peer, .length = 10);
	cr_assert_eq(epoll_ctl(epoll, EPOLL_CTL_ADD, sockrx_poller_fd(poller),
	                       &(struct epoll_event){.events = EPOLLIN}),
	             0);
	for (int64_t at = 0; at < 30; at += 10) {
		cr_assert(is_readable(epoll) && sockrx_poller_wait(poller, &event, 1, 0) == 1);
		cr_assert(is_readable(epoll));
		rig_expect_bytes(peer, at, 10);
		cr_assert(sockrx_poller_wait(poller, &event, 1, 0) == 0 && !is_readable(epoll));
		if (at < 20)
			say(rig, peer, .at = at + 10, .length = 10);
	}
	sockrx_poller_interrupt(poller);
	cr_assert(is_readable(epoll));
	cr_assert(sockrx_poller_wait(poller, &event, 1, 0) == 0 && !is_readable(epoll));
	sockrx_watch(peer->socket, NULL, 0, NULL);
	sockrx_stop(rig->stack);
	cr_assert(is_readable(epoll));
	close(epoll);
	rig_finish(rig);
}

Test(gathering, pieces_leave_in_full_segments_as_far_as_they_fit)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.sndbuf = 4096});
	struct peer *peer = rig_connect(rig);
	uint8_t bytes[5000];
	struct iovec pieces[] = {
		{NULL, 0}, {bytes, 10}, {NULL, 0}, {bytes + 10, 3000}, {bytes + 3010, 1990}};
	struct iovec endless[] = {{bytes, SIZE_MAX}, {bytes, 2}};

	pattern_fill(bytes, 0, sizeof(bytes));
	cr_assert_eq(sockrx_sendv(peer->socket, pieces, 1, 0), 0);
	cr_assert_eq(sockrx_sendv(peer->socket, endless, 2, 0), -EINVAL);
	cr_assert_eq(sockrx_sendv(peer->socket, pieces, RTE_DIM(pieces), SOCKRX_DONTWAIT), 4096);
	rig_poll(rig);
	cr_assert(rig->sent_count == 3 && rig->sent[0].length == MSS);
	cr_assert_eq(sockrx_sendv(peer->socket, pieces, RTE_DIM(pieces), SOCKRX_DONTWAIT), -EAGAIN);
	rig_finish(rig);
}

Test(pending_error, shows_before_the_last_bytes_are_read_and_stays)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);

	say(rig, peer, .length = 10);
	cr_assert_eq(sockrx_error(peer->socket), 0);
	say(rig, peer, .at = 10, .flags = RST);
	cr_assert_eq(sockrx_error(peer->socket), -ECONNRESET);
	rig_expect_bytes(peer, 0, 10);
	cr_assert_eq(sockrx_error(peer->socket), -ECONNRESET);
	rig_finish(rig);
}
