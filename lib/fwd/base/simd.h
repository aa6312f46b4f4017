/*
 * Vectors as wide as the instruction set that the including file is compiled for: SSE4.2 or
 * AVX2. Code works on them with C's operators; the few things that need intrinsics are here.
 *
 * A column is an array of 32-bit values, one for each packet of a burst, aligned to 64 bytes. It
 * may be read and written in whole vectors, so past the last packet. A set of packets is a 64-bit
 * mask.
 */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

#ifdef __AVX2__
#define LANES 8
#else
#define LANES 4
#endif

enum {
	COLUMN_LENGTH = 64,
	ZERO_BYTE = 0x80, /* for lanes_pick_bytes() */
};

typedef uint32_t lanes_t __attribute__((vector_size(4 * LANES)));
typedef int32_t signed_lanes_t __attribute__((vector_size(4 * LANES)));
typedef uint64_t wide_lanes_t __attribute__((vector_size(4 * LANES))); /* half as many */
typedef uint32_t column_t[COLUMN_LENGTH] __attribute__((aligned(64)));

/* The vector that begins at `column[first]`, where `first` is a multiple of LANES. */
#define LANES_AT(column, first) (*(lanes_t *)&(column)[first])

/* Runs its body with `i` as each packet of `mask`, from the lowest. */
#define FOR_EACH_BIT(i, mask) \
	for (uint64_t i##_left = (mask), (i); \
	     i##_left != 0 && ((i) = __builtin_ctzll(i##_left), 1); i##_left &= i##_left - 1)

/* The mask of 1 to 64 lanes. */
static inline uint64_t first_lanes(size_t count)
{
	return UINT64_MAX >> (COLUMN_LENGTH - count) % COLUMN_LENGTH;
}

static __rte_always_inline lanes_t lanes_of(uint32_t value)
{
	return (lanes_t){0} + value;
}

/* The top bit of each lane. */
static __rte_always_inline uint64_t lanes_signs(lanes_t lanes)
{
#if LANES == 8
	return (unsigned)_mm256_movemask_ps((__m256)lanes);
#else
	return (unsigned)_mm_movemask_ps((__m128)lanes);
#endif
}

/* A bit for each lane of four vectors in a row, whose lanes are all ones or zero. */
static __rte_always_inline uint64_t lanes_bits_of_four(const lanes_t truths[4])
{
#if LANES == 8
	__m256i bytes =
		_mm256_packs_epi16(_mm256_packs_epi32((__m256i)truths[0], (__m256i)truths[1]),
	                           _mm256_packs_epi32((__m256i)truths[2], (__m256i)truths[3]));

	return (unsigned)_mm256_movemask_epi8(
		_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#else
	return (unsigned)_mm_movemask_epi8(
		_mm_packs_epi16(_mm_packs_epi32((__m128i)truths[0], (__m128i)truths[1]),
	                        _mm_packs_epi32((__m128i)truths[2], (__m128i)truths[3])));
#endif
}

/* Each lane of `lanes`, or that of `fallback` where it is zero. */
static __rte_always_inline lanes_t lanes_or_else(lanes_t lanes, lanes_t fallback)
{
	return lanes | (fallback & (lanes_t)(lanes == 0));
}

/* Sixteen bytes of one packet. */
typedef __m128i row_t;

/* `row`, with the words or half words of `other` whose bit is in `which`. */
#ifdef __AVX2__
#define ROW_TAKE_WORDS(row, other, which) _mm_blend_epi32(row, other, which)
#else
#define ROW_TAKE_WORDS(row, other, which) \
	(row_t) _mm_blend_ps((__m128)(row), (__m128)(other), which)
#endif
#define ROW_TAKE_HALVES(row, other, which) _mm_blend_epi16(row, other, which)

static __rte_always_inline row_t row_of(uint64_t first, uint64_t second)
{
	return _mm_set_epi64x((int64_t)second, (int64_t)first);
}

static __rte_always_inline row_t row_at(const void *base, size_t offset)
{
	return _mm_loadu_si128((const row_t *)((const char *)base + offset));
}

static __rte_always_inline void row_store(void *at, row_t row)
{
	_mm_storeu_si128(at, row);
}

static __rte_always_inline row_t row_with_first_word(row_t row, uint32_t word)
{
	return _mm_insert_epi32(row, (int)word, 0);
}

static __rte_always_inline row_t row_with_last_word(row_t row, uint32_t word)
{
	return _mm_insert_epi32(row, (int)word, 3);
}

static __rte_always_inline bool row_is_zero(row_t row)
{
	return _mm_testz_si128(row, row);
}

/* An OR that stays in one register. GCC would keep a partial result for each unrolled step. */
static __rte_always_inline row_t row_accumulate(row_t all, row_t one)
{
	all |= one;
	__asm__("" : "+x"(all));
	return all;
}

/* The row in every sixteen bytes of a vector. */
static __rte_always_inline lanes_t lanes_of_row(row_t row)
{
#if LANES == 8
	return (lanes_t)_mm256_set_m128i(row, row);
#else
	return (lanes_t)row;
#endif
}

/* Each byte of `picks` chooses one of the sixteen bytes of `from` that lie beside it. */
static __rte_always_inline lanes_t lanes_shuffle_bytes(lanes_t from, lanes_t picks)
{
#if LANES == 8
	return (lanes_t)_mm256_shuffle_epi8((__m256i)from, (__m256i)picks);
#else
	return (lanes_t)_mm_shuffle_epi8((__m128i)from, (__m128i)picks);
#endif
}

/* Makes each lane of four of its own bytes, or ZERO_BYTE, named from the least significant. */
static __rte_always_inline lanes_t lanes_pick_bytes(lanes_t lanes, uint32_t first, uint32_t second,
                                                    uint32_t third, uint32_t fourth)
{
	uint32_t picks = first | second << 8 | third << 16 | fourth << 24;
#if LANES == 8
	const lanes_t places = {0, 1, 2, 3, 0, 1, 2, 3};
#else
	const lanes_t places = {0, 1, 2, 3};
#endif

	return lanes_shuffle_bytes(lanes, picks + places * 0x04040404);
}

static __rte_always_inline lanes_t lanes_reverse_bytes(lanes_t lanes)
{
	return lanes_pick_bytes(lanes, 3, 2, 1, 0);
}

/* A step in folding a checksum. */
static __rte_always_inline lanes_t lanes_add_halves(lanes_t lanes)
{
	return (lanes & UINT16_MAX) + (lanes >> 16);
}

/* All ones in each lane of the vector at `first` whose bit is in `mask`. */
static __rte_always_inline lanes_t lanes_of_mask(uint64_t mask, size_t first)
{
#if LANES == 8
	const lanes_t bits = {1, 2, 4, 8, 16, 32, 64, 128};
#else
	const lanes_t bits = {1, 2, 4, 8};
#endif

	return (lanes_t)((lanes_of(mask >> first) & bits) == bits);
}

/* The same for a vector of bytes, where `first` is a multiple of its size. */
static __rte_always_inline lanes_t bytes_of_mask(uint64_t mask, size_t first)
{
	typedef uint8_t bytes_t __attribute__((vector_size(sizeof(lanes_t))));
	const uint64_t powers = 0x8040201008040201, ones = 0x0101010101010101;
#if LANES == 8
	const wide_lanes_t picks = {0, ones, 2 * ones, 3 * ones};
#else
	const wide_lanes_t picks = {0, ones};
#endif
	const bytes_t bits = (bytes_t)lanes_of_row(row_of(powers, powers));

	return (lanes_t)(((bytes_t)lanes_shuffle_bytes(lanes_of(mask >> first), (lanes_t)picks) &
	                  bits) == bits);
}

/* A bit for each of eight aligned values that equals `value`. */
static __rte_always_inline unsigned simd_equal_32x8(const void *values, uint32_t value)
{
#if LANES == 8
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
#if LANES == 8
	return _mm256_movemask_epi8(
		_mm256_cmpgt_epi16(*(const __m256i *)values, _mm256_set1_epi32(pair)));
#else
	const __m128i *halves = values, bound = _mm_set1_epi32(pair);

	return _mm_movemask_epi8(_mm_cmpgt_epi16(halves[0], bound)) |
	       (unsigned)_mm_movemask_epi8(_mm_cmpgt_epi16(halves[1], bound)) << 16;
#endif
}

/* All ones in each lane whose top bit is set, and zero in the others. */
static __rte_always_inline lanes_t lanes_spread_signs(lanes_t lanes)
{
	return (lanes_t)((signed_lanes_t)lanes >> 31);
}

static __rte_always_inline bool lanes_any(lanes_t lanes)
{
#if LANES == 8
	return !_mm256_testz_si256((__m256i)lanes, (__m256i)lanes);
#else
	return !_mm_testz_si128((__m128i)lanes, (__m128i)lanes);
#endif
}

/*
 * All ones in each lane whose four bytes are all in `set`. The set has byte value V if bit V % 8 of
 * its byte V / 16 is set, so each bit stands for two values.
 */
static __rte_always_inline lanes_t lanes_all_bytes_in(lanes_t lanes, row_t set)
{
	const uint64_t powers = 0x8040201008040201;
	lanes_t bits =
		lanes_shuffle_bytes(lanes_of_row(row_of(powers, powers)), lanes & 0x0f0f0f0f);
	lanes_t bytes = lanes_shuffle_bytes(lanes_of_row(set), lanes >> 4 & 0x0f0f0f0f);

	return (lanes_t)((bytes & bits) == bits);
}

/* Takes a row for each lane. `words[n]` gets the nth word of every row. */
static __rte_always_inline void rows_transpose(const row_t rows[LANES], lanes_t words[4])
{
#if LANES == 8
	__m256i a = _mm256_set_m128i(rows[4], rows[0]), b = _mm256_set_m128i(rows[5], rows[1]),
		c = _mm256_set_m128i(rows[6], rows[2]), d = _mm256_set_m128i(rows[7], rows[3]);
	__m256i ab_low = _mm256_unpacklo_epi32(a, b), ab_high = _mm256_unpackhi_epi32(a, b),
		cd_low = _mm256_unpacklo_epi32(c, d), cd_high = _mm256_unpackhi_epi32(c, d);

	words[0] = (lanes_t)_mm256_unpacklo_epi64(ab_low, cd_low);
	words[1] = (lanes_t)_mm256_unpackhi_epi64(ab_low, cd_low);
	words[2] = (lanes_t)_mm256_unpacklo_epi64(ab_high, cd_high);
	words[3] = (lanes_t)_mm256_unpackhi_epi64(ab_high, cd_high);
#else
	__m128i ab_low = _mm_unpacklo_epi32(rows[0], rows[1]),
		ab_high = _mm_unpackhi_epi32(rows[0], rows[1]),
		cd_low = _mm_unpacklo_epi32(rows[2], rows[3]),
		cd_high = _mm_unpackhi_epi32(rows[2], rows[3]);

	words[0] = (lanes_t)_mm_unpacklo_epi64(ab_low, cd_low);
	words[1] = (lanes_t)_mm_unpackhi_epi64(ab_low, cd_low);
	words[2] = (lanes_t)_mm_unpacklo_epi64(ab_high, cd_high);
	words[3] = (lanes_t)_mm_unpackhi_epi64(ab_high, cd_high);
#endif
}

/*
 * Copies the pointers whose bit is in `chosen` to `to`, in order, and returns how many. `from` has
 * `count`, and `to` needs room for as many, since what lies past the last may be overwritten.
 */
static __rte_always_inline size_t simd_select_pointers(void **to, void *const *from, size_t count,
                                                       uint64_t chosen)
{
	size_t size = 0;

#if LANES == 8
	/* For each set of four bits: a byte for each half of the pointers that it chooses. */
	static const uint64_t halves[16] = {
		0,          0x0100,         0x0302,         0x03020100,
		0x0504,     0x05040100,     0x05040302,     0x050403020100,
		0x0706,     0x07060100,     0x07060302,     0x070603020100,
		0x07060504, 0x070605040100, 0x070605040302, 0x0706050403020100,
	};

	if (count == COLUMN_LENGTH && __builtin_popcountll(chosen) > COLUMN_LENGTH / 4) {
#pragma GCC unroll 16
		for (size_t first = 0; first < COLUMN_LENGTH; first += 4, chosen >>= 4) {
			__m256i picks = _mm256_cvtepu8_epi32(
				_mm_loadl_epi64((const void *)&halves[chosen % 16]));
			__m256i four = _mm256_loadu_si256((const void *)&from[first]);

			_mm256_storeu_si256((void *)&to[size],
			                    _mm256_permutevar8x32_epi32(four, picks));
			size += __builtin_popcountll(chosen % 16);
		}
		return size;
	}
#else
	(void)count;
#endif
	FOR_EACH_BIT(i, chosen)
		to[size++] = from[i];
	return size;
}

static __rte_always_inline lanes_t lanes_max(lanes_t a, lanes_t b)
{
#if LANES == 8
	return (lanes_t)_mm256_max_epu32((__m256i)a, (__m256i)b);
#else
	return (lanes_t)_mm_max_epu32((__m128i)a, (__m128i)b);
#endif
}

static __rte_always_inline lanes_t lanes_min(lanes_t a, lanes_t b)
{
#if LANES == 8
	return (lanes_t)_mm256_min_epu32((__m256i)a, (__m256i)b);
#else
	return (lanes_t)_mm_min_epu32((__m128i)a, (__m128i)b);
#endif
}

/* Takes a vector for each lane, and gives each lane the least value of its vector. */
static __rte_always_inline lanes_t lanes_least_of_each(const lanes_t vectors[LANES])
{
#if LANES == 8
#define INTERLEAVE(half, a, b) (lanes_t) _mm256_unpack##half((__m256i)(a), (__m256i)(b))
#else
#define INTERLEAVE(half, a, b) (lanes_t) _mm_unpack##half((__m128i)(a), (__m128i)(b))
#endif
	lanes_t pairs[LANES / 2], fours[LANES / 4];

#pragma GCC unroll 4
	for (size_t at = 0; at < LANES; at += 2)
		pairs[at / 2] = lanes_min(INTERLEAVE(lo_epi32, vectors[at], vectors[at + 1]),
		                          INTERLEAVE(hi_epi32, vectors[at], vectors[at + 1]));
#pragma GCC unroll 2
	for (size_t at = 0; at < LANES / 2; at += 2)
		fours[at / 2] = lanes_min(INTERLEAVE(lo_epi64, pairs[at], pairs[at + 1]),
		                          INTERLEAVE(hi_epi64, pairs[at], pairs[at + 1]));
#undef INTERLEAVE
#if LANES == 8
	return lanes_min(
		(lanes_t)_mm256_blend_epi32((__m256i)fours[0], (__m256i)fours[1], 0xf0),
		(lanes_t)_mm256_permute2x128_si256((__m256i)fours[0], (__m256i)fours[1], 0x21));
#else
	return fours[0];
#endif
}

/* Stores a pointer for each lane: to the item of that index, in an array of items of 2^shift bytes.
 */
static __rte_always_inline void lanes_store_addresses(void *to, uintptr_t array, lanes_t indexes,
                                                      unsigned shift)
{
	typedef wide_lanes_t __attribute__((aligned(8), may_alias)) pointers_t;
#if LANES == 8
	const wide_lanes_t low = (wide_lanes_t)_mm256_cvtepu32_epi64(
				   _mm256_castsi256_si128((__m256i)indexes)),
			   high = (wide_lanes_t)_mm256_cvtepu32_epi64(
				   _mm256_extracti128_si256((__m256i)indexes, 1));
#else
	const wide_lanes_t low = (wide_lanes_t)_mm_cvtepu32_epi64((__m128i)indexes),
			   high = (wide_lanes_t)_mm_unpackhi_epi32((__m128i)indexes,
	                                                           _mm_setzero_si128());
#endif

	((pointers_t *)to)[0] = (low << shift) + array;
	((pointers_t *)to)[1] = (high << shift) + array;
	__asm__("" : "+m"(*(pointers_t(*)[2])to)); /* or GCC extracts each lane, which is slower */
}

/* The whole products of the lanes 0, 2, 4 and so on. */
static __rte_always_inline wide_lanes_t lanes_multiply_evens(lanes_t a, lanes_t b)
{
#if LANES == 8
	return (wide_lanes_t)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#else
	return (wide_lanes_t)_mm_mul_epu32((__m128i)a, (__m128i)b);
#endif
}

/* The least of the lanes, none of which is over UINT16_MAX. */
static __rte_always_inline uint32_t lanes_least(lanes_t lanes)
{
#if LANES == 8
	__m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)lanes),
	                                  _mm256_extracti128_si256((__m256i)lanes, 1));
#else
	__m128i halves = _mm_packus_epi32((__m128i)lanes, (__m128i)lanes);
#endif

	return (uint16_t)_mm_cvtsi128_si32(_mm_minpos_epu16(halves));
}

/* The greatest value in each lane, over a column's vectors. */
static __rte_always_inline lanes_t column_max(const uint32_t *column, size_t count)
{
	lanes_t greatest = LANES_AT(column, 0);

	for (size_t first = LANES; first < count; first += LANES)
		greatest = lanes_max(greatest, LANES_AT(column, first));
	return greatest;
}

/* memset() of whole rows, so that a vector load just after it need not wait for the cache. */
static __rte_always_inline void simd_fill_bytes(uint8_t *bytes, uint8_t value, size_t size)
{
	row_t row = _mm_set1_epi8((char)value);

	__asm__("" : "+x"(row)); /* or GCC takes a string instruction, which is slow to start */
	for (size_t at = 0; at < size; at += sizeof(row_t))
		row_store(bytes + at, row);
}

/* Whether any value of a column's vectors, taken as signed, is above `limit`. */
static __rte_always_inline bool column_exceeds(const uint32_t *column, size_t count, int32_t limit)
{
	lanes_t above = {0};

	for (size_t first = 0; first < count; first += LANES)
		above |= (lanes_t)((signed_lanes_t)LANES_AT(column, first) > limit);
	return lanes_any(above);
}

static inline uint32_t column_sum(const uint32_t *column, size_t count, uint64_t lanes)
{
	lanes_t sums = {0};
	uint32_t sum = 0;

	for (size_t first = 0; first < count; first += LANES)
		sums += LANES_AT(column, first) & lanes_of_mask(lanes, first);
	for (size_t i = 0; i < LANES; i++)
		sum += sums[i];
	return sum;
}

/* Whether the first `count` values of a column are all the same. */
static __rte_always_inline bool column_is_uniform(const uint32_t *column, size_t count)
{
	const size_t whole = count / LANES * LANES;
	lanes_t differences = {0};
	uint32_t last_differences = 0;

	if (column[0] != column[count - 1])
		return false;
	for (size_t first = 0; first < whole; first += LANES)
		differences |= LANES_AT(column, first) ^ column[0];
	for (size_t i = whole; i < count; i++)
		last_differences |= column[i] ^ column[0];
	return !lanes_any(differences | last_differences);
}
