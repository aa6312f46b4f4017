/* The TCP streams of an iperf3 test: moving their bytes, and counting them. */
#include <rte_random.h>

#include "fwd/base/clock.h"
#include "service/iperf3.h"

/*
 * What the streams send: random, so that no link can compress it, and static, as workers may read
 * it after its service has gone.
 */
static uint64_t filler[(128 << 10) / sizeof(uint64_t)];

const uint8_t *iperf3_filler(void)
{
	if (filler[0] == 0) {
		for (size_t i = 0; i < RTE_DIM(filler); i++)
			filler[i] = rte_rand() | 1;
	}
	return (const uint8_t *)filler;
}

void iperf3_add_stream(struct iperf3_test *test, struct iperf3_session *stream)
{
	unsigned at = test->stream_count++;

	for (; at > 0 && test->streams[at - 1]->session.serial > stream->session.serial; at--)
		test->streams[at] = test->streams[at - 1];
	test->streams[at] = stream;
	stream->test = test;
	session_set_timer(&stream->session, 0);
	session_await(&stream->session, 0);
}

/* The blocks that it has begun to queue. */
static uint64_t blocks_begun(const struct iperf3_session *stream)
{
	return (stream->queued + stream->test->request.block - 1) / stream->test->request.block;
}

static bool knows_its_senders(const struct iperf3_test *test)
{
	return !test->request.client_sends || test->heard_count >= test->request.parallel;
}

/* Sends on the streams that the client does not, once it is known which those are. */
static void allow(struct iperf3_test *test, uint64_t blocks)
{
	for (unsigned i = 0, senders = 0; i < test->stream_count; i++) {
		struct iperf3_session *stream = test->streams[i];

		stream->sends = knows_its_senders(test) && !stream->was_heard;
		if (!stream->sends) {
			session_await(&stream->session, SOCKRX_READABLE);
		} else if (test->phase == AWAITING_END) {
			stream->limit = blocks_begun(stream) +
			                iperf3_blocks_of_stream(test, blocks, senders++);
			session_await(&stream->session, SOCKRX_WRITABLE);
		}
	}
}

/* The bytes that it may still queue, as far as one call could take them. */
static size_t bytes_allowed(const struct iperf3_session *stream)
{
	const uint64_t block = stream->test->request.block;
	const uint64_t blocks = RTE_MIN(stream->limit - stream->queued / block, sizeof(filler));

	return RTE_MIN(blocks * block - stream->queued % block, sizeof(filler));
}

static bool has_sent_all(const struct iperf3_test *test)
{
	bool all = knows_its_senders(test);

	for (unsigned i = 0; i < test->stream_count; i++) {
		const struct iperf3_session *stream = test->streams[i];

		all &= !stream->sends ||
		       (bytes_allowed(stream) == 0 &&
		        sockrx_get(stream->session.socket, SOCKRX_UNACKED_BYTES) == 0);
	}
	return all;
}

/*
 * Notes that the client sends on this stream. With --bidir it opens those first, but handshakes on
 * two workers may finish out of order, so only arriving data tells which they are.
 */
static void note_heard(struct iperf3_session *stream)
{
	struct iperf3_test *test = stream->test;

	if (stream->was_heard)
		return;
	stream->was_heard = true;
	if (++test->heard_count == test->request.parallel)
		allow(test, test->allowance);
}

/* Sends a FIN, which frees a client that is waiting for the rest of a block. */
static void stop(struct iperf3_test *test)
{
	for (unsigned i = 0; i < test->stream_count; i++) {
		struct service_session *session = &test->streams[i]->session;

		if (!test->streams[i]->sends)
			continue;
		sockrx_shutdown(session->socket, SHUT_WR);
		session_set_timer(session, 0);
		session_await(session, 0);
	}
}

/* Returns as sockrx_send does. */
static ssize_t send_filler(const struct service_session *session, size_t size)
{
	if (session->service->settings.send == SEND_COPY || size < SOCKRX_REFERENCE_COST)
		return sockrx_send(session->socket, filler, size, SOCKRX_DONTWAIT);
	return sockrx_send_reference(session->socket, filler, size, SOCKRX_DONTWAIT, NULL, NULL)
	               ?: (ssize_t)size;
}

static void send_some(struct iperf3_session *stream)
{
	const struct iperf3_test *test = stream->test;
	struct service_session *session = &stream->session;
	double rate = test->request.bit_rate / CHAR_BIT;
	double ahead = rate == 0 ? 0
	                         : stream->queued / rate -
	                                   seconds_between(test->started_at, session->reader->now);
	size_t size = bytes_allowed(stream);
	ssize_t sent;

	if (size == 0) {
		session_await(session, 0);
		return;
	}
	if (ahead > 0) {
		session_await(session, 0);
		session_set_timer(session, session->reader->now + NANOSECONDS_PER_MILLISECOND +
		                                   (uint64_t)(ahead * NANOSECONDS_PER_SECOND));
		return;
	}
	sent = send_filler(session, rate == 0 ? size : RTE_MIN(size, test->request.block));
	stream->queued += RTE_MAX(sent, 0);
	session_await(session, sent > 0 || sent == -EAGAIN ? SOCKRX_WRITABLE : 0);
}

void iperf3_serve_stream(struct iperf3_session *stream, uint32_t events)
{
	ssize_t size;

	if (stream->sends) {
		send_some(stream);
		return;
	}
	size = session_discard(&stream->session, events);
	if (size > 0)
		note_heard(stream);
	else if (size != -EAGAIN)
		session_await(&stream->session, 0);
}

/*
 * Bytes count once TCP has them, from either side.
 * Acknowledgements may trail the client's count.
 */
static struct iperf3_result totals_of(const struct iperf3_session *stream)
{
	uint64_t values[SOCKRX_COUNTERS];

	sockrx_socket_counters(stream->session.socket, values, SOCKRX_COUNTERS);
	return (struct iperf3_result){
		.server_sends = stream->sends,
		.bytes = values[SOCKRX_BYTES_RECEIVED] - IPERF3_COOKIE_BYTES +
	                 values[SOCKRX_BYTES_WRITTEN],
		.retransmissions = values[SOCKRX_RETRANSMISSIONS],
	};
}

static bool has_received_all(const struct iperf3_test *test)
{
	uint64_t bytes = 0;

	for (unsigned i = 0; i < test->stream_count; i++)
		bytes += test->streams[i]->sends ? 0 : totals_of(test->streams[i]).bytes;
	return bytes >= test->sent.bytes;
}

static unsigned total(const struct iperf3_test *test, struct iperf3_result *results)
{
	unsigned count = 0;

	for (int sends = false; sends <= true; sends++) {
		for (unsigned i = 0; i < test->stream_count; i++) {
			if (test->streams[i]->sends == sends)
				results[count++] = totals_of(test->streams[i]);
		}
	}
	return count;
}

const struct iperf3_transport iperf3_streams = {
	.allow = allow,
	.has_sent_all = has_sent_all,
	.stop = stop,
	.has_received_all = has_received_all,
	.total = total,
};
