/* The first stage: reads each mbuf once, and starts the table's cache misses early. */
#pragma once

#include "fwd/path/vector/batch.h"

/* The first 16 bytes of a frame of `family` for this port, where ethernet_mask() says it matters.
 */
static inline __m128i ethernet_pattern(struct ingress ingress, enum ip_family family)
{
	uint64_t mac;

	memcpy(&mac, &ingress, sizeof(mac));
	return _mm_set_epi64x((uint64_t)rte_cpu_to_be_16(ether_type_of(family)) << 32, mac);
}

static inline __m128i ethernet_mask(void)
{
	return _mm_setr_epi16(-1, -1, -1, 0, 0, 0, -1, 0);
}

static inline __m128i ethernet_difference(const uint8_t *frame, __m128i pattern)
{
	return _mm_loadu_si128((const __m128i *)frame) ^ pattern;
}

/* Returns whether every frame is of `family` and addressed to the port. */
static __rte_always_inline bool gather(struct batch *batch, enum ip_family family,
                                       const struct fib *fib, struct ingress ingress,
                                       struct rte_mbuf *const *packets, size_t count)
{
	const _Atomic uint16_t *direct = fib->tables[family].direct;
	__m128i pattern = ethernet_pattern(ingress, family), differences = _mm_setzero_si128();

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		const struct rte_mbuf *packet = packets[i];
		uint8_t *frame = rte_pktmbuf_mtod(packet, uint8_t *);
		uint32_t index = direct_index(frame + destination_offset(family));

		__builtin_prefetch((const void *)&direct[index]);
		differences |= ethernet_difference(frame, pattern);
		batch->frames[i] = frame;
		batch->lengths[i] = packet->pkt_len;
		batch->words[i] = read_word(frame + FRAME_IP);
		batch->indexes[i] = index;
	}
	/* The lanes past the last packet need only something harmless to read. */
	for (size_t lane = 0; lane < LANES; lane++)
		batch->frames[count + lane] = (uint8_t *)batch;
	memset(&batch->lengths[count], 0, sizeof(lanes_t));
	memset(&batch->words[count], 0, sizeof(lanes_t));
	return _mm_testz_si128(differences, ethernet_mask());
}
