/*
 * Ranks the sources, destinations and ports of the latest samples. It keeps the samples themselves,
 * and sorts them when asked, so its memory is the same however many addresses a flood has.
 */
#pragma once

#include <jansson.h>

#include "fwd/worker/sampler.h"

enum {
	TALKERS_SAMPLES = 16384, /* the most that a report is made from */
	TALKERS_SECONDS = 10,    /* and the oldest */
	TALKERS_USUAL = 10,      /* rows in each list */
};

enum talker_list {
	TALKER_SOURCES,
	TALKER_DESTINATIONS,
	TALKER_PORTS,
	TALKER_SOURCE_PORTS,
	TALKER_LISTS
};

struct talkers {
	uint64_t started_at;
	uint64_t count; /* of all samples since then */
	struct talker_sample {
		uint64_t time;
		uint32_t rate;
		uint16_t length;
		bool is_discarded, is_ip, has_ports;
		uint8_t protocol;
		uint16_t source_port, destination_port;
		struct ip_address source, destination;
	} latest[TALKERS_SAMPLES];
};

/* Forgets all samples. Times are from clock_now(). */
void talkers_reset(struct talkers *talkers, uint64_t now);

/* The sample was taken at `time`, or a little later. */
void talkers_add(struct talkers *talkers, const struct sample *sample, uint64_t time);

/* With up to `limit` rows in each list; docs/fwdctl.md has its fields. NULL without memory. */
json_t *talkers_report(const struct talkers *talkers, uint64_t now, unsigned limit);
