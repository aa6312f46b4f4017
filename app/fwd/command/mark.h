/*
 * A copy of the counters at one moment, from which `--since-mark` counts. No counter is ever reset,
 * so Prometheus, SNMP and sFlow see no step.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "fwd/base/error.h"

/* Starts zeroed. */
struct mark {
	uint64_t time;
	json_t *stats;  /* NULL until a mark is set */
	json_t *xstats; /* each port's counters, under its name */
};

/* Both take the answer to a command, and return it as counted from the mark; or NULL. */
json_t *mark_subtract_stats(const struct mark *mark, json_t *stats, struct error *error);
json_t *mark_subtract_xstats(const struct mark *mark, json_t *xstats, struct error *error);
