/*
 * Packets of one shape on their way through the vector stages.
 *
 * No stage removes a packet. One that is not plain transit gets the length ODD, which fails the
 * MTU check of the last stage, and so goes to forward_packet() in its turn.
 */
#pragma once

#include <immintrin.h>

#include "fwd/forward/forward.h"
#include "fwd/packet/headers.h"

#define ODD UINT32_MAX

/* For how many packets a lookup's cache miss is under way before the answer is needed. */
#define AHEAD 16

/* A constant in each copy of the stages. */
struct shape {
	enum ip_family family;
	bool tagged;
};

/*
 * Most of its lookups are one load. So the last stage makes them, and hides each one's cache miss
 * behind the work on the packets before it. Other shapes have a stage for their lookups.
 */
static inline bool is_looked_up_last(struct shape shape)
{
	return shape.family == IPV4 && !shape.tagged;
}

/*
 * A driver puts every frame at the same distance from its mbuf. So a frame can be fetched without
 * waiting for the mbuf, and is_in_place() finds the packets for which that guess was wrong.
 */
struct frames {
	struct rte_mbuf *const *packets;
	size_t count;
	size_t data_off;
	size_t tag; /* its bytes, which are skipped so that all frames look alike */
};

static inline uint8_t *frame_at(struct frames frames, size_t i)
{
	return (uint8_t *)(frames.packets[i] + 1) + frames.data_off + frames.tag;
}

struct lookups {
	uint32_t indexes[BURST_MAX + AHEAD]; /* into the prefix table's arrays */
	uint16_t nexthops[BURST_MAX];
};

struct batch {
	struct lookups to;
	struct lookups from;             /* where rp_filter is on */
	struct ingress vlans[BURST_MAX]; /* where each tagged frame came in */
};

static inline __m128i load_vector(const void *bytes)
{
	return _mm_loadu_si128((const __m128i *)bytes);
}
