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
	uint64_t rule_punts; /* admitted as PUNT_FIREWALL */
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

	/* The firewall rule that punts the most. */
	struct {
		char name[256], cause[160];
		double rate; /* packets a second, before they are policed; 0 if there is none */
	} punting_rule;
};

struct diagnosis {
	const char *limit; /* a fixed word, for programs */
	char text[640];
};

struct diagnosis diagnose(const struct window *window);
