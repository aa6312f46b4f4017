/* A packet rate limit that workers share without a lock. It allows a tenth of a second's burst. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct policer {
	_Alignas(64) _Atomic uint64_t paid_until; /* when all that was admitted fits the rate */
	_Atomic uint64_t cost;                    /* of one packet, in clock ticks */
	_Atomic uint64_t credit;
};

/* May be called again while workers use it, and then allows a whole burst afresh. */
void policer_init(struct policer *policer, uint32_t rate, uint64_t ticks_per_second);

/* How many of `count` packets may pass at `now`. */
unsigned policer_admit(struct policer *policer, uint64_t now, unsigned count);
