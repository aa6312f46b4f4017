/* The router's counters, read without disturbing a worker. */
#pragma once

#include <jansson.h>

#include "router/router.h"

/* The answer to `fwdctl stats`; docs/fwdctl.md lists its fields. NULL if memory has run out. */
json_t *stats_snapshot(struct router *router);

/* The settings in force, which are also part of the snapshot. */
json_t *stats_polling(const struct router *router);

json_t *stats_mac(const uint8_t mac[MAC_BYTES]);

/* A cause's text, or null for NULL; and one for each family. */
json_t *stats_cause(const char *text);
json_t *stats_causes(const char *ipv4, const char *ipv6);

/* What --stats-period remembers from one report to the next. Starts zeroed. */
struct rate_report {
	uint64_t time;
	struct port_counters counters[PORTS_MAX];
};

/* Prints each port's rates since the last call, or since the start. */
void stats_print_rates(struct router *router, struct rate_report *last);
