/*
 * Vectors as wide as the instruction set that the including file is compiled for: SSE4.2, AVX2 or
 * AVX-512. Code works on them with C's operators; the few things that need intrinsics are here.
 *
 * A column is an array of 32-bit values, one for each packet of a burst, aligned to 64 bytes. It
 * may be read and written in whole vectors, so past the last packet. A set of packets is a 64-bit
 * mask.
 */
#pragma once

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

#if defined(__AVX512BW__) && defined(__AVX512DQ__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

enum {
	COLUMN_LENGTH = 64,
	ZERO_BYTE = 0x80, /* for lanes_pick_bytes() */
};

typedef uint32_t lanes_t __attribute__((vector_size(4 * LANES)));
typedef uint32_t column_t[COLUMN_LENGTH] __attribute__((aligned(64)));

/* The vector that begins at `column[first]`, where `first` is a multiple of LANES. */
#define LANES_AT(column, first) (*(lanes_t *)&(column)[first])

/* Runs its body with `i` as each packet of `mask`, from the lowest. */
#define FOR_EACH_BIT(i, mask) \
	for (uint64_t i##_left = (mask), (i); \
	     i##_left != 0 && ((i) = __builtin_ctzll(i##_left), 1); i##_left &= i##_left - 1)

static __rte_always_inline lanes_t lanes_of(uint32_t value)
{
	return (lanes_t){0} + value;
}

/* The top bit of each lane. */
static __rte_always_inline uint64_t lanes_signs(lanes_t lanes)
{
#if LANES == 16
	return _mm512_movepi32_mask((__m512i)lanes);
#elif LANES == 8
	return (unsigned)_mm256_movemask_ps((__m256)lanes);
#else
	return (unsigned)_mm_movemask_ps((__m128)lanes);
#endif
}

/* Each lane of `lanes`, or that of `fallback` where it is zero. */
static __rte_always_inline lanes_t lanes_or_else(lanes_t lanes, lanes_t fallback)
{
	return lanes | (fallback & (lanes_t)(lanes == 0));
}

/* Makes each lane of four of its own bytes, or ZERO_BYTE, named from the least significant. */
static __rte_always_inline lanes_t lanes_pick_bytes(lanes_t lanes, uint32_t first, uint32_t second,
                                                    uint32_t third, uint32_t fourth)
{
	uint32_t picks = first | second << 8 | third << 16 | fourth << 24;
	__m128i order =
		_mm_setr_epi32(picks, picks + 0x04040404, picks + 0x08080808, picks + 0x0c0c0c0c);

#if LANES == 16
	return (lanes_t)_mm512_shuffle_epi8((__m512i)lanes, _mm512_broadcast_i32x4(order));
#elif LANES == 8
	return (lanes_t)_mm256_shuffle_epi8((__m256i)lanes, _mm256_set_m128i(order, order));
#else
	return (lanes_t)_mm_shuffle_epi8((__m128i)lanes, order);
#endif
}

/* A bit for each of eight aligned values that equals `value`. */
static __rte_always_inline unsigned simd_equal_32x8(const void *values, uint32_t value)
{
#if LANES >= 8
	return _mm256_movemask_ps(
		(__m256)_mm256_cmpeq_epi32(*(const __m256i *)values, _mm256_set1_epi32(value)));
#else
	const __m128i *halves = values, wanted = _mm_set1_epi32(value);

	return _mm_movemask_ps((__m128)_mm_cmpeq_epi32(halves[0], wanted)) |
	       _mm_movemask_ps((__m128)_mm_cmpeq_epi32(halves[1], wanted)) << 4;
#endif
}

/*
 * Two bits for each of sixteen aligned, signed 16-bit values that is above the value in both
 * halves of `pair`. The CPU broadcasts 32 bits from memory for free, but not 16.
 */
static __rte_always_inline unsigned simd_above_16x16(const void *values, uint32_t pair)
{
#if LANES >= 8
	return _mm256_movemask_epi8(
		_mm256_cmpgt_epi16(*(const __m256i *)values, _mm256_set1_epi32(pair)));
#else
	const __m128i *halves = values, bound = _mm_set1_epi32(pair);

	return _mm_movemask_epi8(_mm_cmpgt_epi16(halves[0], bound)) |
	       (unsigned)_mm_movemask_epi8(_mm_cmpgt_epi16(halves[1], bound)) << 16;
#endif
}
