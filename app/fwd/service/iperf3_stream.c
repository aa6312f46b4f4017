/* The streams of an iperf3 test: moving their bytes, and counting them. */
#include <rte_random.h>

#include "fwd/base/clock.h"
#include "service/iperf3.h"

/*
 * What the streams send: random, so that no link can compress it, and static, as workers may read
 * it after its service has gone.
 */
static uint64_t filler[(128 << 10) / sizeof(uint64_t)];

void iperf3_make_filler(void)
{
	if (filler[0] != 0)
		return;
	for (size_t i = 0; i < RTE_DIM(filler); i++)
		filler[i] = rte_rand() | 1;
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

static void send_on_the_silent(const struct iperf3_test *test)
{
	for (unsigned i = 0; i < test->stream_count; i++) {
		struct iperf3_session *stream = test->streams[i];

		stream->sends = !stream->was_heard;
		if (stream->sends && test->phase == AWAITING_END)
			session_await(&stream->session, SOCKRX_WRITABLE);
	}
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
		send_on_the_silent(test);
}

void iperf3_start_streams(struct iperf3_test *test, uint64_t now)
{
	test->started_at = now;
	iperf3_restart_counts(test, now);
	for (unsigned i = 0; i < test->stream_count; i++)
		session_await(&test->streams[i]->session, SOCKRX_READABLE);
	if (!test->request.client_sends)
		send_on_the_silent(test);
}

/* Sends a FIN, which frees a client that is waiting for the rest of a block. */
void iperf3_stop_streams(const struct iperf3_test *test)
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
	ssize_t sent;

	if (ahead > 0) {
		session_await(session, 0);
		session_set_timer(session, session->reader->now + NANOSECONDS_PER_MILLISECOND +
		                                   (uint64_t)(ahead * NANOSECONDS_PER_SECOND));
		return;
	}
	sent = send_filler(session, rate == 0 ? sizeof(filler)
	                                      : RTE_MIN(sizeof(filler), test->request.block));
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
		.bytes = values[SOCKRX_BYTES_RECEIVED] + values[SOCKRX_BYTES_WRITTEN],
		.retransmissions = values[SOCKRX_RETRANSMISSIONS],
	};
}

void iperf3_restart_counts(struct iperf3_test *test, uint64_t now)
{
	test->counted_from = now;
	getrusage(RUSAGE_SELF, &test->usage);
	for (unsigned i = 0; i < test->stream_count; i++) {
		struct iperf3_result totals = totals_of(test->streams[i]);

		test->streams[i]->uncounted_bytes = totals.bytes;
		test->streams[i]->uncounted_retransmissions = totals.retransmissions;
	}
}

uint64_t iperf3_bytes_received(const struct iperf3_test *test)
{
	uint64_t bytes = 0;

	for (unsigned i = 0; i < test->stream_count; i++)
		bytes += test->streams[i]->sends
		                 ? 0
		                 : totals_of(test->streams[i]).bytes - IPERF3_COOKIE_BYTES;
	return bytes;
}

static double percent_used(struct timeval before, struct timeval after, double seconds)
{
	return 100 * (after.tv_sec - before.tv_sec + (after.tv_usec - before.tv_usec) / 1e6) /
	       seconds;
}

void iperf3_measure(const struct iperf3_test *test, uint64_t now, struct iperf3_results *results)
{
	double seconds = seconds_between(test->counted_from, now + 1);
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	results->user_percent = percent_used(test->usage.ru_utime, usage.ru_utime, seconds);
	results->system_percent = percent_used(test->usage.ru_stime, usage.ru_stime, seconds);
	results->count = 0;
	for (int sends = false; sends <= true; sends++) {
		for (unsigned i = 0; i < test->stream_count; i++) {
			const struct iperf3_session *stream = test->streams[i];
			struct iperf3_result result = totals_of(stream);

			if (stream->sends != sends)
				continue;
			result.bytes -= stream->uncounted_bytes;
			result.retransmissions -= stream->uncounted_retransmissions;
			result.seconds = seconds;
			results->streams[results->count++] = result;
		}
	}
}
