/* How busy a worker is, and how full its bursts are. */
#pragma once

#include <stdbool.h>

#include "fwd/base/counter.h"

enum {
	BURST_BUCKETS = 10 /* sizes 1, 2 to 3, 4 to 7, and so on to 512 */
};

struct worker_load {
	counter_t busy_cycles; /* in rounds that had work */
	counter_t received;
	counter_t backlogged; /* packets in bursts that were as large as they could be */
	counter_t bursts[BURST_BUCKETS];
};

static inline void worker_load_count_burst(struct worker_load *load, unsigned size, bool is_full)
{
	counter_add(&load->received, size);
	counter_add(&load->backlogged, is_full ? size : 0);
	counter_add(&load->bursts[31 - __builtin_clz(size)], 1);
}
