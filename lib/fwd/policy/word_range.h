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
 * The lanes whose masked value is `operand`; or with `is_above`, is above it as a signed number
 * once `bias` is added. It may give some past `count`, which it rounds up to four vectors.
 */
static __rte_always_inline uint64_t compare_column(const uint32_t *column, size_t count,
                                                   uint32_t mask, bool is_above, lanes_t bias,
                                                   lanes_t operand)
{
	uint64_t found = 0;

#pragma GCC unroll 4
	for (size_t first = 0; first < COLUMN_LENGTH; first += 4L * LANES) {
		lanes_t truths[4];

		if (first >= count)
			break;
#pragma GCC unroll 4
		for (size_t at = 0; at < 4; at++) {
			const lanes_t words = LANES_AT(column, first + at * LANES) & mask;

			truths[at] = is_above ? (lanes_t)((signed_lanes_t)(words + bias) >
			                                  (signed_lanes_t)operand)
			                      : (lanes_t)(words == operand);
		}
		found |= lanes_bits_of_four(truths) << first;
	}
	return found;
}

/* SSE compares only signed numbers, so both sides are moved by half their range. */
static __rte_always_inline uint64_t lanes_outside(const uint32_t *column, size_t count,
                                                  struct word_range range)
{
	const lanes_t half = lanes_of(UINT32_C(1) << 31);

	return compare_column(column, count, range.mask, true, half - lanes_of(range.low),
	                      half ^ lanes_of(range.span));
}

static __rte_always_inline uint64_t column_masked_equal(const uint32_t *column, size_t count,
                                                        uint32_t mask, uint32_t value)
{
	return compare_column(column, count, mask, false, lanes_of(0), lanes_of(value));
}

static __rte_always_inline uint64_t column_in_range(const uint32_t *column, size_t count,
                                                    struct word_range range)
{
	return ~lanes_outside(column, count, range);
}

static inline uint64_t column_equal(const uint32_t *column, size_t count, uint32_t value)
{
	return column_masked_equal(column, count, UINT32_MAX, value);
}
