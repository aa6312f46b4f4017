/*
 * What the stages share: up to 64 packets of one shape, and their headers as a table of columns.
 *
 * No stage removes a packet, and only the last writes to a frame. A packet that is not plain
 * transit becomes an exception, and the last stage hands it to forward_packet() as it arrived.
 */
#pragma once

#include "fwd/base/simd.h"
#include "fwd/forward/forward.h"
#include "fwd/packet/headers.h"
#include "fwd/policy/route_keys.h"

/* The length of an exception. No adjacency can send so much, so it needs no test of its own. */
#define EXCEPTION UINT32_MAX

struct shape {
	enum ip_family family;
	bool tagged;
};

/* Consecutive packets of a burst: 1 to COLUMN_LENGTH of them. */
struct slice {
	struct rte_mbuf **packets;
	verdict_t *verdicts;
	size_t count;
};

/*
 * A slice, and what its packets are taken to be. It is passed by value, so that the compiler makes
 * a copy of the stages for each constant in it.
 */
struct frames {
	struct slice slice;
	struct shape shape;

	/*
	 * A driver puts every frame at the same distance from its mbuf, so a frame can be read
	 * without waiting for the mbuf. The parse stage finds the packets for which that is wrong.
	 */
	size_t data_off;

	bool has_macvlans; /* the port has some, so even an untagged frame may have any MAC */
};

struct columns {
	column_t lengths; /* of the frame without its tag and padding, or EXCEPTION */

	/* Addresses are as they lie in a packet. */
	column_t sources;           /* IPv4 */
	column_t destinations;      /* IPv4, or an IPv6 address's first four bytes */
	column_t destinations_more; /* its next two, in the low half */

	column_t nexthops;

	/* Where they have come in. A lane of `ins` is filled if `sole` is NULL and it is `entered`.
	 */
	const struct iface *sole, *ins[COLUMN_LENGTH];
	uint64_t entered; /* those that were counted for a VLAN or macvlan, if they have one */
	const struct route_rules *rules;

	/* Whether any packet needs a step that most bursts skip. */
	bool has_padding, needs_checksums, has_fragments, has_suspect_transport, needs_rules,
		has_rp_filter;
};

static inline size_t tag_bytes(struct shape shape)
{
	return shape.tagged ? TAG_BYTES : 0;
}

/* Whether they may be for other ifaces than the port. */
static inline bool frames_are_stacked(struct frames frames)
{
	return frames.shape.tagged || frames.has_macvlans;
}

static inline bool may_be_fast(const struct iface *port, struct shape shape)
{
	return iface_is_fast(port, shape.family) || shape.tagged || port->has_macvlans;
}

static inline struct arrivals arrivals_of(const struct columns *columns)
{
	return (struct arrivals){columns->sole, columns->ins};
}

/* From an mbuf to its frame. A tag's bytes are skipped, so that all frames look untagged. */
static inline size_t frame_offset(struct frames frames)
{
	return sizeof(struct rte_mbuf) + frames.data_off + tag_bytes(frames.shape);
}

static inline uint8_t *frame_at(struct frames frames, size_t i)
{
	return (uint8_t *)frames.slice.packets[i] + frame_offset(frames);
}

/* The mask of all the packets. */
static inline uint64_t slice_mask(struct slice slice)
{
	return first_lanes(slice.count);
}

/* The packets that are no exceptions so far. */
static inline uint64_t plain_packets(const struct columns *columns, struct slice slice)
{
	return slice_mask(slice) & ~column_equal(columns->lengths, slice.count, EXCEPTION);
}

static inline void make_exceptions(struct columns *columns, uint64_t packets)
{
	FOR_EACH_BIT(i, packets)
		columns->lengths[i] = EXCEPTION;
}

/*
 * The LANES packets from `first`. If there are fewer, they are copied to `spare`, and the last is
 * repeated. So a column's last vector is always whole, and says nothing new past the last packet.
 */
static __rte_always_inline struct rte_mbuf *const *lane_packets(struct slice slice, size_t first,
                                                                struct rte_mbuf *spare[LANES])
{
	if (likely(first + LANES <= slice.count))
		return &slice.packets[first];
	for (size_t i = 0; i < LANES; i++)
		spare[i] = slice.packets[RTE_MIN(first + i, slice.count - 1)];
	return spare;
}
