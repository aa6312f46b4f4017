/* What the services take from strangers: iperf3's JSON, tbench's requests, and UDP. */
#include "input.h"
#include "service/iperf3_protocol.h"
#include "service/tbench_protocol.h"
#include "service/udp_datagram.h"

static void try_iperf3(const char *text, size_t size)
{
	static const struct iperf3_request usual = {.parallel = 2, .client_sends = true};
	static struct iperf3_results results;
	struct iperf3_request request;
	uint8_t *message;
	struct iperf3_sent sent;

	iperf3_parse_results(text, size, &usual, &sent);
	if (iperf3_parse_request(text, size, &request) != NULL)
		return;
	REQUIRE(request.parallel >= 1 && request.parallel <= IPERF3_PARALLEL_MAX);
	REQUIRE(request.block > 0 && (request.client_sends || request.server_sends));
	results.count = request.parallel * (request.client_sends + request.server_sends);
	message = iperf3_write_results(&request, &results, &size);
	REQUIRE(message != NULL && size <= IPERF3_MESSAGE_MAX);
	free(message);
}

/* Returns a sum of what the requests asked for, when the stream comes in pieces of `piece`. */
static uint64_t try_tbench(const uint8_t *bytes, size_t size, size_t piece)
{
	struct tbench_request request = {0};
	uint64_t asked = 0;

	for (size_t at = 0; at < size && !tbench_is_bad(&request);) {
		size_t used =
			tbench_feed(&request, bytes + at, piece < size - at ? piece : size - at);

		REQUIRE(used > 0);
		at += used;
		if (tbench_is_whole(&request)) {
			asked = 31 * asked + request.reply_size + 1;
			request = (struct tbench_request){0};
		}
	}
	return asked;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct udp_datagram datagram;

	try_iperf3((const char *)bytes, size);
	REQUIRE(try_tbench(bytes, size, size) == try_tbench(bytes, size, 3));
	if (udp_parse(bytes, size, &datagram) == UDP_WHOLE)
		udp_checksum_is_good(&datagram);
	return 0;
}
