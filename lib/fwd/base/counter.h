/* A count that one thread writes and any may read. Each thread has its own; readers add them up. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef _Atomic uint64_t counter_t;

/* For the counter's one writer, so it needs no locked instruction. */
static inline void counter_add(counter_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
	                      memory_order_relaxed);
}
