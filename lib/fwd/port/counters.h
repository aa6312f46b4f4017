/*
 * Each thread counts into its own copy, and readers add the copies up. At rest, summed over the
 * ports, received + from_linux + generated equals sent + consumed + all the reasons.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "fwd/packet/reason.h"

typedef _Atomic uint64_t counter_t;

struct port_counters {
	counter_t received;
	counter_t from_linux;
	counter_t generated; /* by a service of fwd's own */
	counter_t sent;
	counter_t consumed; /* likewise */
	counter_t visits;   /* to its queues, at a tick */
	counter_t quota_hits;
	counter_t reasons[REASONS];
};

enum {
	BURST_BUCKETS = 10 /* sizes 1, 2 to 3, 4 to 7, and so on to 512 */
};

struct worker_load {
	counter_t busy_cycles; /* in rounds that had work */
	counter_t received;
	counter_t backlogged; /* packets in bursts that were as large as they could be */
	counter_t bursts[BURST_BUCKETS];
};

/* For the counter's one writer, so it needs no locked instruction. */
static inline void counter_add(counter_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
	                      memory_order_relaxed);
}

static inline void port_counters_add(struct port_counters *sum, const struct port_counters *part)
{
	counter_add(&sum->received, part->received);
	counter_add(&sum->from_linux, part->from_linux);
	counter_add(&sum->generated, part->generated);
	counter_add(&sum->sent, part->sent);
	counter_add(&sum->visits, part->visits);
	counter_add(&sum->quota_hits, part->quota_hits);
	counter_add(&sum->consumed, part->consumed);
	for (int reason = 0; reason < REASONS; reason++)
		counter_add(&sum->reasons[reason], part->reasons[reason]);
}

static inline void worker_load_count_burst(struct worker_load *load, unsigned size, bool is_full)
{
	counter_add(&load->received, size);
	counter_add(&load->backlogged, is_full ? size : 0);
	counter_add(&load->bursts[31 - __builtin_clz(size)], 1);
}
