/* The file of frames to offer, as frames.py and whole_frames.py in scripts/bench write it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "panel.h"

enum {
	HEAD = 64, /* the bytes of a frame that are written and checked */
	L3 = 14,
	ADDRESS_BYTES = 6,

	/* A flow's tag. Hop H is the neighbour 02:00:00:00:01:H on port H % 2. */
	TAG_HOP = 0x3f,
	TAG_IPV6 = 0x40,
	TAG_KIND_SHIFT = 6, /* the family, and above it TAG_BAD */
	TAG_BAD = 0x80,     /* no router may forward it */
	KINDS = 4,
};

struct flow {
	/* IPv4: the destination and the header checksum. IPv6: the destination's first 48 bits. */
	uint8_t address[ADDRESS_BYTES];
	uint8_t tag;
	uint8_t seal; /* the sum of the frame's sealed bytes */
};

struct traffic_file {
	uint8_t templates[PORTS][KINDS][HEAD];
	uint32_t flows_per_port; /* a power of two */
	uint8_t hop_mask;        /* a hop that agrees with the tag in these bits is an equal path */
	bool has_sources;        /* an IPv4 source for each flow follows the flows */
	bool has_whole_frames;   /* these stand in place of the flows */
	alignas(64) struct flow flows[];
};

enum traffic_mix {
	ONLY_IPV4,
	ONLY_IPV6,
	MIXED, /* or with sources */
};

struct traffic {
	const uint8_t *whole_frames; /* or NULL */
	const struct traffic_file *file;
	const uint32_t *sources; /* or NULL */
	enum traffic_mix mix;
};

/* Offsets in a frame. The sealed bytes are those of its addresses that vary. */
struct layout {
	uint8_t ttl, destination, sealed, sealed_size, source_port, timestamp, tag;
};

static inline struct layout layout_of(bool ipv6)
{
	/* The smallest IPv6 frame has room for a timestamp only in its source address. */
	return ipv6 ? (struct layout){L3 + 7, L3 + 24, L3 + 24, 6, L3 + 40, L3 + 16, 62}
	            : (struct layout){L3 + 8, L3 + 16, L3 + 12, 8, L3 + 20, L3 + 28, 58};
}

/*
 * Whole frames are of one family, and end with their index in 4 bytes. Each has a slot as it
 * arrives. Behind all of those, each has one as it must leave, whose last byte is its tag.
 */
struct whole_layout {
	uint8_t length, slot;
};

static inline struct whole_layout whole_layout_of(bool ipv6)
{
	return ipv6 ? (struct whole_layout){78, 80} : (struct whole_layout){60, 64};
}

static inline bool frame_is_ipv6(const uint8_t *frame)
{
	return frame[L3 - 1] != 0;
}

static inline uint16_t frame_length(const uint8_t *frame)
{
	return frame_is_ipv6(frame) ? L3 + 40 + (frame[L3 + 4] << 8 | frame[L3 + 5])
	                            : L3 + (frame[L3 + 2] << 8 | frame[L3 + 3]);
}

/* Each maps the file that its variable names, or exits: SIMNIC_TRAFFIC and SIMNIC_PANEL. */
struct traffic map_traffic(void);
volatile struct panel *map_panel(void);
