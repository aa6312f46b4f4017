/* One timed transfer between the feed, which runs on this thread, and a thread of its own. */
#pragma once

#include <stdint.h>

#include <sockrx/stats.h>

enum method {
	METHOD_STREAM,
	METHOD_GENERIC,
	METHOD_BARE_COPY,
	METHOD_SEND_COPY,
	METHOD_SEND_REFERENCE,
	METHODS
};

enum {
	CALL_SIZE = 65536,
	UNPINNED = -1
};

/* main.c describes each. */
struct trial {
	enum method method;
	long milliseconds, mtu, buffer, arena;
	long worker_cpu, caller_cpu;
	long lro, checksum, chained;
	long spin, low_water;
};

struct outcome {
	int64_t bytes, elapsed_ns;
	int64_t worker_cpu_ns, caller_cpu_ns;
	uint64_t counters[SOCKRX_COUNTERS];
};

struct outcome trial_receive(const struct trial *trial);
struct outcome trial_copy(const struct trial *trial);
struct outcome trial_send(const struct trial *trial);
