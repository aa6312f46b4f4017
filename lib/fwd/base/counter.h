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

/* The same for one that wraps at 2^32. */
static inline void narrow_counter_add(_Atomic uint32_t *counter, uint32_t amount) /* NOLINT: too */
{
	__asm__ volatile("addl %1, %0" : "+m"(*(uint32_t *)counter) : "er"(amount));
}
