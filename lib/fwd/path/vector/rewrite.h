/* The last stage: the MTU check, the new Ethernet header and the lowered TTL. */
#pragma once

#include "fwd/path/egress.h"
#include "fwd/path/vector/lookup.h"

static inline void write_addresses(uint8_t *frame, const struct adjacency *adjacency)
{
	__m128i old = _mm_loadu_si128((const __m128i *)frame);

	_mm_storeu_si128((__m128i *)frame,
	                 _mm_blend_epi16(old, _mm_load_si128((const __m128i *)adjacency), 0x3f));
}

static inline void age(const struct batch *batch, enum ip_family family, size_t i, uint8_t *frame)
{
	if (family == IPV4)
		*(loose_uint32_t *)(frame + IPV4_TTL) = batch->words[i];
	else
		frame[IPV6_HOP_LIMIT]--;
}

/* Does the untagged packets that need only new addresses. Lists the others, and counts them. */
static __rte_always_inline size_t rewrite_plain(const struct batch *batch, enum ip_family family,
                                                const struct forwarder *forwarder, fate_t *fates,
                                                size_t count, uint16_t *others)
{
	const struct hop_table *hops = &forwarder->fib->hops;
	atomic_bool *hops_used = forwarder->hops_used;
	const struct prefix_table *table = &forwarder->fib->tables[family];
	const _Atomic uint16_t *direct = table->direct;
	size_t left = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		size_t hop = is_looked_up_last((struct shape){family, false})
		                     ? look_up_shallow(&batch->to, table, direct, i)
		                     : batch->to.hops[i];
		const struct adjacency *adjacency = hop_adjacency(hops, hop);
		uint8_t *frame = batch->frames[i];

		if (unlikely(batch->lengths[i] > adjacency->plain_frame)) {
			others[left++] = i;
			continue;
		}
		fates[i] = adjacency->port;
		write_addresses(frame, adjacency);
		age(batch, family, i, frame);
		atomic_store_explicit(&hops_used[hop], true, memory_order_relaxed);
	}
	return left;
}

/* A packet that has a long prefix or equal paths, gains or loses a tag, or is odd. */
static __rte_always_inline fate_t rewrite_other(struct batch *batch, enum ip_family family,
                                                const struct forwarder *forwarder,
                                                struct ingress ingress, struct rte_mbuf *packet,
                                                size_t i)
{
	uint16_t hop = batch->to.hops[i];
	const struct adjacency *adjacency = hop_adjacency(&forwarder->fib->hops, hop);
	uint32_t length = batch->lengths[i];
	uint8_t *frame = batch->frames[i];

	batch->lengths[i] = ODD;
	if (likely(length != ODD))
		adjacency = egress_choose(forwarder->fib, adjacency, frame, length, family);
	/* A flood that is routed to a blackhole should cost no more than forwarding it. */
	if (adjacency->kind == ADJACENCY_BLACKHOLE && length != ODD)
		return fate_of_reason(DROP_BLACKHOLE);
	if (unlikely(length > adjacency->max_frame))
		return forward_packet(forwarder, ingress, packet);
	age(batch, family, i, frame);
	egress_address(packet, frame, length, adjacency);
	atomic_store_explicit(&forwarder->hops_used[hop], true, memory_order_relaxed);
	return adjacency->port;
}

static __rte_always_inline void rewrite(struct batch *batch, struct shape shape,
                                        const struct forwarder *forwarder, struct ingress ingress,
                                        struct rte_mbuf *const *packets, fate_t *fates,
                                        size_t count)
{
	uint16_t others[BURST_MAX];

	if (!shape.tagged)
		count = rewrite_plain(batch, shape.family, forwarder, fates, count, others);
	for (size_t at = 0; at < count; at++) {
		size_t i = shape.tagged ? at : others[at];

		if (is_looked_up_last(shape))
			batch->to.hops[i] =
				prefix_table_lookup(&forwarder->fib->tables[IPV4],
			                            batch->frames[i] + destination_offset(IPV4));
		fates[i] = rewrite_other(batch, shape.family, forwarder, ingress, packets[i], i);
	}
}

/* Linux forwards a packet without the padding that brought its frame up to 60 bytes. */
static inline void trim(const struct batch *batch, struct rte_mbuf *const *packets, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (likely(batch->lengths[i] != ODD))
			packets[i]->pkt_len = packets[i]->data_len = batch->lengths[i];
	}
}
