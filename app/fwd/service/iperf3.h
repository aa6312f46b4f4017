/*
 * An iperf3 test. iperf3.c serves its control connection and iperf3_run.c times it. Its streams are
 * iperf3_stream.c's over TCP, and iperf3_datagrams.c's over UDP. All of a test's connections have
 * the same reader, so nothing here needs a lock.
 */
#pragma once

#include <sys/resource.h>

#include "service/iperf3_udp.h"
#include "service/reader.h"

#define IPERF3_PATIENCE (30 * NANOSECONDS_PER_SECOND)

struct iperf3_session {
	struct service_session session;
	struct iperf3_test *test; /* NULL until its cookie has come */
	uint8_t cookie[IPERF3_COOKIE_BYTES];
	size_t cookie_size;

	/* Of a stream. */
	bool sends, was_heard;
	uint64_t queued, limit; /* bytes, and blocks */
};

/* What the control connection waits for. */
enum iperf3_phase {
	AWAITING_PARAMETERS,
	AWAITING_STREAMS,
	AWAITING_HELLOS, /* in their place, over UDP */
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
	const struct iperf3_transport *transport;

	/* The message that is coming in, or going out. */
	uint32_t prefix;
	size_t prefix_done;
	uint8_t *message;
	size_t message_size, message_done;

	struct iperf3_session *streams[2 * IPERF3_PARALLEL_MAX]; /* in the order of accepting */
	unsigned stream_count, heard_count;
	struct iperf3_udp_test *udp;

	bool is_omitting;
	uint64_t started_at, counted_from, ended_at;
	uint64_t allowance, top_up; /* blocks: those last allowed, and the next to be */
	uint64_t sending_at;        /* when there last was something to send */
	uint64_t waits_until;       /* for hellos, or for the last bytes */
	struct iperf3_sent sent;

	/* At `counted_from`. */
	struct rusage usage;
	struct iperf3_result omitted[2 * IPERF3_PARALLEL_MAX];
};

/* What differs between TCP's streams and UDP's. */
struct iperf3_transport {
	/* Lets the streams send this many more blocks between them. The first call starts them. */
	void (*allow)(struct iperf3_test *test, uint64_t blocks);
	bool (*has_sent_all)(const struct iperf3_test *test);
	void (*stop)(struct iperf3_test *test);
	bool (*has_received_all)(const struct iperf3_test *test); /* of `sent` */

	/* Gives each stream's counts since the start, in the client's order. Returns how many. */
	unsigned (*total)(const struct iperf3_test *test, struct iperf3_result *results);
};

extern const struct iperf3_transport iperf3_streams, iperf3_datagrams;

/* The part of `blocks` that falls to one of the streams that send. */
static inline uint64_t iperf3_blocks_of_stream(const struct iperf3_test *test, uint64_t blocks,
                                               unsigned index)
{
	return (blocks + test->request.parallel - 1 - index) / test->request.parallel;
}

/* These two use the control connection's timer. The second fails if the client is overdue. */
void iperf3_start(struct iperf3_test *test, uint64_t now);
bool iperf3_on_timer(struct iperf3_test *test, uint64_t now);
void iperf3_measure(const struct iperf3_test *test, uint64_t now, struct iperf3_results *results);

/* The streams last as long as their test, even if they fail, so that their counters do. */
void iperf3_add_stream(struct iperf3_test *test, struct iperf3_session *stream);
void iperf3_serve_stream(struct iperf3_session *stream, uint32_t events);

/* Has the workers await the test's hellos. Fails as iperf3_udp_open does. */
bool iperf3_open_datagrams(struct iperf3_test *test);

/* 128 KiB for the streams to send. The first call is the control thread's. */
const uint8_t *iperf3_filler(void);
