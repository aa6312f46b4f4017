/*
 * The first stage: touches each mbuf and frame with as few instructions as possible, so that many
 * cache misses overlap, and finds what the packets have in common.
 */
#pragma once

#include "fwd/forward/vector/batch.h"

/* Over one packet or many, the bits that are not as they were taken to be. */
struct surprises {
	__m128i mbuf;  /* from data_off to ol_flags */
	__m128i frame; /* its first sixteen bytes */
};

static inline __m128i mbuf_bits(uint16_t data_off, uint16_t segments, uint64_t flags)
{
	return _mm_set_epi64x((int64_t)flags, (int64_t)segments << 32 | data_off);
}

static inline __m128i frame_bits(uint16_t tag_type, uint16_t type)
{
	return _mm_setr_epi16(0, 0, 0, 0, (short)__builtin_bswap16(tag_type), 0,
	                      (short)__builtin_bswap16(type), 0);
}

static __rte_always_inline struct surprises surprises_of(struct shape shape, struct frames frames,
                                                         size_t i)
{
	return (struct surprises){
		load_vector(&frames.packets[i]->data_off) ^
			mbuf_bits(frames.data_off, 1, RTE_MBUF_F_RX_IP_CKSUM_GOOD),
		load_vector(frame_at(frames, i)) ^
			frame_bits(RTE_ETHER_TYPE_VLAN, ether_type_of(shape.family)),
	};
}

/* Also notes where each destination lies in the prefix table. */
static __rte_always_inline struct surprises gather(struct lookups *to, struct shape shape,
                                                   struct frames frames)
{
	struct surprises all = {0};

	if (frames.count == 0)
		__builtin_unreachable();
#pragma GCC unroll 4
	for (size_t i = 0; i < frames.count; i++) {
		struct surprises one = surprises_of(shape, frames, i);

		all.mbuf |= one.mbuf;
		all.frame |= one.frame;
		to->indexes[i] =
			ipv4_array_slot(frame_at(frames, i) + destination_offset(shape.family));
	}
	return all;
}

static inline bool has_shape(struct surprises surprises, struct shape shape)
{
	return _mm_testz_si128(surprises.frame,
	                       frame_bits(shape.tagged ? UINT16_MAX : 0, UINT16_MAX));
}

/* The frame is whole, and lies where frame_at() has it. */
static inline bool is_in_place(struct surprises surprises)
{
	return _mm_testz_si128(
		surprises.mbuf,
		mbuf_bits(UINT16_MAX, UINT16_MAX, RTE_MBUF_F_EXTERNAL | RTE_MBUF_F_INDIRECT));
}

/* The NIC has found the IPv4 header's checksum right, also if it is a tunnel's outer header. */
static inline bool is_vouched_for(struct surprises surprises)
{
	return _mm_testz_si128(
		surprises.mbuf,
		mbuf_bits(0, 0, RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_OUTER_IP_CKSUM_BAD));
}
