/*
 * An iperf3 test: a control connection, which iperf3.c serves, and its streams, which are
 * iperf3_stream.c's. They all have the same reader, so nothing here needs a lock.
 */
#pragma once

#include <sys/resource.h>

#include "service/iperf3_protocol.h"
#include "service/reader.h"

struct iperf3_session {
	struct service_session session;
	struct iperf3_test *test; /* NULL until its cookie has come */
	uint8_t cookie[IPERF3_COOKIE_BYTES];
	size_t cookie_size;

	/* Of a stream. */
	bool sends, was_heard;
	uint64_t queued;
	uint64_t uncounted_bytes, uncounted_retransmissions;
};

/* What the control connection waits for. */
enum iperf3_phase {
	AWAITING_PARAMETERS,
	AWAITING_STREAMS,
	AWAITING_END,
	AWAITING_RESULTS,
	AWAITING_LAST_BYTES,
	AWAITING_ROOM, /* for our results */
	AWAITING_DONE,
};

struct iperf3_test {
	struct iperf3_test *next; /* of the reader's */
	struct iperf3_session *control;
	enum iperf3_phase phase;
	struct iperf3_request request;

	/* The message that is coming in, or going out. */
	uint32_t prefix;
	size_t prefix_done;
	uint8_t *message;
	size_t message_size, message_done;

	struct iperf3_session *streams[2 * IPERF3_PARALLEL_MAX]; /* in the order of accepting */
	unsigned stream_count, heard_count;
	bool is_omitting;
	uint64_t started_at, counted_from;
	uint64_t expected_bytes, expected_until;
	struct rusage usage; /* at `counted_from` */
};

/* The streams last as long as their test, even if they fail, so that their counters do. */
void iperf3_add_stream(struct iperf3_test *test, struct iperf3_session *stream);
void iperf3_serve_stream(struct iperf3_session *stream, uint32_t events);
void iperf3_start_streams(struct iperf3_test *test, uint64_t now);
void iperf3_stop_streams(const struct iperf3_test *test);

/* Leaves out of the results all that has happened so far. */
void iperf3_restart_counts(struct iperf3_test *test, uint64_t now);
uint64_t iperf3_bytes_received(const struct iperf3_test *test);
void iperf3_measure(const struct iperf3_test *test, uint64_t now, struct iperf3_results *results);

/* Gives the streams something to send. For the control thread. */
void iperf3_make_filler(void);
