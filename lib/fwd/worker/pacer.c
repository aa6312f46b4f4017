#include "fwd/worker/pacer.h"

enum {
	MICROSECOND = 1000,
	MILLISECOND = 1000 * MICROSECOND,
	SECOND = 1000 * MILLISECOND,

	LINGER = 20 * MICROSECOND,  /* a shorter pause is not worth a system call */
	SILENCE = 10 * MILLISECOND, /* after which naps grow */
	FIRST_NAP_MAX = 100 * MICROSECOND,
	LONGEST_NAP = MILLISECOND,

	/* Allowed for Linux to run a worker again once its timer is due, also in a guest. */
	WAKE_UP = 50 * MICROSECOND,
	SHORTEST_NAP = 10 * MICROSECOND, /* a shorter one costs as much CPU as polling */
};

void pacer_init(struct pacer *pacer, uint64_t fill_time)
{
	*pacer = (struct pacer){.first_nap = fill_time / 2 < FIRST_NAP_MAX ? fill_time / 2
	                                                                   : FIRST_NAP_MAX};
}

void pacer_set(struct pacer *pacer, struct polling polling)
{
	*pacer = (struct pacer){
		.period = polling_ticks(polling) ? SECOND / polling.hz : 0,
		.spin = polling.spin,
		.first_nap = pacer->first_nap,
	};
}

bool pacer_tick(struct pacer *pacer, uint64_t now)
{
	if (now < pacer->next_tick)
		return false;
	pacer->next_tick = now - now % pacer->period + pacer->period;
	return true;
}

uint64_t pacer_nap(struct pacer *pacer, uint64_t now)
{
	uint64_t quiet;

	if (pacer->spin)
		return 0;
	if (pacer->period != 0)
		return pacer->next_tick > now ? pacer->next_tick - now : 0;
	if (pacer->quiet_since == 0)
		pacer->quiet_since = now;
	quiet = now - pacer->quiet_since;
	if (quiet < LINGER)
		return 0;
	if (quiet < SILENCE)
		return pacer->first_nap;
	/* Each nap is as long as all since the silence began, so they double. */
	quiet = pacer->first_nap + quiet - SILENCE;
	return quiet < LONGEST_NAP ? quiet : LONGEST_NAP;
}

uint64_t pacer_bridged_nap(uint64_t fill_time)
{
	uint64_t margin = fill_time / 2 > WAKE_UP ? fill_time / 2 : WAKE_UP;

	return fill_time >= margin + SHORTEST_NAP ? fill_time - margin : 0;
}

bool pacer_is_silent(const struct pacer *pacer, uint64_t now)
{
	return pacer->quiet_since != 0 && now - pacer->quiet_since >= SILENCE;
}
