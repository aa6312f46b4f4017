/* One timed transfer from the feed, on this thread, to a reader on another. */
#pragma once

#include "feed.h"

enum method {
	METHOD_STREAM,
	METHOD_GENERIC,
	METHOD_BARE_COPY,
	METHODS
};

struct trial {
	enum method method;
	unsigned mtu, buffer;
	int worker_cpu, reader_cpu;
	bool write_payload, software_checksum, no_lro, reader_sleeps;
	double seconds;
};

struct outcome {
	double gigabits_per_second;
	double reader_ns_per_byte; /* the time spent reading, without that spent waiting */
	double locks_per_read;
};

struct outcome trial_run(const struct trial *trial, struct rte_mempool *pool);
