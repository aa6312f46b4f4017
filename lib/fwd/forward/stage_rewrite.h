/*
 * The rewrite stage gives every packet its verdict. One that fits its adjacency's MTU gets a new
 * Ethernet header and a lower TTL. An exception, or one that does not fit, goes to
 * forward_packet().
 */
#pragma once

#include "fwd/forward/columns.h"
#include "fwd/forward/egress.h"

static inline void decrement_ttl(enum ip_family family, uint8_t *frame)
{
	/* One addition lowers the TTL and mends the checksum that follows it (RFC 1624). */
	if (family == IPV4)
		*(loose_uint32_t *)(frame + IPV4_TTL) += 0x10000 - 1;
	else
		frame[IPV6_HOP_LIMIT]--;
}

/* Forwards the untagged packets that need only new addresses. Returns the others. */
static __rte_always_inline uint64_t rewrite_plain(const struct columns *columns,
                                                  struct frames frames,
                                                  const struct forwarder *forwarder)
{
	const struct nexthop_table *nexthops = &forwarder->fib->nexthops;
	atomic_bool *used = forwarder->nexthops_used;
	uint64_t others = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < frames.slice.count; i++) {
		size_t nexthop = columns->nexthops[i];
		const struct adjacency *adjacency = nexthop_adjacency(nexthops, nexthop);
		uint8_t *frame = frame_at(frames, i);

		if (unlikely(columns->lengths[i] > adjacency->plain_frame)) {
			others |= UINT64_C(1) << i;
			continue;
		}
		frames.slice.verdicts[i] = adjacency->port;
		row_store(frame, ROW_TAKE_WORDS(row_at(adjacency, 0), row_at(frame, 0), 1 << 3));
		decrement_ttl(frames.shape.family, frame);
		mark_used(used, nexthop);
	}
	return others;
}

/* Linux forwards a packet without the padding that brought its frame up to 60 bytes. */
static inline void trim_padding(const struct columns *columns, struct slice slice, uint64_t packets)
{
	FOR_EACH_BIT(i, packets)
		slice.packets[i]->pkt_len = slice.packets[i]->data_len = columns->lengths[i];
}

/* A packet that has equal paths, gains or loses a tag, is not to be sent, or is an exception. */
static __rte_always_inline verdict_t rewrite_other(const struct columns *columns,
                                                   struct frames frames, size_t i,
                                                   const struct forwarder *forwarder,
                                                   const struct iface *port)
{
	const struct fib *fib = forwarder->fib;
	struct rte_mbuf *packet = frames.slice.packets[i];
	uint32_t nexthop = columns->nexthops[i], length = columns->lengths[i];
	uint8_t *frame = frame_at(frames, i);
	const struct adjacency *adjacency;

	if (unlikely(length == EXCEPTION))
		return forward_packet(forwarder, port, packet);
	adjacency = egress_choose(fib, nexthop_adjacency(&fib->nexthops, nexthop), frame, length,
	                          frames.shape.family);
	if (unlikely(length > adjacency->max_frame) && adjacency->kind != ADJACENCY_BLACKHOLE)
		return forward_packet(forwarder, port, packet);
	if (frames.shape.tagged)
		traffic_count(&columns->vlans[i]->counters[forwarder->worker].received,
		              packet->data_len - TAG_BYTES);
	/* A flood that is routed to a blackhole should cost no more than forwarding it. */
	if (adjacency->kind == ADJACENCY_BLACKHOLE)
		return verdict_of_reason(DROP_BLACKHOLE);
	decrement_ttl(frames.shape.family, frame);
	egress_address(forwarder, packet, frame, length, adjacency);
	mark_used(forwarder->nexthops_used, nexthop);
	return adjacency->port;
}

static __rte_always_inline void stage_rewrite(const struct columns *columns, struct frames frames,
                                              const struct forwarder *forwarder,
                                              const struct iface *port)
{
	const struct forwarder in_registers = *forwarder;
	uint64_t others = slice_mask(frames.slice);

	if (!frames.shape.tagged) {
		others = rewrite_plain(columns, frames, forwarder);
		if (columns->has_padding)
			trim_padding(columns, frames.slice, slice_mask(frames.slice) & ~others);
	}
	FOR_EACH_BIT(i, others)
		frames.slice.verdicts[i] = rewrite_other(columns, frames, i, &in_registers, port);
}
