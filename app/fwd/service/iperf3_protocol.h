/*
 * What an iperf3 client and server say to each other. Any bytes at all may be given to the parsers.
 *
 *   client: cookie       parameters       streams        END          results         DONE
 *   server:       PARAMS           STREAMS       START RUN    EXCHANGE      results DISPLAY
 *
 * A state is one byte. Parameters and results are JSON, behind a big-endian 32-bit length. Each
 * TCP stream is a new connection that begins with the cookie. iperf3_udp.h has those of UDP.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	IPERF3_COOKIE_BYTES = 37,
	IPERF3_MESSAGE_MAX = 128 << 10,
	IPERF3_PARALLEL_MAX = 128, /* as in the stock programs */
};

enum iperf3_state {
	IPERF3_TEST_START = 1,
	IPERF3_TEST_RUNNING = 2,
	IPERF3_TEST_END = 4,
	IPERF3_PARAM_EXCHANGE = 9,
	IPERF3_CREATE_STREAMS = 10,
	IPERF3_CLIENT_TERMINATE = 12,
	IPERF3_EXCHANGE_RESULTS = 13,
	IPERF3_DISPLAY_RESULTS = 14,
	IPERF3_DONE = 16,
	IPERF3_ACCESS_DENIED = 0xff, /* the client says that the server is busy */
	IPERF3_SERVER_ERROR = 0xfe,  /* iperf3's own error number and an errno follow */
};

enum {
	IPERF3_NOT_IMPLEMENTED = 13 /* that error number */
};

struct iperf3_request {
	unsigned parallel; /* streams in each direction that is used */
	bool client_sends, server_sends;
	bool is_udp, has_long_numbers;
	bool wants_output;
	unsigned seconds; /* 0: until the client has had enough */
	unsigned omitted_seconds;
	unsigned block;  /* bytes */
	uint64_t blocks; /* that the streams of one direction send together; 0: no limit */
	double bit_rate; /* of each stream; 0: no limit */
};

/* The time and number that begin a datagram. */
static inline unsigned iperf3_stamp_bytes(bool has_long_numbers)
{
	return has_long_numbers ? 16 : 12;
}

/* Returns NULL, or why the test is refused. */
const char *iperf3_parse_request(const char *text, size_t size, struct iperf3_request *request);

/* What the client says that it sent. */
struct iperf3_sent {
	uint64_t bytes;                          /* in all */
	uint64_t datagrams[IPERF3_PARALLEL_MAX]; /* on each stream */
};

/* Returns false if these are not results. */
bool iperf3_parse_results(const char *text, size_t size, const struct iperf3_request *request,
                          struct iperf3_sent *sent);

struct iperf3_results {
	double user_percent, system_percent;
	unsigned count;
	/* In the client's order: those that it sends on come first. */
	struct iperf3_result {
		bool server_sends;
		uint64_t bytes, retransmissions;
		uint64_t datagrams, omitted_datagrams; /* the first includes the second */
		uint64_t lost, reordered, duplicates;
		double seconds, jitter;
	} streams[2 * IPERF3_PARALLEL_MAX];
};

/* The server's results with their length, and DISPLAY_RESULTS. Free it. NULL if out of memory. */
uint8_t *iperf3_write_results(const struct iperf3_request *request,
                              const struct iperf3_results *results, size_t *size);
