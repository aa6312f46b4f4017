/* Keeps a steady period. A tick that is missed, as while suspended, is not made up. */
#pragma once

#include <poll.h>

#include "fwd/base/clock.h"

struct ticker {
	uint64_t period, due;
};

static inline struct ticker ticker_every(double seconds)
{
	uint64_t period = seconds * NANOSECONDS_PER_SECOND;

	return (struct ticker){period, clock_now() + period};
}

/* The milliseconds to the next tick. 0 means that it has come, and begins the one after. */
static inline int ticker_check(struct ticker *ticker)
{
	uint64_t now = clock_now(), left;

	if (now >= ticker->due) {
		ticker->due += ((now - ticker->due) / ticker->period + 1) * ticker->period;
		return 0;
	}
	left = (ticker->due - now) / NANOSECONDS_PER_MILLISECOND + 1;
	return left < INT32_MAX ? left : INT32_MAX;
}

static inline void ticker_wait(struct ticker *ticker)
{
	for (int left; (left = ticker_check(ticker)) > 0;)
		poll(NULL, 0, left);
}
