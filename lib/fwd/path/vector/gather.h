/* The first stage: reads each mbuf once, and starts the table's cache misses early. */
#pragma once

#include "fwd/path/vector/batch.h"

/* Sixteen bytes of a frame that tell its shape, and the bits among them that do. */
struct pattern {
	__m128i bytes, mask;
};

static inline uint64_t mac_bits(const void *mac)
{
	return *(const unaligned_uint64_t *)mac & UINT64_C(0xffffffffffff);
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

/* A frame that is not for a fast VLAN is given no length, which check() finds odd. */
static __rte_always_inline void enter_vlans(struct batch *batch, enum ip_family family,
                                            const struct fib *fib, unsigned port, size_t count)
{
	unsigned filters = RP_FILTER_OFF;

	for (size_t i = 0; i < count; i++) {
		const uint8_t *frame = batch->frames[i] - TAG_BYTES;
		struct ingress vlan = batch->vlans[i] = fib_vlan(fib, port, frame_vlan(frame));

		filters |= vlan.rp_filter;
		batch->lengths[i] -= TAG_BYTES;
		if (unlikely(mac_bits(frame) != mac_bits(&batch->vlans[i]) || !vlan.up ||
		             !ingress_is_fast(vlan, family)))
			batch->lengths[i] = 0;
	}
	batch->filters_sources = filters != RP_FILTER_OFF;
}

/* Returns whether every frame fits the pattern of `shape`. */
static __rte_always_inline bool gather(struct batch *batch, struct shape shape,
                                       const struct fib *fib, struct ingress ingress,
                                       struct rte_mbuf *const *packets, size_t count)
{
	const _Atomic uint16_t *direct = fib->tables[shape.family].direct;
	struct pattern pattern = pattern_of(shape, ingress);
	__m128i differences = _mm_setzero_si128();

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		const struct rte_mbuf *packet = packets[i];
		uint8_t *frame = frame_past_tag(packet, shape.tagged);
		uint32_t index = direct_index(frame + destination_offset(shape.family));

		__builtin_prefetch((const void *)&direct[index]);
		differences |= pattern_difference(pattern, frame);
		batch->frames[i] = frame;
		batch->lengths[i] = packet->pkt_len;
		batch->words[i] = read_word(frame + FRAME_IP);
		batch->to.indexes[i] = index;
	}
	/* The lanes past the last packet need only something harmless to read. */
	for (size_t lane = 0; lane < LANES; lane++)
		batch->frames[count + lane] = (uint8_t *)batch;
	memset(&batch->lengths[count], 0, sizeof(lanes_t));
	memset(&batch->words[count], 0, sizeof(lanes_t));
	batch->filters_sources = ingress.rp_filter != RP_FILTER_OFF;
	if (shape.tagged)
		enter_vlans(batch, shape.family, fib, ingress.port, count);
	return _mm_testz_si128(differences, pattern.mask);
}
