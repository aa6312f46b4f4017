/* A count that one thread writes and any may read. Each thread has its own; readers add them up. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef _Atomic uint64_t counter_t;

/* For the counter's one writer, so it needs no lock. C's atomics would take three instructions. */
static inline void counter_add(counter_t *counter, uint64_t amount) /* NOLINT: it is written */
{
	__asm__ volatile("addq %1, %0" : "+m"(*(uint64_t *)counter) : "er"(amount));
}
