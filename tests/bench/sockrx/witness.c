/*
 * Makes sockrx's locks costly the way that FreeBSD's WITNESS does: each acquisition is checked
 * against the order in which locks were taken before, in a table that one spinlock guards.
 * The linker puts these functions in front of timed_lock_acquire and timed_lock_release.
 */
#include <rte_debug.h>
#include <rte_spinlock.h>

#include "sockrx/base/sleep.h"

enum {
	MAX_KNOWN = 16,
	MAX_HELD = 4
};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
bool __real_timed_lock_acquire(struct timed_lock *lock, int64_t deadline);
bool __wrap_timed_lock_acquire(struct timed_lock *lock, int64_t deadline);
void __real_timed_lock_release(struct timed_lock *lock);
void __wrap_timed_lock_release(struct timed_lock *lock);

static struct {
	rte_spinlock_t lock;
	unsigned count;
	uintptr_t known[MAX_KNOWN];
	bool precedes[MAX_KNOWN][MAX_KNOWN];
} order;

static _Thread_local struct {
	unsigned count;
	const struct timed_lock *locks[MAX_HELD];
} held;

/* A trial's socket is the first in its mapping, so a lock's place in its page tells its kind. */
static unsigned kind_of(const struct timed_lock *lock)
{
	uintptr_t place = (uintptr_t)lock % 4096;

	for (unsigned kind = 0; kind < order.count; kind++)
		if (order.known[kind] == place)
			return kind;
	RTE_VERIFY(order.count < MAX_KNOWN);
	order.known[order.count] = place;
	return order.count++;
}

bool __wrap_timed_lock_acquire(struct timed_lock *lock, int64_t deadline)
{
	rte_spinlock_lock(&order.lock);
	unsigned kind = kind_of(lock);

	for (unsigned i = 0; i < held.count; i++) {
		unsigned earlier = kind_of(held.locks[i]);

		order.precedes[earlier][kind] = true;
		RTE_VERIFY(!order.precedes[kind][earlier]);
	}
	rte_spinlock_unlock(&order.lock);
	if (!__real_timed_lock_acquire(lock, deadline))
		return false;
	RTE_VERIFY(held.count < MAX_HELD);
	held.locks[held.count++] = lock;
	return true;
}

void __wrap_timed_lock_release(struct timed_lock *lock)
{
	RTE_VERIFY(held.count > 0 && held.locks[held.count - 1] == lock);
	held.count--;
	__real_timed_lock_release(lock);
}
/* NOLINTEND(bugprone-reserved-identifier) */
