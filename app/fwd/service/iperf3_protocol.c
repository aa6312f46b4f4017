#include "service/iperf3_protocol.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum {
	DEFAULT_BLOCK = 128 << 10,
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
static const char *find_unsupported(const json_t *object, bool server_sends)
{
	const char *congestion = json_string_value(json_object_get(object, "congestion"));

	if (asks_for(object, "udp") || asks_for(object, "sctp") || asks_for(object, "mptcp"))
		return "only plain TCP is served, so leave out --udp, --sctp and --mptcp";
	if (json_object_get(object, "server_affinity") != NULL)
		return "a client cannot choose the server's CPU, so give --affinity one number";
	if (server_sends && (asks_for(object, "TOS") || asks_for(object, "flowlabel")))
		return "the server does not mark what it sends, so leave out --tos, --dscp and --flowlabel";
	if (server_sends && congestion != NULL && strcmp(congestion, "cubic") != 0)
		return "the server sends with CUBIC only, so leave out --congestion";
	return NULL;
}

static const char *read_request(const json_t *object, struct iperf3_request *request)
{
	double parallel = 1, seconds = 0, omit = 0, block = DEFAULT_BLOCK, rate = 0, fq_rate = 0;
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
	if (rate == 0 || (fq_rate != 0 && fq_rate < rate))
		rate = fq_rate;
	*request = (struct iperf3_request){
		.parallel = parallel,
		.client_sends = both_ways || !reverse,
		.server_sends = both_ways || reverse,
		.wants_output = asks_for(object, "get_server_output"),
		.seconds = seconds,
		.omitted_seconds = omit,
		.block = block >= 1 ? block : DEFAULT_BLOCK,
		.bit_rate = rate > 0 && rate < 1 ? 1 : rate,
	};
	return find_unsupported(object, request->server_sends);
}

const char *iperf3_parse_request(const char *text, size_t size, struct iperf3_request *request)
{
	json_t *object = load(text, size);
	const char *refusal = read_request(object, request);

	json_decref(object);
	return refusal;
}

bool iperf3_parse_results(const char *text, size_t size, const struct iperf3_request *request,
                          uint64_t *sent)
{
	json_t *object = load(text, size), *streams = json_object_get(object, "streams");
	bool sound = json_is_array(streams);

	*sent = 0;
	for (unsigned i = 0; sound && request->client_sends && i < request->parallel; i++) {
		double bytes = 0;

		sound = read_number(json_array_get(streams, i), "bytes", 0, NUMBER_MAX, &bytes);
		*sent += sound ? (uint64_t)bytes : 0;
	}
	json_decref(object);
	return sound;
}

static json_t *stream_json(const struct iperf3_result *stream, unsigned index)
{
	/* The stock programs number their streams 1, 3, 4, and so on. */
	int id = index == 0 ? 1 : index + 2;

	return json_pack("{s:i, s:I, s:I, s:i, s:i, s:i, s:i, s:f}", "id", id, "bytes",
	                 (json_int_t)stream->bytes, "retransmits",
	                 stream->server_sends ? (json_int_t)stream->retransmissions : -1, "jitter",
	                 0, "errors", 0, "packets", 0, "start_time", 0, "end_time",
	                 stream->seconds);
}

static json_t *output_json(const struct iperf3_results *results)
{
	unsigned long long bytes[2] = {0};

	for (unsigned i = 0; i < results->count; i++)
		bytes[results->streams[i].server_sends] += results->streams[i].bytes;
	return json_sprintf("fwd " FWD_VERSION " received %llu bytes and sent %llu\n", bytes[false],
	                    bytes[true]);
}

uint8_t *iperf3_write_results(const struct iperf3_request *request,
                              const struct iperf3_results *results, size_t *size)
{
	json_t *streams = json_array(), *object;
	uint32_t length, prefix;
	uint8_t *message;

	for (unsigned i = 0; i < results->count; i++)
		json_array_append_new(streams, stream_json(&results->streams[i], i));
	object = json_pack("{s:f, s:f, s:f, s:i, s:s, s:o, s:o*}", "cpu_util_total",
	                   results->user_percent + results->system_percent, "cpu_util_user",
	                   results->user_percent, "cpu_util_system", results->system_percent,
	                   "sender_has_retransmits", request->server_sends ? 1 : -1,
	                   "congestion_used", "cubic", "streams", streams, "server_output_text",
	                   request->wants_output ? output_json(results) : NULL);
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
