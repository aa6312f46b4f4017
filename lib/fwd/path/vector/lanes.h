/*
 * A vector with one 32-bit lane for each of several packets: 4 with SSE, 8 with AVX2. C's operators
 * work on it, and a comparison gives all ones or zero in each lane. Only this file knows the width.
 */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __AVX2__
#define LANES 8
#else
#define LANES 4
#endif

typedef int32_t lanes_t __attribute__((vector_size(4 * LANES)));
typedef uint32_t unsigned_lanes_t __attribute__((vector_size(4 * LANES)));

static inline lanes_t lanes_shift_right(lanes_t lanes, unsigned bits)
{
	return (lanes_t)((unsigned_lanes_t)lanes >> bits);
}

/* Wraps on overflow. */
static inline lanes_t lanes_add(lanes_t a, lanes_t b)
{
	return (lanes_t)((unsigned_lanes_t)a + (unsigned_lanes_t)b);
}

#ifdef __AVX2__

#define LANES_OP(name) _mm256_##name
typedef __m256i native_t;

static inline native_t lanes_row(uint8_t *const *frames, unsigned row, unsigned offset)
{
	return _mm256_loadu2_m128i((const __m128i *)(frames[row + 4] + offset),
	                           (const __m128i *)(frames[row] + offset));
}

#else

#define LANES_OP(name) _mm_##name
typedef __m128i native_t;

static inline native_t lanes_row(uint8_t *const *frames, unsigned row, unsigned offset)
{
	return _mm_loadu_si128((const __m128i *)(frames[row] + offset));
}

#endif

/* For the result of a comparison. */
static inline bool lanes_any(lanes_t mask)
{
	return LANES_OP(movemask_epi8)((native_t)mask) != 0;
}

/* The big-endian field of `size` bytes at byte `at` of each lane. */
static __rte_always_inline lanes_t lanes_be(lanes_t lanes, unsigned at, unsigned size)
{
	lanes_t order;

	for (unsigned lane = 0; lane < LANES; lane++) {
		uint32_t picks = 0x80808080; /* each of which gives a zero */

		for (unsigned byte = 0; byte < size; byte++)
			picks = picks << 8 | (4 * (lane % 4) + at + byte);
		order[lane] = (int32_t)picks;
	}
	return (lanes_t)LANES_OP(shuffle_epi8)((native_t)lanes, (native_t)order);
}

/* Loads 16 bytes at `offset` of LANES frames, so that words[N] holds the Nth word of each. */
static inline void lanes_load_words(uint8_t *const *frames, unsigned offset, lanes_t words[4])
{
	native_t rows[4], low[2], high[2];

	for (unsigned row = 0; row < 4; row++)
		rows[row] = lanes_row(frames, row, offset);
	for (unsigned pair = 0; pair < 2; pair++) {
		low[pair] = LANES_OP(unpacklo_epi32)(rows[2 * pair], rows[2 * pair + 1]);
		high[pair] = LANES_OP(unpackhi_epi32)(rows[2 * pair], rows[2 * pair + 1]);
	}
	words[0] = (lanes_t)LANES_OP(unpacklo_epi64)(low[0], low[1]);
	words[1] = (lanes_t)LANES_OP(unpackhi_epi64)(low[0], low[1]);
	words[2] = (lanes_t)LANES_OP(unpacklo_epi64)(high[0], high[1]);
	words[3] = (lanes_t)LANES_OP(unpackhi_epi64)(high[0], high[1]);
}
