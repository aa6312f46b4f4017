/*
 * Packets of one shape on their way through the vector stages, one array for each fact.
 *
 * No stage removes a packet. One that is not plain transit gets the length ODD, which fails the
 * MTU check of the last stage, and only there does the code branch on it.
 */
#pragma once

#include "fwd/path/forward.h"
#include "fwd/path/headers.h"
#include "fwd/path/vector/lanes.h"

#define ODD UINT32_MAX

/* For how many packets cache misses are under way before the data is needed. */
#define AHEAD 16

/* Room to look ahead of the last packet, and keeps the arrays from sharing cache sets. */
#define BATCH_ROOM (BURST_MAX + AHEAD)

/* A constant in each copy of the stages. */
struct shape {
	enum ip_family family;
	bool tagged;
};

/*
 * Most of its lookups are one load. So the last stage makes them, and hides each one's cache miss
 * behind the rewriting of the packets before it. Other shapes have a stage for their lookups.
 */
static inline bool is_looked_up_last(struct shape shape)
{
	return shape.family == IPV4 && !shape.tagged;
}

struct lookups {
	uint32_t indexes[BATCH_ROOM]; /* into the prefix table's arrays */
	uint16_t hops[BATCH_ROOM];
};

struct batch {
	_Alignas(64) uint8_t *frames[BATCH_ROOM]; /* with their lengths, as if they had no tag */
	uint32_t lengths[BATCH_ROOM]; /* as received; once checked, without padding, or ODD */
	uint32_t words[BATCH_ROOM];   /* the IP header's first; once checked, IPv4's new third */
	uint32_t sources[BATCH_ROOM]; /* IPv4: the slot in the source filter */
	struct lookups to;

	bool filters_sources;            /* rp_filter is on for some of the packets */
	struct ingress vlans[BURST_MAX]; /* where each tagged frame came in */
};

static inline lanes_t *lanes_at(uint32_t *array, unsigned first)
{
	return (lanes_t *)&array[first];
}
