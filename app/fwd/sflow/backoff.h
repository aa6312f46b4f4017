/*
 * Keeps a port's samples under a limit, by taking fewer of its packets while it is flooded. Each
 * sample tells its own rate, so estimates stay right, as they would not if samples were thrown
 * away.
 */
#pragma once

#include <stdint.h>

struct backoff {
	uint32_t least_rate;  /* as configured */
	uint32_t max_samples; /* a second */

	uint32_t rate;    /* in force: the least, times a power of two */
	uint64_t since;   /* when the present measurement began, in nanoseconds */
	uint64_t packets; /* that the port had received then */
};

struct backoff backoff_start(uint32_t least_rate, uint32_t max_samples, uint64_t now,
                             uint64_t packets);

/* Brings `rate` up to date. `packets` is all that the port has received. */
void backoff_update(struct backoff *backoff, uint64_t now, uint64_t packets);
