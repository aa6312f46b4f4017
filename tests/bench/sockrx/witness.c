/*
 * Makes sockrx's locks costly the way that FreeBSD's WITNESS does: each acquisition is checked
 * against the order in which locks were taken before, in a table that one spinlock guards.
 * The linker puts these functions in front of latch_take and latch_drop.
 */
#include <rte_debug.h>
#include <rte_spinlock.h>

#include "sockrx/base/sleep.h"

enum {
	MAX_KNOWN = 16,
	MAX_HELD = 4
};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
bool __real_latch_take(struct latch *latch, int64_t deadline);
bool __wrap_latch_take(struct latch *latch, int64_t deadline);
void __real_latch_drop(struct latch *latch);
void __wrap_latch_drop(struct latch *latch);

static struct {
	rte_spinlock_t lock;
	unsigned count;
	uintptr_t known[MAX_KNOWN];
	bool precedes[MAX_KNOWN][MAX_KNOWN];
} order;

static _Thread_local struct {
	unsigned count;
	const struct latch *latches[MAX_HELD];
} held;

/* A trial's socket is the first in its mapping, so a latch's place in its page tells its kind. */
static unsigned kind_of(const struct latch *latch)
{
	uintptr_t place = (uintptr_t)latch % 4096;

	for (unsigned kind = 0; kind < order.count; kind++)
		if (order.known[kind] == place)
			return kind;
	RTE_VERIFY(order.count < MAX_KNOWN);
	order.known[order.count] = place;
	return order.count++;
}

bool __wrap_latch_take(struct latch *latch, int64_t deadline)
{
	rte_spinlock_lock(&order.lock);
	unsigned kind = kind_of(latch);

	for (unsigned i = 0; i < held.count; i++) {
		unsigned earlier = kind_of(held.latches[i]);

		order.precedes[earlier][kind] = true;
		RTE_VERIFY(!order.precedes[kind][earlier]);
	}
	rte_spinlock_unlock(&order.lock);
	if (!__real_latch_take(latch, deadline))
		return false;
	RTE_VERIFY(held.count < MAX_HELD);
	held.latches[held.count++] = latch;
	return true;
}

void __wrap_latch_drop(struct latch *latch)
{
	RTE_VERIFY(held.count > 0 && held.latches[held.count - 1] == latch);
	held.count--;
	__real_latch_drop(latch);
}
/* NOLINTEND(bugprone-reserved-identifier) */
