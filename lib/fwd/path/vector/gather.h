/* The first stage: reads each mbuf once, and finds whether its frame has the expected shape. */
#pragma once

#include "fwd/path/vector/batch.h"

/* Sixteen bytes of a frame that tell its shape, and the bits among them that do. */
struct pattern {
	__m128i bytes, mask;
};

static inline uint64_t mac_bits(const void *mac)
{
	return *(const loose_uint64_t *)mac & UINT64_C(0xffffffffffff);
}

/* An untagged frame must also be for the port. A tagged one's MAC depends on its VLAN. */
static inline struct pattern pattern_of(struct shape shape, struct ingress ingress)
{
	uint64_t type = (uint64_t)rte_cpu_to_be_16(ether_type_of(shape.family)) << 32;

	if (shape.tagged)
		return (struct pattern){_mm_set_epi64x(type | RTE_BE16(RTE_ETHER_TYPE_VLAN), 0),
		                        _mm_setr_epi16(0, 0, 0, 0, -1, 0, -1, 0)};
	return (struct pattern){_mm_set_epi64x(type, mac_bits(&ingress)),
	                        _mm_setr_epi16(-1, -1, -1, 0, 0, 0, -1, 0)};
}

static inline uint8_t *frame_past_tag(const struct rte_mbuf *packet, bool tagged)
{
	return rte_pktmbuf_mtod(packet, uint8_t *) + (tagged ? TAG_BYTES : 0);
}

static inline __m128i pattern_difference(struct pattern pattern, const uint8_t *frame)
{
	return _mm_loadu_si128((const __m128i *)frame) ^ pattern.bytes;
}

/* A frame nearly always lies at the same place behind its mbuf, so both misses can start at once.
 */
static __rte_always_inline void expect(struct rte_mbuf *const *packets, size_t first, size_t count)
{
	if (first + LANES > count)
		return;
#pragma GCC unroll 8
	for (size_t lane = 0; lane < LANES; lane++) {
		const struct rte_mbuf *packet = packets[first + lane];

		__builtin_prefetch(packet);
		__builtin_prefetch((const uint8_t *)(packet + 1) + RTE_PKTMBUF_HEADROOM);
	}
}

/* Returns how the frame differs from `pattern`. */
static __rte_always_inline __m128i gather_one(struct batch *batch, struct shape shape,
                                              struct pattern pattern, const struct rte_mbuf *packet,
                                              size_t i)
{
	uint8_t *frame = frame_past_tag(packet, shape.tagged);
	__m128i difference = pattern_difference(pattern, frame);

	batch->frames[i] = frame;
	batch->lengths[i] = packet->pkt_len;
	batch->words[i] = read_word(frame + FRAME_IP);
	/* IPv4's destination is among the words that check() loads. */
	if (shape.family == IPV6)
		batch->to.indexes[i] = direct_index(frame + destination_offset(IPV6));
	return difference;
}

/* Takes up to LANES packets from `first` on, and returns whether they fit `pattern`. */
static __rte_always_inline bool gather(struct batch *batch, struct shape shape,
                                       struct pattern pattern, struct rte_mbuf *const *packets,
                                       size_t first, size_t count)
{
	__m128i differences = _mm_setzero_si128();

	if (likely(first + LANES <= count)) {
#pragma GCC unroll 8
		for (size_t lane = 0; lane < LANES; lane++)
			differences |= gather_one(batch, shape, pattern, packets[first + lane],
			                          first + lane);
	} else {
		/* The lanes past the last packet need only something harmless to read. */
		*lanes_at(batch->lengths, first) = *lanes_at(batch->words, first) = (lanes_t){0};
		for (size_t lane = 0; lane < LANES; lane++)
			batch->frames[first + lane] = (uint8_t *)batch;
		for (size_t i = first; i < count; i++)
			differences |= gather_one(batch, shape, pattern, packets[i], i);
	}
	return _mm_testz_si128(differences, pattern.mask);
}

/* A frame that is not for a fast VLAN is given no length, which check() finds odd. */
static __rte_always_inline void enter_vlans(struct batch *batch, enum ip_family family,
                                            const struct fib *fib, unsigned port, size_t first,
                                            size_t count)
{
	for (size_t i = first; i < RTE_MIN(first + LANES, count); i++) {
		const uint8_t *frame = batch->frames[i] - TAG_BYTES;
		struct ingress vlan = batch->vlans[i] = fib_vlan(fib, port, frame_vlan(frame));

		batch->filters_sources |= vlan.rp_filter != RP_FILTER_OFF;
		batch->lengths[i] -= TAG_BYTES;
		if (unlikely(mac_bits(frame) != mac_bits(&batch->vlans[i]) || !vlan.up ||
		             !ingress_is_fast(vlan, family)))
			batch->lengths[i] = 0;
	}
}
