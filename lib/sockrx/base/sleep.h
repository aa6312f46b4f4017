/*
 * How ordinary threads sleep: a wait queue, which a worker can wake without a lock, and a mutex
 * with a deadline. Both are futexes that are ready when zeroed and need no clean-up, so that a
 * worker can create and destroy a socket. Deadlines are nanoseconds of CLOCK_MONOTONIC; 0 means "do
 * not sleep".
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

/* A negative timeout never ends. */
int64_t deadline_after(int64_t timeout_ns);

struct waitq {
	_Atomic uint32_t word; /* counts wake-ups; odd while someone may be asleep */
};

/*
 * Waits until `ready(subject)` or the deadline, and returns the last answer. Whoever makes it true
 * does so with a sequentially consistent store, and then calls waitq_wake.
 */
bool waitq_wait(struct waitq *waitq, bool (*ready)(const void *subject), const void *subject,
                int64_t deadline, int64_t spin_ns);

/* Returns whether it cost a system call. */
bool waitq_wake(struct waitq *waitq);

static inline bool waitq_has_waiters(const struct waitq *waitq)
{
	return atomic_load(&waitq->word) & 1;
}

struct timed_lock {
	_Atomic uint32_t word;
};

bool timed_lock_acquire(struct timed_lock *lock, int64_t deadline);
void timed_lock_release(struct timed_lock *lock);
