/*
 * Each piece starts a new run of cache misses, which the hardware cannot foresee. Asking for one
 * later line with each line copied keeps the misses overlapped, and never more than the CPU can
 * track.
 */
#include "sockrx/buffer/copy.h"

#include <stdbool.h>
#include <string.h>

#include <rte_common.h>
#include <rte_prefetch.h>

#include "sockrx/wire/line_sum.h"

enum {
	LEAD = 2048 /* how far ahead a long piece is fetched */
};

/* With a `sum`, it also adds the line up from the registers that it passes through. */
static __rte_always_inline void copy_line(uint8_t *to, const uint8_t *from, struct line_sum *sum)
{
	half_line line[] = {((const half_line *)from)[0], ((const half_line *)from)[1]};

	((half_line *)to)[0] = line[0];
	((half_line *)to)[1] = line[1];
	if (sum)
		line_sum_add(sum, line);
}

/* Adds the bytes of a line that a window on this table keeps, to spare a branch on their number. */
static __rte_always_inline void add_masked(struct line_sum *sum, const uint8_t *from, size_t window)
{
	static const uint8_t masks[3 * LINE] = {[LINE... 2 * LINE - 1] = UINT8_MAX};
	const half_line *line = (const half_line *)from,
			*mask = (const half_line *)(masks + window);

	line_sum_add(sum, (const half_line[]){line[0] & mask[0], line[1] & mask[1]});
}

/*
 * The first and last lines overlap the others, so that those are stored aligned and whole. With
 * `sums` it returns the bytes' checksum, and so keeps to even offsets.
 */
static __rte_always_inline uint16_t copy_lines(uint8_t *to, const uint8_t *from, size_t size,
                                               const uint8_t *next, const bool sums)
{
	size_t at = -(uintptr_t)to % sizeof(half_line) & ~(size_t)sums, even = size & ~(size_t)1;
	struct line_sum lines = {{0}, {0}}, *sum = sums ? &lines : NULL;

	copy_line(to, from, NULL);
	if (sums)
		add_masked(sum, from, 2 * LINE - at); /* its first `at` bytes */
	for (; at + LEAD < size; at += LINE) {
		rte_prefetch0(from + at + LEAD);
		copy_line(to + at, from + at, sum);
	}
	for (; at + LINE < size; at += LINE, next += LINE) {
		rte_prefetch0(next);
		copy_line(to + at, from + at, sum);
	}
	rte_prefetch0(next);
	rte_prefetch0(next + LINE);
	copy_line(to + size - LINE, from + size - LINE, NULL);
	if (!sums)
		return 0;
	add_masked(sum, from + even - LINE, even - at); /* that many of its last bytes */
	return sum_fold(line_sum_total(sum) + line_sum_of_rest(from + even, size - even));
}

#ifdef RTE_ARCH_X86
__attribute__((target("avx2"))) static uint16_t
copy_lines_avx2(uint8_t *to, const uint8_t *from, size_t size, const uint8_t *next, bool sums)
{
	return sums ? copy_lines(to, from, size, next, true)
	            : copy_lines(to, from, size, next, false);
}
#endif

static __rte_always_inline uint16_t copy(uint8_t *to, const struct iovec *piece,
                                         const struct iovec *end, const bool sums)
{
	const uint8_t *next = (piece + 1 < end ? piece + 1 : piece)->iov_base;

	if (piece->iov_len < LINE) {
		memcpy(to, piece->iov_base, piece->iov_len);
		return sums ? sum_fold(line_sum_of_rest(piece->iov_base, piece->iov_len)) : 0;
	}
#ifdef RTE_ARCH_X86
	if (__builtin_cpu_supports("avx2"))
		return copy_lines_avx2(to, piece->iov_base, piece->iov_len, next, sums);
#endif
	return copy_lines(to, piece->iov_base, piece->iov_len, next, sums);
}

void copy_piece(uint8_t *to, const struct iovec *piece, const struct iovec *end)
{
	copy(to, piece, end, false);
}

uint16_t copy_and_sum_piece(uint8_t *to, const struct iovec *piece, const struct iovec *end)
{
	return copy(to, piece, end, true);
}
