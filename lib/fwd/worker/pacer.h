/* When a worker polls and how long it sleeps. Times are nanoseconds on the caller's clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* One atomic load reads it, so a change takes effect whole. */
struct polling {
	_Alignas(8) uint32_t hz; /* 0: poll continuously */
	uint16_t quota;          /* packets from a queue at each tick; 0: its descriptor count */
	uint16_t burst : 15;
	uint16_t spin : 1;
};

static inline bool polling_equal(struct polling a, struct polling b)
{
	return memcmp(&a, &b, sizeof(a)) == 0;
}

/* Spinning polls between ticks as well, which leaves the ticks no effect. */
static inline bool polling_ticks(struct polling polling)
{
	return polling.hz != 0 && !polling.spin;
}

static inline unsigned polling_quota(struct polling polling, unsigned descriptors)
{
	return polling.quota != 0 ? polling.quota : descriptors;
}

struct pacer {
	uint64_t period; /* between ticks; 0 unless polling is limited to them */
	uint64_t next_tick;
	bool spin;
	uint64_t first_nap;
	uint64_t quiet_since; /* 0 while there is work */
};

/* `fill_time` is how soon the smallest ring of the worker's virtual ports could overflow. */
void pacer_init(struct pacer *pacer, uint64_t fill_time);
void pacer_set(struct pacer *pacer, struct polling polling);

/* Whether a tick has come since the last call. A missed tick is not made up. */
bool pacer_tick(struct pacer *pacer, uint64_t now);

static inline void pacer_note_work(struct pacer *pacer)
{
	pacer->quiet_since = 0;
}

/* How long to sleep after a round that found nothing to do; 0 for not at all. */
uint64_t pacer_nap(struct pacer *pacer, uint64_t now);

/*
 * The longest nap that a ring which fills in `fill_time` can bridge, with room to wake up and start
 * emptying it. 0 if the worker must keep polling.
 */
uint64_t pacer_bridged_nap(uint64_t fill_time);

/* Whether naps have begun to grow, so that it is time to ask for interrupts. */
bool pacer_is_silent(const struct pacer *pacer, uint64_t now);
