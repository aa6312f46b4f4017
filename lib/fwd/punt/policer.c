#include "fwd/punt/policer.h"

void policer_init(struct policer *policer, uint32_t rate, uint64_t ticks_per_second)
{
	const uint64_t cost = rate == 0 || rate > ticks_per_second ? 1 : ticks_per_second / rate;

	policer->cost = cost;
	policer->credit = cost * ((rate + UINT64_C(9)) / 10);
	policer->paid_until = 0;
}

unsigned policer_admit(struct policer *policer, uint64_t now, unsigned count)
{
	const uint64_t cost = policer->cost, credit = policer->credit;
	uint64_t paid_until = atomic_load_explicit(&policer->paid_until, memory_order_relaxed);

	for (;;) {
		uint64_t start = paid_until > now ? paid_until : now, affordable;

		if (count == 0 || start + cost > now + credit)
			return 0;
		affordable = (now + credit - start) / cost;
		if (affordable > count)
			affordable = count;
		if (atomic_compare_exchange_weak_explicit(
			    &policer->paid_until, &paid_until, start + affordable * cost,
			    memory_order_relaxed, memory_order_relaxed))
			return affordable;
	}
}
