/* What happened during a stretch of time, as the diagnosis reads it. */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/packet/reason.h"
#include "fwd/worker/pacer.h"

struct port_window {
	const char *name;
	unsigned rx_queues, rx_descriptors;
	uint64_t received, missed, sent;
	uint64_t visits, quota_hits;
	uint64_t reasons[REASONS];
	bool holds_back;      /* when its ring is full, the sender waits and loses nothing */
	char slow_cause[160]; /* why its transit goes through Linux, or empty */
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
