/*
 * What the workers count for the firewall. Each rule, base chain and named counter has a slot,
 * which it keeps from one generation to the next, so that a reload loses no count.
 */
#pragma once

#include "fwd/table/iface.h"

enum {
	NO_SLOT, /* is never handed out */
	RULE_SLOTS = 1 << 18,
};

struct rule_counter {
	struct traffic matched; /* a `counter`, for the packets whose verdict was fwd's */
	counter_t punted;       /* packets that Linux had to judge from this rule on */
	counter_t unserved;     /* those among them that were for a service */
};

struct rule_totals {
	uint64_t packets, bytes, punted, unserved;
};

/* It takes memory only for the slots that are in use. */
struct rule_counters {
	struct rule_counter *counters; /* RULE_SLOTS for each worker */
	unsigned workers;
};

static inline struct rule_counter *rule_counters_of(const struct rule_counters *counters,
                                                    unsigned worker)
{
	return counters->counters + (size_t)worker * RULE_SLOTS;
}

/* Returns 0 or -ENOMEM. */
int rule_counters_init(struct rule_counters *counters, unsigned workers);
void rule_counters_destroy(struct rule_counters *counters);

/* Zeroes a slot that no worker can count in: a new one, or one unused for a grace period. */
void rule_counters_clear(struct rule_counters *counters, uint32_t slot);

/* The sums over all workers. For any thread. */
struct rule_totals rule_counters_sum(const struct rule_counters *counters, uint32_t slot);
