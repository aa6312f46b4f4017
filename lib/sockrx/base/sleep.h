/*
 * How ordinary threads sleep: a bell, which a worker can ring without a lock, and a latch, which is
 * a mutex with a deadline. Both are ready when zeroed and need no clean-up, so that a worker can
 * make and unmake a socket. Deadlines are nanoseconds of CLOCK_MONOTONIC; 0 means "do not sleep".
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

/* A negative timeout never ends. */
int64_t deadline_after(int64_t timeout_ns);

struct bell {
	_Atomic uint32_t word; /* counts rings; odd while someone may be asleep */
};

/*
 * Waits until `ready(subject)` or the deadline, and returns the last answer. Whoever makes it true
 * does so with a sequentially consistent store, and then rings.
 */
bool bell_await(struct bell *bell, bool (*ready)(const void *subject), const void *subject,
                int64_t deadline, int64_t spin_ns);

/* Returns whether it cost a system call. */
bool bell_ring(struct bell *bell);

static inline bool bell_is_awaited(const struct bell *bell)
{
	return atomic_load(&bell->word) & 1;
}

struct latch {
	_Atomic uint32_t word;
};

bool latch_take(struct latch *latch, int64_t deadline);
void latch_drop(struct latch *latch);
