#include "sockrx/base/sleep.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <rte_pause.h>

enum {
	LATCH_FREE,
	LATCH_HELD,
	LATCH_CONTENDED
};
enum {
	LATCH_SPINS = 200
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

bool bell_await(struct bell *bell, bool (*ready)(const void *subject), const void *subject,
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
		uint32_t armed = atomic_fetch_or(&bell->word, 1) | 1;

		if (ready(subject))
			return true;
		bool in_time = sleep_while(&bell->word, armed, deadline);

		if (ready(subject))
			return true;
		if (!in_time)
			return false;
	}
}

bool bell_ring(struct bell *bell)
{
	uint32_t word = atomic_load(&bell->word);

	if (!(word & 1) || !atomic_compare_exchange_strong(&bell->word, &word, word + 1))
		return false;
	wake(&bell->word, INT_MAX);
	return true;
}

bool latch_take(struct latch *latch, int64_t deadline)
{
	for (unsigned spin = 0; spin < LATCH_SPINS; spin++) {
		uint32_t word = atomic_load_explicit(&latch->word, memory_order_relaxed);

		if (word == LATCH_FREE &&
		    atomic_compare_exchange_strong(&latch->word, &word, LATCH_HELD))
			return true;
		rte_pause();
	}
	if (deadline == 0)
		return false;
	while (atomic_exchange(&latch->word, LATCH_CONTENDED) != LATCH_FREE)
		if (!sleep_while(&latch->word, LATCH_CONTENDED, deadline))
			return false;
	return true;
}

void latch_drop(struct latch *latch)
{
	if (atomic_exchange(&latch->word, LATCH_FREE) == LATCH_CONTENDED)
		wake(&latch->word, 1);
}
