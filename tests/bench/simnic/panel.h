/*
 * The memory that the simulated NIC shares with scripts/bench/panel.py, which mirrors this layout.
 * The harness writes the settings. Each counter is written by the one thread that has its queue.
 */
#pragma once

#include <stdalign.h>
#include <stdint.h>

enum {
	PORTS = 2,
	QUEUES = 8,
	BUCKETS_PER_OCTAVE = 16,
	LATENCY_BUCKETS = 32 * BUCKETS_PER_OCTAVE,
};

/* What a sampled frame shows on its way out. Each of the others implies INTACT. */
enum verdict {
	INTACT = 1,    /* length, addresses and the rest of its first 64 bytes are unharmed */
	CROSSED = 2,   /* it leaves by the port on which it did not arrive */
	ROUTED = 4,    /* it leaves by its next hop's port */
	REWRITTEN = 8, /* ROUTED, with a router's MACs, TTL and checksum */
	VERDICTS = 16,
};

#define SATURATE UINT64_MAX /* a rate at which the ring is never empty */

/* Evenly spaced packets, which a port's queues share equally. */
struct offer {
	uint64_t pps;
	uint64_t train;
	uint64_t period_ns; /* unless 0, only a train of that many packets comes in each period */
};

struct counters {
	alignas(64) uint64_t received;
	uint64_t missed;
	alignas(64) uint64_t sent;
	alignas(64) uint64_t verdicts[VERDICTS];
	uint64_t latency[LATENCY_BUCKETS]; /* of samples, from arrival in the ring */
};

struct panel {
	uint64_t watch_only; /* leaves the ports to their drivers, and only counts and samples */
	uint64_t sample_every;
	uint64_t timestamps;
	uint64_t edition; /* raised after a change of offers */
	struct offer offers[PORTS];
	uint64_t cycles_per_second; /* of the TSC; written when a port starts */
	struct counters counters[PORTS][QUEUES];
};
