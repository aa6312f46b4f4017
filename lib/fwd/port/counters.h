/*
 * Each thread counts into its own copy, and readers add the copies up. At rest, summed over the
 * ports, received + from_linux + generated equals sent + consumed + all the reasons.
 */
#pragma once

#include "fwd/base/counter.h"
#include "fwd/packet/reason.h"

struct port_counters {
	counter_t received;
	counter_t from_linux;
	counter_t generated; /* by a service of fwd's own */
	counter_t sent;
	counter_t consumed; /* likewise */
	counter_t merged;   /* punts that Linux got in one write with an earlier one */
	counter_t visits;   /* to its queues, at a tick */
	counter_t quota_hits;
	counter_t reasons[REASONS];
};

static inline void port_counters_add(struct port_counters *sum, const struct port_counters *part)
{
	counter_add(&sum->received, part->received);
	counter_add(&sum->from_linux, part->from_linux);
	counter_add(&sum->generated, part->generated);
	counter_add(&sum->sent, part->sent);
	counter_add(&sum->merged, part->merged);
	counter_add(&sum->visits, part->visits);
	counter_add(&sum->quota_hits, part->quota_hits);
	counter_add(&sum->consumed, part->consumed);
	for (int reason = 0; reason < REASONS; reason++)
		counter_add(&sum->reasons[reason], part->reasons[reason]);
}
