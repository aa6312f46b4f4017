/* What sockrx_classify tells a firewall. */
#include <criterion/criterion.h>

#include "rig.h"

/* Frees the packet. Each worker, and a thread that is none, must give the same answer. */
static enum sockrx_class class_of_mbuf(struct tcp_rig *rig, struct rte_mbuf *mbuf)
{
	enum sockrx_class class = sockrx_classify(rig->stack, NULL, mbuf, rig->now);

	for (unsigned i = 0; i < rig->workers; i++)
		cr_assert_eq(
			sockrx_classify(rig->stack, sockrx_worker(rig->stack, i), mbuf, rig->now),
			class);
	cr_assert_eq(class != SOCKRX_CLASS_FOREIGN, sockrx_owns(rig->stack, mbuf));
	rte_pktmbuf_free(mbuf);
	return class;
}

#define class_of(rig, peer, ...) \
	class_of_mbuf(rig, packet_build((rig)->pool, peer, &(struct test_packet){__VA_ARGS__}))

static enum sockrx_class class_of_too_big(struct tcp_rig *rig, const struct peer *peer)
{
	return class_of_mbuf(rig, packet_build_too_big(rig->pool, peer, 0, 1300));
}

static struct tcp_rig *start_two_workers(struct sockrx_config config)
{
	config.workers = 2;
	return rig_start_with(config, (struct sockrx_listen_config){0});
}

Test(classify, a_connection_is_established_from_its_syn_to_the_end_of_time_wait)
{
	for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
		struct tcp_rig *rig = start_two_workers((struct sockrx_config){0});
		struct peer *peer = rig_peer(rig, ipv6);

		cr_assert_eq(class_of(rig, peer, .flags = SYN, .at = -1), SOCKRX_CLASS_NEW);
		cr_assert_eq(class_of(rig, peer, 0), SOCKRX_CLASS_STRAY);
		cr_assert_eq(class_of_too_big(rig, peer), SOCKRX_CLASS_STRAY);
		cr_assert_eq(rig_counter(rig, SOCKRX_SEGMENTS_IN), 0);

		say(rig, peer, .flags = SYN, .at = -1);
		cr_assert_eq(class_of(rig, peer, 0), SOCKRX_CLASS_ESTABLISHED);
		say(rig, peer, 0);
		rig_accept(rig, peer);
		cr_assert_eq(class_of(rig, peer, .length = 10), SOCKRX_CLASS_ESTABLISHED);
		cr_assert_eq(class_of(rig, peer, .flags = RST), SOCKRX_CLASS_ESTABLISHED);
		cr_assert_eq(class_of_too_big(rig, peer), SOCKRX_CLASS_RELATED);
		cr_assert_eq(class_of(rig, rig_peer(rig, ipv6), 0), SOCKRX_CLASS_STRAY);

		sockrx_close(peer->socket);
		rig_poll(rig);
		say(rig, peer, .ack = 1, .flags = FIN);
		cr_assert_eq(sockrx_gauge(rig->stack, SOCKRX_TIME_WAIT), 1);
		cr_assert_eq(class_of(rig, peer, .ack = 1, .flags = FIN), SOCKRX_CLASS_ESTABLISHED);
		cr_assert_eq(class_of(rig, peer, .flags = SYN, .at = 9999), SOCKRX_CLASS_NEW);
		rig_wait(rig, 61 * SECONDS);
		cr_assert_eq(class_of(rig, peer, .ack = 1, .flags = FIN), SOCKRX_CLASS_STRAY);
		rig_finish(rig);
	}
}

Test(classify, only_an_ack_with_a_valid_cookie_is_established)
{
	struct tcp_rig *rig = start_two_workers((struct sockrx_config){.max_half_open = 1});
	struct peer *peer = rig_peer(rig, false);

	say(rig, rig_peer(rig, false), .flags = SYN, .at = -1);
	say(rig, peer, .flags = SYN, .at = -1);
	cr_assert_eq(rig_counter(rig, SOCKRX_COOKIES_SENT), 1);
	cr_assert_eq(class_of(rig, peer, 0), SOCKRX_CLASS_ESTABLISHED);
	cr_assert_eq(class_of(rig, peer, .ack = 256), SOCKRX_CLASS_STRAY);
	cr_assert_eq(class_of(rig, peer, .flags = RST | ACK), SOCKRX_CLASS_STRAY);
	cr_assert_eq(rig_counter(rig, SOCKRX_COOKIES_ACCEPTED), 0);
	rig_wait(rig, 129 * SECONDS);
	cr_assert_eq(class_of(rig, peer, 0), SOCKRX_CLASS_STRAY);
	rig_finish(rig);
}

Test(classify, what_could_open_no_connection_is_not_new)
{
	enum {
		FRAGMENT = 6,
		MORE_FRAGMENTS = 0x20
	};
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_peer(rig, false);
	struct rte_mbuf *part = packet_build(rig->pool, peer, &(struct test_packet){.flags = SYN});

	*rte_pktmbuf_mtod_offset(part, uint8_t *, FRAGMENT) |= MORE_FRAGMENTS;
	cr_assert_eq(class_of_mbuf(rig, part), SOCKRX_CLASS_STRAY);
	cr_assert_eq(class_of(rig, peer, .flags = SYN | FIN), SOCKRX_CLASS_STRAY);
	cr_assert_eq(class_of(rig, peer, .flags = SYN | RST), SOCKRX_CLASS_STRAY);
	cr_assert_eq(class_of(rig, peer, .flags = SYN | ACK), SOCKRX_CLASS_STRAY);
	sockrx_listener_close(rig->listeners[0]);
	cr_assert_eq(class_of(rig, peer, .flags = SYN), SOCKRX_CLASS_FOREIGN);
	rig_finish(rig);
}
