/* The pacer and the policer, on a virtual clock in nanoseconds. */
#include <criterion/criterion.h>

#include "fwd/base/clock.h"
#include "fwd/punt/policer.h"
#include "fwd/worker/pacer.h"

static const uint64_t start = 5 * NANOSECONDS_PER_SECOND;

Test(pacer, a_missed_tick_is_not_made_up)
{
	struct pacer pacer;

	pacer_init(&pacer, 50000);
	pacer_set(&pacer, (struct polling){.hz = 1000});
	cr_assert(pacer_tick(&pacer, start));
	cr_assert_not(pacer_tick(&pacer, start + 999999));
	cr_assert(pacer_tick(&pacer, start + 7300000));
	cr_assert_not(pacer_tick(&pacer, start + 7300001));
	cr_assert_eq(pacer_nap(&pacer, start + 7400000), 600000);
}

Test(pacer, spinning_never_sleeps_and_has_no_ticks)
{
	struct pacer pacer;

	pacer_init(&pacer, 50000);
	pacer_set(&pacer, (struct polling){.hz = 1000, .spin = true});
	cr_assert_eq(pacer.period, 0);
	cr_assert_eq(pacer_nap(&pacer, start), 0);
	cr_assert_eq(pacer_nap(&pacer, 2 * start), 0);
}

Test(pacer, naps_stay_under_the_fill_time_for_10_ms_and_then_grow_to_1_ms)
{
	uint64_t now = start, nap = 0;
	struct pacer pacer;

	pacer_init(&pacer, 50000);
	pacer_set(&pacer, (struct polling){0});
	for (; now < start + 10 * NANOSECONDS_PER_MILLISECOND; now += nap + 1000) {
		nap = pacer_nap(&pacer, now);
		cr_assert_lt(nap, 50000);
		cr_assert_not(pacer_is_silent(&pacer, now));
	}
	for (unsigned i = 0; i < 8; i++, now += nap)
		nap = pacer_nap(&pacer, now);
	cr_assert_eq(nap, NANOSECONDS_PER_MILLISECOND);
	cr_assert(pacer_is_silent(&pacer, now));
	pacer_note_work(&pacer);
	cr_assert_eq(pacer_nap(&pacer, now), 0);
}

Test(policer, admits_a_tenth_of_a_second_at_once_and_then_the_rate)
{
	struct policer policer;
	unsigned admitted = 0;

	policer_init(&policer, 50000, NANOSECONDS_PER_SECOND);
	cr_assert_eq(policer_admit(&policer, start, 100000), 5000);
	for (uint64_t after = 5000; after <= NANOSECONDS_PER_SECOND; after += 5000)
		admitted += policer_admit(&policer, start + after, 32);
	cr_assert_eq(admitted, 50000);
	cr_assert_eq(policer_admit(&policer, 100 * start, 100000), 5000);
}

Test(policer, the_lowest_rates_admit_one_and_none)
{
	struct policer policer;

	policer_init(&policer, 1, NANOSECONDS_PER_SECOND);
	cr_assert_eq(policer_admit(&policer, start, 9), 1);
	cr_assert_eq(policer_admit(&policer, start + NANOSECONDS_PER_SECOND - 1, 9), 0);
	policer_init(&policer, 0, NANOSECONDS_PER_SECOND);
	cr_assert_eq(policer_admit(&policer, start, 9), 0);
}
