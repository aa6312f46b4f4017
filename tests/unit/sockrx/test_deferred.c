/* Checksums that a busy worker leaves to the reader. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include <criterion/criterion.h>

#include "rig.h"

enum {
	RUN = 20,
	START = 1, /* the byte before has been read, so the socket is known to have a reader */
	END = START + RUN * MSS,
	NONE = -1
};

static struct peer *connect_reader(struct tcp_rig *rig, bool ipv6)
{
	struct peer *peer = rig_connect_from(rig, ipv6, 0);

	say(rig, peer, .length = START);
	rig_expect_bytes(peer, 0, START);
	rig_poll(rig);
	return peer;
}

/* Sends one burst of equal segments, with a bit wrong in the one at index `spoilt`. */
static struct test_packet send_run(struct tcp_rig *rig, struct peer *peer, int64_t at,
                                   unsigned count, unsigned length, int spoilt)
{
	struct rte_mbuf *mbufs[64];

	for (unsigned i = 0; i < count; i++)
		mbufs[i] = packet_build(
			rig->pool, peer,
			&(struct test_packet){.at = at + i * length, .length = length});
	if (spoilt != NONE)
		*rte_pktmbuf_mtod_offset(mbufs[spoilt], uint8_t *, mbufs[spoilt]->data_len - 1) ^=
			4;
	return rig_input(rig, mbufs, count);
}

Test(deferred, bytes_are_acknowledged_as_the_reader_checks_them)
{
	struct tcp_rig *rig = rig_start();
	uint8_t bytes[5000];

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct peer *peer = connect_reader(rig, ipv6);

		cr_assert_eq(send_run(rig, peer, START, RUN, MSS, NONE).ack, START);
		cr_assert_eq(sockrx_recv(peer->socket, bytes, sizeof(bytes), 0), sizeof(bytes));
		cr_assert_eq(rig_poll(rig).ack, START + sizeof(bytes));
		rig_expect_bytes(peer, START + sizeof(bytes), END - START - sizeof(bytes));
		cr_assert_eq(rig_poll(rig).ack, END);
	}
	cr_assert_eq(rig_counter(rig, SOCKRX_CHECKS_DEFERRED), 2 * (RUN - 1));
	cr_assert_eq(rig_counter(rig, SOCKRX_BYTES_RECEIVED), 2 * END);
	rig_finish(rig);
}

Test(deferred, the_worker_steps_in_for_a_slow_reader_and_then_does_not_wait_for_it)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = connect_reader(rig, false);

	send_run(rig, peer, START, RUN, MSS, NONE);
	cr_assert_eq(rig_wait(rig, MS / 4).ack, END);
	cr_assert_eq(send_run(rig, peer, END, RUN, MSS, NONE).ack, END + RUN * MSS);
	rig_expect_bytes(peer, START, 2 * RUN * MSS);
	rig_finish(rig);
}

Test(deferred, the_copy_sums_any_length_into_any_alignment)
{
	struct tcp_rig *rig = rig_start();
	static uint8_t bytes[RUN * MSS + 64];

	for (unsigned length = 1025; length < 1025 + 70; length++) {
		struct peer *peer = connect_reader(rig, length % 2);
		uint8_t *to = bytes + length % 37;

		send_run(rig, peer, START, RUN, length, NONE);
		cr_assert_eq(sockrx_recv(peer->socket, to, RUN * length, 0), RUN * length);
		cr_assert(pattern_matches(to, START, RUN * length));
		rig_poll(rig);
	}
	cr_assert_eq(rig_counter(rig, SOCKRX_CHECKS_DEFERRED), 70 * (RUN - 1));
	cr_assert_eq(rig_counter(rig, SOCKRX_DROP_CHECKSUM), 0);
	rig_finish(rig);
}

/* Who finds the wrong checksum. */
enum finder {
	BY_RECV,
	BY_SHORT_RECV,
	BY_PEEK,
	BY_BORROW,
	BY_TIMER,
	BY_FIN,
	FINDERS
};

static void find(struct tcp_rig *rig, struct peer *peer, enum finder finder, int64_t sound)
{
	static uint8_t bytes[RUN * MSS];
	struct iovec pieces[RUN];
	unsigned count = RUN;

	if (finder == BY_SHORT_RECV || finder == BY_PEEK) {
		/* The first ends in the spoilt segment, before its wrong bit. */
		size_t size = finder == BY_PEEK ? sizeof(bytes) : (size_t)sound + 1;

		cr_assert_eq(sockrx_recv(peer->socket, bytes, size, SOCKRX_PEEK), sound);
	} else if (finder == BY_BORROW) {
		cr_assert_eq(sockrx_borrow(peer->socket, pieces, &count, 0), sound);
		sockrx_release(peer->socket, 0);
	} else if (finder == BY_TIMER) {
		rig_wait(rig, MS);
	} else if (finder == BY_FIN) {
		say(rig, peer, .at = END, .flags = FIN);
	}
	rig_expect_bytes(peer, START, sound);
	cr_assert_eq(rig_try_read(peer), -EAGAIN);
}

Test(deferred, a_wrong_segment_is_neither_read_nor_acknowledged_until_it_comes_again)
{
	enum {
		SOUND = 7 * MSS
	};
	struct tcp_rig *rig = rig_start();

	for (enum finder finder = 0; finder < FINDERS; finder++) {
		struct peer *peer = connect_reader(rig, finder % 2);

		send_run(rig, peer, START, RUN, MSS, 7);
		find(rig, peer, finder, SOUND);
		cr_assert_eq(rig_wait(rig, 100 * MS).ack, START + SOUND);
		cr_assert_eq(rig_try_read(peer), -EAGAIN);
		cr_assert_eq(rig_counter(rig, SOCKRX_DROP_CHECKSUM), finder + 1);

		/* In other sizes, and the first of them last. */
		send_run(rig, peer, START + SOUND + 730, 2 * (RUN - 7) - 1, 730, NONE);
		cr_assert_eq(say(rig, peer, .at = START + SOUND, .length = 730).ack,
		             END + (finder == BY_FIN));
		rig_expect_bytes(peer, START + SOUND, END - START - SOUND);
		cr_assert_eq(rig_try_read(peer), finder == BY_FIN ? 0 : -EAGAIN);
	}
	rig_finish(rig);
}

Test(deferred, a_stream_may_end_among_bytes_that_failed_their_check)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = connect_reader(rig, false);

	send_run(rig, peer, START, RUN, MSS, 1);
	cr_assert_eq(say(rig, peer, .at = START + MSS, .length = 10, .flags = FIN).ack,
	             START + MSS + 11);
	rig_expect_bytes(peer, START, MSS + 10);
	cr_assert_eq(rig_try_read(peer), 0);
	sockrx_close(peer->socket);
	cr_assert_eq(rig_poll(rig).flags & (FIN | RST), FIN);
	rig_finish(rig);
}

enum {
	LENGTH = 1200,
	STREAM = 20000 * LENGTH
};

static void *read_stream(void *socket)
{
	static uint8_t bytes[70000];
	unsigned seed = 1;
	int64_t at = START;

	for (ssize_t got; (got = sockrx_recv(socket, bytes, 1 + rand_r(&seed) % sizeof(bytes),
	                                     rand_r(&seed) % 2 ? SOCKRX_WAITALL : 0)) != 0;
	     at += got)
		RTE_VERIFY(got > 0 && pattern_matches(bytes, at, got));
	RTE_VERIFY(at == START + STREAM);
	return NULL;
}

Test(deferred, a_reader_on_its_own_thread_gets_the_exact_stream_through_corruption)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = connect_reader(rig, false);
	int64_t at = START;
	unsigned seed = 1;
	pthread_t reader;

	cr_assert_eq(pthread_create(&reader, NULL, read_stream, peer->socket), 0);
	while (rig->last.ack < START + STREAM) {
		int64_t end = RTE_MIN(rig->last.ack + (rig->last.window << 3), START + STREAM);
		unsigned count = RTE_MIN(RTE_MAX(end - at, 0) / LENGTH, 32);

		if (count > 0) {
			send_run(rig, peer, at, count, LENGTH,
			         rand_r(&seed) % 8 ? NONE : (int)(rand_r(&seed) % count));
			at += count * LENGTH;
		}
		if (count == 0 || rig->last.sack_count || rand_r(&seed) % 4 == 0) {
			/* Go back to the last whole segment that was acknowledged. */
			sched_yield();
			at = rig_wait(rig, SECONDS).ack;
			at -= (at - START) % LENGTH;
			say(rig, peer, .at = rig->last.ack);
		}
	}
	say(rig, peer, .at = START + STREAM, .flags = FIN);
	pthread_join(reader, NULL);
	cr_assert(rig_counter(rig, SOCKRX_CHECKS_DEFERRED) &&
	          rig_counter(rig, SOCKRX_DROP_CHECKSUM));
	rig_finish(rig);
}
