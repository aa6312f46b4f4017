/* Adding up whole cache lines for the Internet checksum, inside a loop that does other work too. */
#pragma once

#include <stdint.h>

#include <rte_byteorder.h>
#include <rte_common.h>

enum {
	LINE = 64
};

typedef uint32_t half_line __attribute__((vector_size(LINE / 2), aligned(1), may_alias));

/* Adds 16-bit halves in 32-bit lanes. With under 64 KiB, no lane of halves can overflow. */
struct line_sum {
	half_line whole, high;
};

static __rte_always_inline void line_sum_add(struct line_sum *sum, const half_line *halves)
{
	sum->whole += halves[0] + halves[1];
	sum->high += (halves[0] >> 16) + (halves[1] >> 16);
}

/* The sum of all the 16-bit words, not yet folded. */
static __rte_always_inline uint32_t line_sum_total(const struct line_sum *sum)
{
	half_line words = sum->whole + sum->high - (sum->high << 16);
	uint32_t total = 0;

	for (unsigned lane = 0; lane < sizeof(words) / sizeof(uint32_t); lane++)
		total += words[lane];
	return total;
}

/* The same for the bytes that make no whole line. */
static __rte_always_inline uint64_t line_sum_of_rest(const uint8_t *data, uint32_t size)
{
	uint64_t sum = 0;

	for (uint32_t word; size >= sizeof(word); size -= sizeof(word), data += sizeof(word)) {
		__builtin_memcpy(&word, data, sizeof(word));
		sum += word;
	}
	for (uint32_t at = 0; at < size; at++)
		sum += rte_cpu_to_be_16(at % 2 ? data[at] : data[at] << 8);
	return sum;
}

static inline uint16_t sum_fold(uint64_t sum)
{
	sum = (sum >> 32) + (uint32_t)sum;
	sum = (sum >> 16) + (uint16_t)sum;
	sum = (sum >> 16) + (uint16_t)sum;
	return (sum >> 16) + sum;
}
