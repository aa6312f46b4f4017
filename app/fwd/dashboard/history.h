/*
 * The last five minutes, for the page's charts. A sample is a snapshot cut down to the counters
 * that are charted, and kept as JSON text. For one thread.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include <jansson.h>

enum {
	HISTORY_SAMPLES = 301 /* a second apart */
};

/* Starts zeroed. */
struct history {
	json_int_t run; /* tells one start of fwd from another */
	uint64_t count; /* samples are numbered from 0 */
	char *samples[HISTORY_SAMPLES];
};

void history_add(struct history *history, const json_t *snapshot);

/* Writes {"run", "next", "samples"}, with the samples numbered `first` and later. */
void history_write(const struct history *history, uint64_t first, FILE *out);

void history_free(struct history *history);
