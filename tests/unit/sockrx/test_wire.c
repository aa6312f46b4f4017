/* Unusual and damaged packets. */
#include <netinet/in.h>
#include <stdlib.h>

#include <criterion/criterion.h>

#include "rig.h"

Test(wire, checksums_are_verified_unless_the_nic_vouches)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	static const uint64_t flags[] = {0, RTE_MBUF_F_RX_L4_CKSUM_BAD,
	                                 RTE_MBUF_F_RX_L4_CKSUM_GOOD};

	for (unsigned i = 0; i < RTE_DIM(flags); i++) {
		struct rte_mbuf *mbuf =
			packet_build(rig->pool, peer, &(struct test_packet){.length = 999});

		cr_assert_eq(rig_try_read(peer), -EAGAIN);
		*rte_pktmbuf_mtod_offset(mbuf, uint8_t *, 36) ^= 1;
		mbuf->ol_flags = flags[i];
		rig_input(rig, &mbuf, 1);
	}
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_CHECKSUM), 2);
	rig_expect_bytes(peer, 0, 999);
	rig_finish(rig);
}

Test(wire, a_truncated_packet_is_dropped_at_every_length)
{
	struct tcp_rig *rig = rig_start();
	unsigned dropped = 0;

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct peer *peer = rig_peer(rig, ipv6);

		for (unsigned cut = 1; cut <= 62U + 20 * ipv6; cut++, dropped++) {
			struct rte_mbuf *mbuf = packet_build(
				rig->pool, peer,
				&(struct test_packet){.timestamps = true, .length = 10});

			rte_pktmbuf_trim(mbuf, cut);
			rig_input(rig, &mbuf, 1);
		}
	}
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_MALFORMED), dropped);
	cr_assert_eq(rig->sent_count, 0);
	rig_finish(rig);
}

/* Puts eight bytes between the IP and TCP headers: IPv4 options, or an IPv6 header of `kind`. */
static void input_extended(struct tcp_rig *rig, struct peer *peer, uint8_t kind, const char *bytes)
{
	struct rte_mbuf *mbuf = packet_build(rig->pool, peer, &(struct test_packet){.length = 10});
	uint8_t *ip = (uint8_t *)rte_pktmbuf_prepend(mbuf, 8);
	unsigned size = peer->ipv6 ? 40 : 20;

	memmove(ip, ip + 8, size);
	memcpy(ip + size, bytes, 8);
	ip[peer->ipv6 ? 5 : 3] += 8;
	if (peer->ipv6)
		ip[6] = kind;
	else
		ip[0] += 2;
	cr_assert(sockrx_owns(rig->stack, mbuf));
	rig_input(rig, &mbuf, 1);
}

Test(wire, ip_options_are_skipped_and_fragments_dropped)
{
	struct tcp_rig *rig = rig_start();
	struct peer *ipv4 = rig_connect(rig), *ipv6 = rig_peer(rig, true);

	rig_shake(rig, ipv6, (struct test_packet){0});
	rig_accept(rig, ipv6);
	input_extended(rig, ipv4, 0, "\1\1\1\1\1\1\1\1");
	rig_expect_bytes(ipv4, 0, 10);
	input_extended(rig, ipv6, IPPROTO_FRAGMENT, "\6\0\0\1\0\0\0\1");
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_FRAGMENT), 1);
	cr_assert_eq(rig_try_read(ipv6), -EAGAIN);
	input_extended(rig, ipv6, IPPROTO_DSTOPTS, "\6\0\1\4\0\0\0\0");
	rig_expect_bytes(ipv6, 0, 10);
	rig_finish(rig);
}

static struct test_packet any_packet(unsigned *seed, const struct test_packet *last)
{
	static const uint8_t rare_flags[] = {FIN, FIN, SYN, SYN | ACK, RST};
	unsigned flags = rand_r(seed) % 200;
	struct test_packet packet = {
		.flags = flags < RTE_DIM(rare_flags) ? rare_flags[flags] : 0,
		.at = last->ack + (rand_r(seed) % 2 ? 0 : rand_r(seed) % 8000 - 2000),
		.ack = last->at + last->length - (rand_r(seed) % 4 ? rand_r(seed) % 9000 : 0),
		.length = rand_r(seed) % 2 ? 0 : rand_r(seed) % MSS,
		.window = rand_r(seed) % 8 ? rand_r(seed) % 2000 : ZERO_WINDOW,
		.sack_count = rand_r(seed) % 5,
		.piece = rand_r(seed) % 4 ? 0 : 10 + rand_r(seed) % 100,
	};

	for (unsigned i = 0; i < packet.sack_count; i++) {
		packet.sack[i].start = packet.ack + rand_r(seed) % 9000 - 100;
		packet.sack[i].end = packet.sack[i].start + rand_r(seed) % 3000 - 100;
	}
	return packet;
}

Test(wire, a_senseless_peer_corrupts_neither_direction_and_leaks_nothing)
{
	struct tcp_rig *rig = rig_start();
	uint8_t buffer[3000];

	for (unsigned round = 0, seed = 1; round < 500; round++) {
		struct peer *peer = rig_connect(rig);
		int64_t read = 0, written = 0;

		/* A SYN-ACK belongs to another connection, which has taken over from TIME-WAIT. */
		for (int turn = 0; turn < 200 && !(rig->last.flags & (RST | SYN)); turn++) {
			struct test_packet packet = any_packet(&seed, &rig->last);

			rig_burst(rig, peer, &packet, 1);
			ssize_t size = sockrx_recv(peer->socket, buffer, 1 + rand_r(&seed) % 3000,
			                           SOCKRX_DONTWAIT);

			cr_assert(size <= 0 || pattern_matches(buffer, read, size));
			read += RTE_MAX(size, 0);
			pattern_fill(buffer, written, sizeof(buffer));
			size = sockrx_send(peer->socket, buffer, rand_r(&seed) % 3000,
			                   SOCKRX_DONTWAIT);
			written += RTE_MAX(size, 0);
			if (rand_r(&seed) % 100 == 0)
				sockrx_shutdown(peer->socket, SHUT_WR);
			rig_wait(rig, rand_r(&seed) % 20 ? MS : 300 * MS);
		}
		sockrx_abort(peer->socket);
		sockrx_close(peer->socket);
		rig_poll(rig);
	}
	cr_assert_gt(rig_counter(rig, SOCKRX_BYTES_READ), 1000000);
	cr_assert_gt(rig_counter(rig, SOCKRX_BYTES_ACKED), 1000000);
	rig_finish(rig);
}
