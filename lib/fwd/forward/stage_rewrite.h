/*
 * The rewrite stage gives every packet its verdict. One that fits its adjacency's MTU gets a new
 * Ethernet header and a lower TTL. An exception, or one that does not fit, goes to
 * forward_packet().
 */
#pragma once

#include "fwd/forward/columns.h"
#include "fwd/forward/egress.h"
#include "fwd/forward/forward_scalar.h"
#include "fwd/table/table_column.h"

static inline void decrement_ttl(enum ip_family family, uint8_t *frame)
{
	/* One addition lowers the TTL and mends the checksum that follows it (RFC 1624). */
	if (family == IPV4)
		*(loose_uint32_t *)(frame + IPV4_TTL) += 0x10000 - 1;
	else
		frame[IPV6_HOP_LIMIT]--;
}

static __rte_always_inline void write_macs(uint8_t *frame, row_t addresses)
{
	row_store(frame, ROW_TAKE_WORDS(addresses, row_at(frame, 0), 1 << 3));
}

static __rte_always_inline void rewrite_frame(uint8_t *frame, enum ip_family family,
                                              row_t addresses)
{
	write_macs(frame, addresses);
	decrement_ttl(family, frame);
}

/*
 * These two forward the untagged packets that need only new addresses, and return the others. The
 * first is for a slice that all goes one way, as to an uplink, and reads the adjacency once.
 */
static __rte_always_inline uint64_t rewrite_alike(const struct columns *columns,
                                                  struct frames frames,
                                                  const struct nexthop_table *nexthops)
{
	const struct adjacency *adjacency = nexthop_adjacency(nexthops, columns->nexthops[0]);
	const uint32_t limit = adjacency_plain_frame(adjacency);
	const row_t addresses = row_at(adjacency, 0);

	simd_fill_bytes(frames.slice.verdicts, adjacency->port, COLUMN_LENGTH);
	if (unlikely(lanes_any(
		    lanes_max(column_max(columns->lengths, frames.slice.count), lanes_of(limit)) ^
		    limit))) {
		uint64_t fitting = slice_mask(frames.slice) &
		                   column_within(columns->lengths, frames.slice.count, 0, limit);

		FOR_EACH_BIT(i, fitting)
			rewrite_frame(frame_at(frames, i), frames.shape.family, addresses);
		return slice_mask(frames.slice) & ~fitting;
	}
#pragma GCC unroll 16
	for (size_t i = 0; i < frames.slice.count; i++)
		rewrite_frame(frame_at(frames, i), frames.shape.family, addresses);
	return 0;
}

static __rte_always_inline uint64_t rewrite_each(const struct columns *columns,
                                                 struct frames frames,
                                                 const struct nexthop_table *nexthops)
{
	uint64_t others = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < frames.slice.count; i++) {
		const struct adjacency *adjacency =
			nexthop_adjacency(nexthops, columns->nexthops[i]);
		uint8_t *frame = frame_at(frames, i);

		if (unlikely(columns->lengths[i] > adjacency_plain_frame(adjacency))) {
			others |= UINT64_C(1) << i;
			continue;
		}
		frames.slice.verdicts[i] = adjacency->port;
		rewrite_frame(frame, frames.shape.family, row_at(adjacency, 0));
	}
	return others;
}

/*
 * The same for those of the `others` that have equal paths. All are hashed first, so that the
 * cache misses for their buckets overlap.
 */
static __rte_always_inline uint64_t rewrite_multipath(const struct columns *columns,
                                                      struct frames frames, const struct fib *fib,
                                                      uint64_t others)
{
	const enum ip_family family = frames.shape.family;
	const unsigned fields =
		atomic_load_explicit(&fib->flow_fields[family], memory_order_relaxed);
	const struct nexthop_group *groups[COLUMN_LENGTH];
	column_t hashes;
	uint64_t left = 0;

	FOR_EACH_BIT(i, others) {
		const struct adjacency *route =
			nexthop_adjacency(&fib->nexthops, columns->nexthops[i]);
		const uint32_t length = columns->lengths[i];

		if (unlikely(length == EXCEPTION || route->kind != ADJACENCY_GROUP ||
		             adjacency_plain_frame(route) == PLAIN_UNUSED)) {
			left |= UINT64_C(1) << i;
			continue;
		}
		groups[i] = group_of(route);
		hashes[i] = flow_hash(frame_at(frames, i), length, family, fields);
		__builtin_prefetch(&groups[i]->buckets[hashes[i] % GROUP_BUCKETS]);
	}
	FOR_EACH_BIT(i, others & ~left) {
		const struct adjacency *adjacency = group_choose(groups[i], hashes[i]);

		if (unlikely(columns->lengths[i] > adjacency->max_frame ||
		             adjacency_is_stacked(adjacency))) {
			left |= UINT64_C(1) << i;
			continue;
		}
		frames.slice.verdicts[i] = adjacency->port;
		rewrite_frame(frame_at(frames, i), family, row_at(adjacency, 0));
	}
	return left;
}

/* Linux forwards a packet without the padding that brought its frame up to 60 bytes. */
static inline void trim_padding(const struct columns *columns, struct slice slice, uint64_t packets)
{
	FOR_EACH_BIT(i, packets)
		slice.packets[i]->pkt_len = slice.packets[i]->data_len = columns->lengths[i];
}

/*
 * Forwards the tagged packets without padding that leave by a VLAN, and returns the others. The new
 * tag takes the place of the old, so their mbufs stay as they are.
 */
static __rte_always_inline uint64_t rewrite_tagged(const struct columns *columns,
                                                   struct frames frames,
                                                   const struct forwarder *forwarder)
{
	const struct nexthop_table *nexthops = &forwarder->fib->nexthops;
	struct iface_counters *counters = forwarder_counters(forwarder);
	uint64_t others = 0;

	for (size_t i = 0; i < frames.slice.count; i++) {
		const struct adjacency *adjacency =
			nexthop_adjacency(nexthops, columns->nexthops[i]);
		const size_t length = columns->lengths[i], out = adjacency->port,
			     vlan = adjacency->vlan;
		uint8_t *frame = frame_at(frames, i);
		row_t header;

		if (unlikely(length > adjacency->max_frame ||
		             adjacency_plain_frame(adjacency) != PLAIN_NEVER ||
		             adjacency->macvlan != 0)) {
			others |= UINT64_C(1) << i;
			continue;
		}
		header = row_with_last_word(
			row_at(adjacency, 0),
			__builtin_bswap32((uint32_t)RTE_ETHER_TYPE_VLAN << 16 | vlan));
		row_store(frame - TAG_BYTES, header);
		decrement_ttl(frames.shape.family, frame);
		frames.slice.verdicts[i] = out;
		traffic_count(&counters[iface_id(out, vlan)].sent, length);
	}
	return others;
}

/* A packet that has equal paths, gains or loses a tag, is not to be sent, or is an exception. */
static __rte_always_inline verdict_t rewrite_other(const struct columns *columns,
                                                   struct frames frames, size_t i,
                                                   const struct forwarder *forwarder,
                                                   const struct iface *port)
{
	const struct fib *fib = forwarder->fib;
	const struct adjacency *route = nexthop_adjacency(&fib->nexthops, columns->nexthops[i]);
	struct rte_mbuf *packet = frames.slice.packets[i];
	uint32_t length = columns->lengths[i];
	uint8_t *frame = frame_at(frames, i);
	const bool is_counted = columns->entered >> i & 1;
	const struct adjacency *adjacency;

	if (unlikely(length == EXCEPTION))
		return forward_exception(forwarder, port, packet, is_counted);
	adjacency = egress_choose(fib, route, frame, length, frames.shape.family);
	if (unlikely(length > adjacency->max_frame) && adjacency->kind != ADJACENCY_BLACKHOLE)
		return forward_exception(forwarder, port, packet, is_counted);
	/* A flood that is routed to a blackhole should cost no more than forwarding it. */
	if (adjacency->kind == ADJACENCY_BLACKHOLE)
		return verdict_of_reason(DROP_BLACKHOLE);
	decrement_ttl(frames.shape.family, frame);
	egress_address(forwarder, packet, frame, length, adjacency);
	adjacency_mark_used(route);
	return adjacency->port;
}

static __rte_always_inline void stage_rewrite(const struct columns *columns, struct frames frames,
                                              const struct forwarder *forwarder,
                                              const struct iface *port)
{
	const struct nexthop_table *nexthops = &forwarder->fib->nexthops;
	uint64_t others = slice_mask(frames.slice);

	if (!frames.shape.tagged) {
		others = column_is_uniform(columns->nexthops, frames.slice.count)
		                 ? rewrite_alike(columns, frames, nexthops)
		                 : rewrite_each(columns, frames, nexthops);
		if (others != 0)
			others = rewrite_multipath(columns, frames, forwarder->fib, others);
		if (columns->has_padding)
			trim_padding(columns, frames.slice, slice_mask(frames.slice) & ~others);
	} else if (!columns->has_padding) {
		others = rewrite_tagged(columns, frames, forwarder);
	}
	FOR_EACH_BIT(i, others)
		frames.slice.verdicts[i] = rewrite_other(columns, frames, i, forwarder, port);
}
