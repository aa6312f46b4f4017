/* When a worker polls and how long it sleeps. Times are nanoseconds on the caller's clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct polling {
	unsigned burst;
	unsigned hz;    /* 0: poll continuously */
	unsigned quota; /* packets from a queue at each tick; 0: its descriptor count */
	bool spin;
};

struct pacer {
	uint64_t period; /* between ticks; 0 unless polling is limited to them */
	uint64_t next_tick;
	bool spin;
	uint64_t first_nap;
	uint64_t quiet_since; /* 0 while there is work */
};

/* `fill_time` is how soon the smallest of the worker's receive rings could overflow. */
void pacer_init(struct pacer *pacer, const struct polling *polling, uint64_t fill_time);

/* Whether a tick has come since the last call. A missed tick is not made up. */
bool pacer_tick(struct pacer *pacer, uint64_t now);

static inline void pacer_note_work(struct pacer *pacer)
{
	pacer->quiet_since = 0;
}

/* How long to sleep after a round that found nothing to do; 0 for not at all. */
uint64_t pacer_nap(struct pacer *pacer, uint64_t now);
