/* The last stage: the MTU check, the new Ethernet header and the lowered TTL. */
#pragma once

#include "fwd/forward/egress.h"
#include "fwd/forward/vector/check.h"

/* No port and no reason: the packet is still to be dealt with. */
#define UNDECIDED UINT8_MAX

/* A packet that needs more than new addresses, and what is known of it so far. */
struct other {
	uint32_t place;
	uint32_t nexthop; /* if narrower, GCC makes a branch of the choice of the default route */
	uint32_t length;
};

struct others {
	size_t count;
	struct other packets[BURST_MAX];
};

static inline void write_addresses(uint8_t *frame, const struct adjacency *adjacency)
{
	_mm_storeu_si128((__m128i *)frame,
	                 _mm_blend_epi16(load_vector(frame), load_vector(adjacency), 0x3f));
}

/* The one checksum in 32,768 that the addition below would get wrong (RFC 1624). */
static inline bool is_hard_to_age(enum ip_family family, const uint8_t *frame)
{
	return family == IPV4 && read_word(frame + IPV4_TTL) >= 0xfffe0000;
}

static inline void age(enum ip_family family, uint8_t *frame)
{
	if (family == IPV4)
		*(loose_uint32_t *)(frame + IPV4_TTL) += 0x10000 - 1;
	else
		frame[IPV6_HOP_LIMIT]--;
}

/* Does the untagged packets that need only new addresses. Returns whether any has padding. */
static __rte_always_inline bool rewrite_plain(const struct batch *batch,
                                              const struct checker *checker,
                                              atomic_bool *nexthops_used, struct frames frames,
                                              verdict_t *verdicts, struct others *others)
{
	enum ip_family family = checker->shape.family;
	const struct table *table = &checker->fib->tables[family];
	const _Atomic uint16_t *direct = table->array.nexthops;
	size_t padding = 0;

	for (size_t i = 0; i < frames.count; i++) {
		size_t nexthop = is_looked_up_last(checker->shape)
		                         ? look_up_shallow(&batch->to, table, direct, i)
		                         : batch->to.nexthops[i];
		const struct adjacency *adjacency =
			nexthop_adjacency(&checker->fib->nexthops, nexthop);
		uint8_t *frame = frame_at(frames, i);
		size_t length = check(batch, checker, frames, i, &padding);

		if (unlikely(length > adjacency->plain_frame || is_hard_to_age(family, frame))) {
			others->packets[others->count++] = (struct other){i, nexthop, length};
			verdicts[i] = UNDECIDED;
			continue;
		}
		age(family, frame);
		write_addresses(frame, adjacency);
		verdicts[i] = adjacency->port;
		mark_used(nexthops_used, nexthop);
	}
	return padding != 0;
}

/* Linux forwards a packet without the padding that brought its frame up to 60 bytes. */
static inline void trim(enum ip_family family, struct frames frames, const verdict_t *verdicts)
{
	for (size_t i = 0; i < frames.count; i++) {
		if (likely(verdicts[i] != UNDECIDED))
			frames.packets[i]->pkt_len = frames.packets[i]->data_len =
				stated_length(family, frame_at(frames, i));
	}
}

/* A packet that has a long prefix or equal paths, gains or loses a tag, or is odd. */
static __rte_always_inline verdict_t rewrite_other(const struct checker *checker,
                                                   const struct forwarder *forwarder,
                                                   struct frames frames, struct other other)
{
	enum ip_family family = checker->shape.family;
	struct rte_mbuf *packet = frames.packets[other.place];
	uint8_t *frame = frame_at(frames, other.place);
	size_t nexthop = other.nexthop, length = other.length;
	const struct adjacency *adjacency;

	if (unlikely(length == ODD || is_hard_to_age(family, frame)))
		return forward_packet(forwarder, checker->ingress, packet);
	if (is_looked_up_last(checker->shape) && nexthop == NEXTHOP_DEEPER)
		nexthop = table_lookup(&checker->fib->tables[IPV4], frame + IPV4_DESTINATION);
	adjacency = egress_choose(checker->fib, nexthop_adjacency(&checker->fib->nexthops, nexthop),
	                          frame, length, family);
	/* A flood that is routed to a blackhole should cost no more than forwarding it. */
	if (adjacency->kind == ADJACENCY_BLACKHOLE)
		return verdict_of_reason(DROP_BLACKHOLE);
	if (unlikely(length > adjacency->max_frame))
		return forward_packet(forwarder, checker->ingress, packet);
	age(family, frame);
	egress_address(packet, frame, length, adjacency);
	mark_used(forwarder->nexthops_used, nexthop);
	return adjacency->port;
}

static __rte_always_inline void rewrite(const struct batch *batch, const struct checker *checker,
                                        const struct forwarder *forwarder, struct frames frames,
                                        verdict_t *verdicts)
{
	struct others others;
	size_t padding = 0;

	if (checker->shape.tagged) {
		for (size_t i = 0; i < frames.count; i++) {
			struct other other = {i, batch->to.nexthops[i],
			                      check(batch, checker, frames, i, &padding)};

			verdicts[i] = rewrite_other(checker, forwarder, frames, other);
		}
		return;
	}
	others.count = 0;
	if (rewrite_plain(batch, checker, forwarder->nexthops_used, frames, verdicts, &others))
		trim(checker->shape.family, frames, verdicts);
	for (size_t at = 0; at < others.count; at++)
		verdicts[others.packets[at].place] =
			rewrite_other(checker, forwarder, frames, others.packets[at]);
}
