#include "service/iperf3_protocol.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	DEFAULT_BLOCK = 128 << 10,
	DEFAULT_DATAGRAM = 1460,
	DATAGRAM_MAX = 65507,
	SECONDS_MAX = 86400,
};

/* cJSON keeps numbers as doubles, and may write a large count with an exponent. */
#define NUMBER_MAX 1e18

static json_t *load(const char *text, size_t size)
{
	return json_loadb(text, size, JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK, NULL);
}

/* Leaves `*value` alone if there is no such key. */
static bool read_number(const json_t *object, const char *key, double least, double most,
                        double *value)
{
	const json_t *number = json_object_get(object, key);

	if (number == NULL)
		return true;
	*value = json_number_value(number);
	return json_is_number(number) && *value >= least && *value <= most;
}

static bool asks_for(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_true(value) || json_number_value(value) != 0;
}

/* What matters only to the sender is refused only if that is us. */
static const char *find_unsupported(const json_t *object, const struct iperf3_request *request)
{
	const bool server_sends = request->server_sends;
	const char *congestion = json_string_value(json_object_get(object, "congestion"));

	if (asks_for(object, "sctp") || asks_for(object, "mptcp"))
		return "only plain TCP and UDP are served, so leave out --sctp and --mptcp";
	if (request->is_udp && (request->block < iperf3_stamp_bytes(request->has_long_numbers) ||
	                        request->block > DATAGRAM_MAX))
		return "--length must be from 16 to 65507 with --udp";
	if (json_object_get(object, "server_affinity") != NULL)
		return "a client cannot choose the server's CPU, so give --affinity one number";
	if (server_sends && (asks_for(object, "TOS") || asks_for(object, "flowlabel")))
		return "the server does not mark what it sends, so leave out --tos, --dscp and --flowlabel";
	if (server_sends && !request->is_udp && congestion != NULL &&
	    strcmp(congestion, "cubic") != 0)
		return "the server sends with CUBIC only, so leave out --congestion";
	return NULL;
}

static const char *read_request(const json_t *object, struct iperf3_request *request)
{
	double parallel = 1, seconds = 0, omit = 0, block = 0, rate = 0, fq_rate = 0;
	double bytes = 0, blocks = 0;
	bool both_ways = asks_for(object, "bidirectional"), reverse = asks_for(object, "reverse");

	if (!json_is_object(object))
		return "its parameters are not a JSON object";
	if (!read_number(object, "parallel", 1, IPERF3_PARALLEL_MAX, &parallel))
		return "--parallel must be from 1 to 128";
	if (!read_number(object, "time", 0, SECONDS_MAX, &seconds) ||
	    !read_number(object, "omit", 0, SECONDS_MAX, &omit))
		return "--time and --omit must be from 0 to 86400";
	if (!read_number(object, "len", 0, INT32_MAX, &block) ||
	    !read_number(object, "bandwidth", 0, NUMBER_MAX, &rate) ||
	    !read_number(object, "fqrate", 0, NUMBER_MAX, &fq_rate))
		return "--length, --bitrate or --fq-rate is out of range";
	if (!read_number(object, "num", 0, NUMBER_MAX, &bytes) ||
	    !read_number(object, "blockcount", 0, NUMBER_MAX, &blocks))
		return "--bytes or --blockcount is out of range";
	if (block < 1)
		block = asks_for(object, "udp") ? DEFAULT_DATAGRAM : DEFAULT_BLOCK;
	if (rate == 0 || (fq_rate != 0 && fq_rate < rate))
		rate = fq_rate;
	*request = (struct iperf3_request){
		.parallel = parallel,
		.client_sends = both_ways || !reverse,
		.server_sends = both_ways || reverse,
		.is_udp = asks_for(object, "udp"),
		.has_long_numbers = asks_for(object, "udp_counters_64bit"),
		.wants_output = asks_for(object, "get_server_output"),
		.seconds = seconds,
		.omitted_seconds = omit,
		.block = block,
		.blocks = blocks,
		.bit_rate = rate > 0 && rate < 1 ? 1 : rate,
	};
	/* Whole blocks, like the stock server: a client may count none until it is complete. */
	if (bytes >= 1)
		request->blocks = ((uint64_t)bytes + request->block - 1) / request->block;
	return find_unsupported(object, request);
}

const char *iperf3_parse_request(const char *text, size_t size, struct iperf3_request *request)
{
	json_t *object = load(text, size);
	const char *refusal = read_request(object, request);

	json_decref(object);
	return refusal;
}

bool iperf3_parse_results(const char *text, size_t size, const struct iperf3_request *request,
                          struct iperf3_sent *sent)
{
	json_t *object = load(text, size), *streams = json_object_get(object, "streams");
	bool sound = json_is_array(streams);

	*sent = (struct iperf3_sent){0};
	for (unsigned i = 0; sound && request->client_sends && i < request->parallel; i++) {
		const json_t *stream = json_array_get(streams, i);
		double bytes = 0, datagrams = 0;

		sound = read_number(stream, "bytes", 0, NUMBER_MAX, &bytes) &&
		        read_number(stream, "packets", INT32_MIN, NUMBER_MAX, &datagrams);
		sent->bytes += sound ? (uint64_t)bytes : 0;
		/* An old client's count overflows. */
		sent->datagrams[i] = sound && datagrams > 0 ? (uint64_t)datagrams : 0;
	}
	json_decref(object);
	return sound;
}

static json_t *stream_json(const struct iperf3_result *stream, unsigned index)
{
	/* The stock programs number their streams 1, 3, 4, and so on. */
	int id = index == 0 ? 1 : index + 2;

	/* Only some clients subtract "omitted_errors", so "errors" leaves those out already. */
	return json_pack("{s:i, s:I, s:I, s:f, s:I, s:i, s:I, s:I, s:i, s:f}", "id", id, "bytes",
	                 (json_int_t)stream->bytes, "retransmits",
	                 stream->server_sends ? (json_int_t)stream->retransmissions : -1, "jitter",
	                 stream->jitter, "errors", (json_int_t)stream->lost, "omitted_errors", 0,
	                 "packets", (json_int_t)stream->datagrams, "omitted_packets",
	                 (json_int_t)stream->omitted_datagrams, "start_time", 0, "end_time",
	                 stream->seconds);
}

/* The results have no field for reordering, so it is told here. */
static json_t *output_json(const struct iperf3_request *request,
                           const struct iperf3_results *results)
{
	unsigned long long bytes[2] = {0}, lost = 0, reordered = 0, duplicates = 0;
	char datagrams[128] = "";

	for (unsigned i = 0; i < results->count; i++) {
		const struct iperf3_result *stream = &results->streams[i];

		bytes[stream->server_sends] += stream->bytes;
		lost += stream->lost;
		reordered += stream->reordered;
		duplicates += stream->duplicates;
	}
	if (request->is_udp && request->client_sends)
		snprintf(datagrams, sizeof(datagrams),
		         "datagrams: %llu lost, %llu out of order, %llu duplicated\n", lost,
		         reordered, duplicates);
	return json_sprintf("fwd " FWD_VERSION " received %llu bytes and sent %llu\n%s",
	                    bytes[false], bytes[true], datagrams);
}

uint8_t *iperf3_write_results(const struct iperf3_request *request,
                              const struct iperf3_results *results, size_t *size)
{
	json_t *streams = json_array(), *object;
	uint32_t length, prefix;
	uint8_t *message;

	for (unsigned i = 0; i < results->count; i++)
		json_array_append_new(streams, stream_json(&results->streams[i], i));
	object = json_pack("{s:f, s:f, s:f, s:i, s:s*, s:o, s:o*}", "cpu_util_total",
	                   results->user_percent + results->system_percent, "cpu_util_user",
	                   results->user_percent, "cpu_util_system", results->system_percent,
	                   "sender_has_retransmits", request->server_sends ? !request->is_udp : -1,
	                   "congestion_used", request->is_udp ? NULL : "cubic", "streams", streams,
	                   "server_output_text",
	                   request->wants_output ? output_json(request, results) : NULL);
	length = json_dumpb(object, NULL, 0, JSON_COMPACT);
	prefix = htonl(length);
	*size = sizeof(prefix) + length + 1;
	message = length > 0 ? malloc(*size) : NULL;
	if (message != NULL) {
		memcpy(message, &prefix, sizeof(prefix));
		json_dumpb(object, (char *)message + sizeof(prefix), length, JSON_COMPACT);
		message[*size - 1] = IPERF3_DISPLAY_RESULTS;
	}
	json_decref(object);
	return message;
}
