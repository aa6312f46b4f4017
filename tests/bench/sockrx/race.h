/* The two threads of a trial: placing them, timing them, and stopping them. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "trial.h"

#define SECOND INT64_C(1000000000)

struct bench_race {
	const struct trial *trial;
	void *context;

	/* One round of the worker. Returns whether it had work. */
	bool (*work)(void *context, int64_t now);
	/* The whole life of the other thread. Returns the bytes that it moved. */
	int64_t (*call)(void *context);
	/* Makes `call` return. */
	void (*stop)(void *context);
};

struct outcome race_run(const struct bench_race *race);

int64_t now_ns(void);
