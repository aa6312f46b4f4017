/* A UDP test as its reader sees it: the workers move the datagrams, and this reads their counts. */
#include "fwd/base/clock.h"
#include "service/address.h"
#include "service/iperf3.h"

bool iperf3_open_datagrams(struct iperf3_test *test)
{
	const struct iperf3_request *request = &test->request;
	const struct service_session *control = &test->control->session;
	const struct iperf3_udp_plan plan = {
		.peer = endpoint_from_sockrx(sockrx_peer_address(control->socket)).address,
		.local = endpoint_from_sockrx(sockrx_local_address(control->socket)),
		.inbound = request->client_sends ? request->parallel : 0,
		.outbound = request->server_sends ? request->parallel : 0,
		.length = request->block,
		.has_long_numbers = request->has_long_numbers,
		.bit_rate = request->bit_rate,
		.filler = iperf3_filler(),
	};

	test->udp = iperf3_udp_open(control->service->iperf3, &plan);
	return test->udp != NULL;
}

static struct iperf3_udp_stream *outbound(const struct iperf3_test *test, unsigned index)
{
	return &test->udp->streams[test->udp->plan.inbound + index];
}

static void allow(struct iperf3_test *test, uint64_t blocks)
{
	for (unsigned i = 0; i < test->udp->plan.outbound; i++)
		outbound(test, i)->limit =
			outbound(test, i)->highest + iperf3_blocks_of_stream(test, blocks, i);
}

static bool has_sent_all(const struct iperf3_test *test)
{
	bool all = true;

	for (unsigned i = 0; i < test->udp->plan.outbound; i++)
		all &= outbound(test, i)->highest >= outbound(test, i)->limit;
	return all;
}

static void stop(struct iperf3_test *test)
{
	for (unsigned i = 0; i < test->udp->plan.outbound; i++)
		outbound(test, i)->limit = 0;
}

static bool has_received_all(const struct iperf3_test *test)
{
	bool all = true;

	for (unsigned i = 0; i < test->udp->plan.inbound; i++)
		all &= test->udp->streams[i].received >= test->sent.datagrams[i];
	return all;
}

/* Unlike the stock server, it also counts as lost what the client sent after the last arrival. */
static unsigned total(const struct iperf3_test *test, struct iperf3_result *results)
{
	const struct iperf3_udp_test *udp = test->udp;

	for (unsigned i = 0; i < udp->count; i++) {
		const struct iperf3_udp_stream *stream = &udp->streams[i];
		const bool sends = i >= udp->plan.inbound;
		const uint64_t received = stream->received, highest = stream->highest;
		const uint64_t datagrams =
			sends ? highest : RTE_MAX(highest, test->sent.datagrams[i]);

		results[i] = (struct iperf3_result){
			.server_sends = sends,
			.bytes = stream->bytes,
			.datagrams = datagrams,
			.lost = sends ? 0 : datagrams - RTE_MIN(received, datagrams),
			.reordered = stream->reordered,
			.duplicates = stream->duplicates,
			.jitter = (double)stream->jitter / 16 / NANOSECONDS_PER_SECOND,
		};
	}
	return udp->count;
}

const struct iperf3_transport iperf3_datagrams = {
	.allow = allow,
	.has_sent_all = has_sent_all,
	.stop = stop,
	.has_received_all = has_received_all,
	.total = total,
};
