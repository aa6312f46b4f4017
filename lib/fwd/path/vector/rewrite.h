/* The last stage: the MTU check, the new Ethernet addresses and the lowered TTL. */
#pragma once

#include "fwd/path/vector/batch.h"

static inline void write_addresses(uint8_t *frame, const struct adjacency *adjacency)
{
	__m128i old = _mm_loadu_si128((const __m128i *)frame);

	_mm_storeu_si128((__m128i *)frame,
	                 _mm_blend_epi16(old, _mm_load_si128((const __m128i *)adjacency), 0x3f));
}

static __rte_always_inline void rewrite(struct batch *batch, enum ip_family family,
                                        const struct forwarder *forwarder, struct ingress ingress,
                                        struct rte_mbuf *const *packets, fate_t *fates,
                                        size_t count)
{
	const struct hop_table *hops = &forwarder->fib->hops;
	atomic_bool *hops_used = forwarder->hops_used;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		size_t hop = batch->hops[i];
		const struct adjacency *adjacency = hop_adjacency(hops, hop);
		uint8_t *frame = batch->frames[i];

		if (unlikely(batch->lengths[i] > adjacency->max_frame)) {
			fates[i] = forward_packet(forwarder, ingress, packets[i]);
			batch->lengths[i] = ODD;
			continue;
		}
		fates[i] = adjacency->port;
		write_addresses(frame, adjacency);
		if (family == IPV4)
			*(unaligned_uint32_t *)(frame + IPV4_TTL) = batch->words[i];
		else
			frame[IPV6_HOP_LIMIT]--;
		atomic_store_explicit(&hops_used[hop], true, memory_order_relaxed);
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
