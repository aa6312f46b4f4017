/* One worker's alarms, in a binary heap. */
#pragma once

#include <stdint.h>

struct alarm {
	int64_t at;
	uint32_t place; /* in the heap, from 1; 0 when not set */
};

struct alarms {
	struct alarm **heap; /* room for every alarm, and one more */
	uint32_t count;
};

/*
 * Makes the alarm go off no later than `at`. Most timers are only ever postponed, so an alarm is
 * left to go off early, and its owner then sets it again.
 */
void alarms_set_by(struct alarms *alarms, struct alarm *alarm, int64_t at);
void alarms_cancel(struct alarms *alarms, struct alarm *alarm);

static inline int64_t alarms_next(const struct alarms *alarms)
{
	return alarms->count ? alarms->heap[1]->at : INT64_MAX;
}
