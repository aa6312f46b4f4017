/*
 * Each thread counts into its own copy, and readers add the copies up. At rest, summed over the
 * ports, received + from_linux equals sent + consumed + all the reasons.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "fwd/path/reason.h"

typedef _Atomic uint64_t counter_t;

struct port_counters {
	counter_t received;
	counter_t from_linux;
	counter_t sent;
	counter_t consumed; /* by a service of fwd's own */
	counter_t reasons[REASONS];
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
	counter_add(&sum->sent, part->sent);
	counter_add(&sum->consumed, part->consumed);
	for (int reason = 0; reason < REASONS; reason++)
		counter_add(&sum->reasons[reason], part->reasons[reason]);
}
