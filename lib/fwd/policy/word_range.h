/* The test that nearly every match comes down to, for one word and for a column. */
#pragma once

#include "fwd/base/simd.h"

/* Matches if the masked field is from `low` to `low + span`. */
struct word_range {
	uint32_t mask, low, span;
};

static inline bool word_is_in_range(uint32_t word, struct word_range range)
{
	return (word & range.mask) - range.low <= range.span;
}

/*
 * The lanes that are not in the range, and perhaps some past `count`, which it rounds up to four
 * vectors. SSE compares only signed numbers, so both sides are moved by half their range.
 */
static __rte_always_inline uint64_t lanes_outside(const uint32_t *column, size_t count,
                                                  struct word_range range)
{
	const lanes_t half = lanes_of(UINT32_C(1) << 31);
	const lanes_t bias = half - lanes_of(range.low), bound = half ^ lanes_of(range.span);
	uint64_t outside = 0;

#pragma GCC unroll 4
	for (size_t first = 0; first < COLUMN_LENGTH; first += 4L * LANES) {
		lanes_t truths[4];

		if (first >= count)
			break;
#pragma GCC unroll 4
		for (size_t at = 0; at < 4; at++) {
			lanes_t moved = (LANES_AT(column, first + at * LANES) & range.mask) + bias;

			truths[at] = (lanes_t)((signed_lanes_t)moved > (signed_lanes_t)bound);
		}
		outside |= lanes_bits_of_four(truths) << first;
	}
	return outside;
}

static __rte_always_inline uint64_t column_in_range(const uint32_t *column, size_t count,
                                                    struct word_range range)
{
	return ~lanes_outside(column, count, range);
}

static inline uint64_t column_equal(const uint32_t *column, size_t count, uint32_t value)
{
	return column_in_range(column, count, (struct word_range){UINT32_MAX, value, 0});
}
