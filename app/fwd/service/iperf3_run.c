/* An iperf3 test from its start to its results: the time that it omits, and how much it sends. */
#include "fwd/base/clock.h"
#include "service/iperf3.h"

#define TICK (25 * NANOSECONDS_PER_MILLISECOND)
#define TOP_UP_PATIENCE (100 * NANOSECONDS_PER_MILLISECOND)
#define NO_LIMIT (UINT64_C(1) << 62)

/*
 * The client ends a test of --bytes or --blockcount once it has counted that much. It comes short
 * if datagrams are lost, or if bytes arrive before its own omitting ends, and would wait for ever.
 */
static bool may_need_more(const struct iperf3_test *test)
{
	const struct iperf3_request *request = &test->request;

	return request->server_sends && request->blocks != 0 && !test->is_omitting &&
	       (request->is_udp || request->omitted_seconds > 0);
}

static uint64_t omitting_ends_at(const struct iperf3_test *test)
{
	return test->started_at + test->request.omitted_seconds * NANOSECONDS_PER_SECOND;
}

/* When the client is given up, or 0. */
static uint64_t overdue_at(const struct iperf3_test *test)
{
	const uint64_t length = test->request.seconds * NANOSECONDS_PER_SECOND;

	return length != 0 ? omitting_ends_at(test) + length + IPERF3_PATIENCE : 0;
}

static void set_timer(struct iperf3_test *test, uint64_t now)
{
	uint64_t due = may_need_more(test) ? now + TICK : overdue_at(test);

	session_set_timer(&test->control->session,
	                  test->is_omitting ? omitting_ends_at(test) : due);
}

static void allow(struct iperf3_test *test, uint64_t blocks, uint64_t now)
{
	test->allowance = blocks;
	test->sending_at = now;
	test->transport->allow(test, blocks);
}

static void begin_counting(struct iperf3_test *test, uint64_t now)
{
	test->is_omitting = false;
	test->counted_from = now;
	getrusage(RUSAGE_SELF, &test->usage);
	if (test->request.omitted_seconds > 0)
		test->transport->total(test, test->omitted);
	test->top_up = test->request.blocks / 64 + 1;
	allow(test, test->request.blocks ?: NO_LIMIT, now);
}

void iperf3_start(struct iperf3_test *test, uint64_t now)
{
	test->started_at = test->counted_from = now;
	test->is_omitting = test->request.omitted_seconds > 0;
	if (test->is_omitting)
		allow(test, NO_LIMIT, now);
	else
		begin_counting(test, now);
	set_timer(test, now);
}

/* Sends a little more to a client that has had time to end the test, and twice that next time. */
static void top_up(struct iperf3_test *test, uint64_t now)
{
	const uint64_t rtt = sockrx_get(test->control->session.socket, SOCKRX_RTT_NS);

	if (!test->transport->has_sent_all(test)) {
		test->sending_at = now;
	} else if (now - test->sending_at >= TOP_UP_PATIENCE + 2 * rtt) {
		allow(test, test->top_up, now);
		test->top_up = RTE_MIN(2 * test->top_up, test->request.blocks);
	}
}

bool iperf3_on_timer(struct iperf3_test *test, uint64_t now)
{
	if (overdue_at(test) != 0 && now >= overdue_at(test))
		return false;
	if (test->is_omitting)
		begin_counting(test, now);
	else if (may_need_more(test))
		top_up(test, now);
	set_timer(test, now);
	return true;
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
	results->count = test->transport->total(test, results->streams);
	for (unsigned i = 0; i < results->count; i++) {
		const struct iperf3_result *omitted = &test->omitted[i];
		struct iperf3_result *result = &results->streams[i];

		result->seconds = seconds;
		result->bytes -= RTE_MIN(omitted->bytes, result->bytes);
		result->retransmissions -=
			RTE_MIN(omitted->retransmissions, result->retransmissions);
		result->omitted_datagrams = omitted->datagrams;
		result->lost -= RTE_MIN(omitted->lost, result->lost);
		result->reordered -= omitted->reordered;
		result->duplicates -= omitted->duplicates;
	}
}
