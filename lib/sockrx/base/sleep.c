#include "sockrx/base/sleep.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <rte_pause.h>

enum {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_CONTENDED
};
enum {
	LOCK_SPINS = 200
};

static int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t deadline_after(int64_t timeout_ns)
{
	if (timeout_ns < 0 || timeout_ns > INT64_MAX / 2)
		return INT64_MAX;
	return timeout_ns ? monotonic_ns() + timeout_ns : 0;
}

/* Returns false once the deadline has passed. */
static bool sleep_while(_Atomic uint32_t *word, uint32_t value, int64_t deadline)
{
	struct timespec until = {.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND};

	return syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value,
	               deadline == INT64_MAX ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY) == 0 ||
	       errno != ETIMEDOUT;
}

static void wake(_Atomic uint32_t *word, int threads)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads, NULL, NULL, 0);
}

bool waitq_wait(struct waitq *waitq, bool (*ready)(const void *subject), const void *subject,
                int64_t deadline, int64_t spin_ns)
{
	if (ready(subject))
		return true;
	if (deadline == 0)
		return false;
	for (int64_t end = deadline_after(spin_ns); end && monotonic_ns() < end;) {
		if (ready(subject))
			return true;
		if (end > deadline)
			end = deadline;
		rte_pause();
	}
	for (;;) {
		uint32_t armed = atomic_fetch_or(&waitq->word, 1) | 1;

		if (ready(subject))
			return true;
		bool in_time = sleep_while(&waitq->word, armed, deadline);

		if (ready(subject))
			return true;
		if (!in_time)
			return false;
	}
}

bool waitq_wake(struct waitq *waitq)
{
	uint32_t word = atomic_load(&waitq->word);

	if (!(word & 1) || !atomic_compare_exchange_strong(&waitq->word, &word, word + 1))
		return false;
	wake(&waitq->word, INT_MAX);
	return true;
}

bool timed_lock_acquire(struct timed_lock *lock, int64_t deadline)
{
	for (unsigned spin = 0; spin < LOCK_SPINS; spin++) {
		uint32_t word = atomic_load_explicit(&lock->word, memory_order_relaxed);

		if (word == LOCK_FREE &&
		    atomic_compare_exchange_strong(&lock->word, &word, LOCK_HELD))
			return true;
		rte_pause();
	}
	if (deadline == 0)
		return false;
	while (atomic_exchange(&lock->word, LOCK_CONTENDED) != LOCK_FREE)
		if (!sleep_while(&lock->word, LOCK_CONTENDED, deadline))
			return false;
	return true;
}

void timed_lock_release(struct timed_lock *lock)
{
	if (atomic_exchange(&lock->word, LOCK_FREE) == LOCK_CONTENDED)
		wake(&lock->word, 1);
}
