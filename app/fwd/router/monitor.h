/* Samples the counters once a second, to tell each worker's load and what limits the router. */
#pragma once

#include "fwd/port/counters.h"
#include "fwd/worker/diagnosis.h"

struct router;

/* Starts zeroed. */
struct monitor {
	struct window window; /* between the last two samples */
	struct diagnosis diagnosis;
	struct flow_sample {
		uint64_t added, removed;
		double added_rate, removed_rate; /* connections a second */
	} flows;

	uint64_t cycles;
	struct port_counters counters[PORTS_MAX];
	uint64_t missed[PORTS_MAX];
	struct worker_sample {
		uint64_t busy_cycles, received, backlogged;
	} workers[WORKERS_MAX];
};

void monitor_sample(struct router *router);

/* Adds up every thread's counters for one port. */
struct port_counters monitor_port_counters(const struct router *router, unsigned port);
