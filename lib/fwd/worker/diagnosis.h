/* Says in one line what limited forwarding during a stretch of time, and what would lift it. */
#pragma once

#include <stddef.h>

#include "fwd/base/bounds.h"
#include "fwd/packet/reason.h"
#include "fwd/worker/pacer.h"

struct port_window {
	const char *name;
	unsigned rx_queues, rx_descriptors;
	uint64_t received, missed, tx_full;
	uint64_t visits, quota_hits;
	uint64_t excess[PUNT_CLASSES];
};

struct worker_window {
	double load; /* the share of the time in rounds that had work */
	double cycles_per_packet;
	uint64_t received, backlogged;
};

/* Counts are of what happened within it. */
struct window {
	double seconds;
	struct polling polling;
	unsigned port_count, worker_count;
	struct port_window ports[PORTS_MAX];
	struct worker_window workers[WORKERS_MAX];
};

struct diagnosis {
	const char *limit; /* a fixed word, for programs */
	char text[192];
};

struct diagnosis diagnose(const struct window *window);
