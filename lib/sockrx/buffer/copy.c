/*
 * Each piece starts a new run of cache misses, which the hardware cannot foresee. Asking for one
 * later line with each line copied keeps the misses overlapped, and never more than the CPU can
 * track.
 */
#include "sockrx/buffer/copy.h"

#include <string.h>

#include <rte_common.h>
#include <rte_prefetch.h>

enum {
	LINE = 64,
	LEAD = 2048 /* how far ahead a long piece is fetched */
};

typedef uint8_t half_line __attribute__((vector_size(LINE / 2), aligned(1), may_alias));

static __rte_always_inline void copy_line(uint8_t *to, const uint8_t *from)
{
	half_line low = ((const half_line *)from)[0], high = ((const half_line *)from)[1];

	((half_line *)to)[0] = low;
	((half_line *)to)[1] = high;
}

/* The first and last lines overlap the others, so that those are stored aligned and whole. */
static __rte_always_inline void copy_lines(uint8_t *to, const uint8_t *from, size_t size,
                                           const uint8_t *next)
{
	size_t at = -(uintptr_t)to % sizeof(half_line);

	copy_line(to, from);
	for (; at + LEAD < size; at += LINE) {
		rte_prefetch0(from + at + LEAD);
		copy_line(to + at, from + at);
	}
	for (; at + LINE < size; at += LINE, next += LINE) {
		rte_prefetch0(next);
		copy_line(to + at, from + at);
	}
	rte_prefetch0(next);
	rte_prefetch0(next + LINE);
	copy_line(to + size - LINE, from + size - LINE);
}

#ifdef RTE_ARCH_X86
__attribute__((target("avx2"))) static void copy_lines_avx2(uint8_t *to, const uint8_t *from,
                                                            size_t size, const uint8_t *next)
{
	copy_lines(to, from, size, next);
}
#endif

void copy_piece(uint8_t *to, const struct iovec *piece, const struct iovec *end)
{
	const uint8_t *next = (piece + 1 < end ? piece + 1 : piece)->iov_base;

	if (piece->iov_len < LINE)
		memcpy(to, piece->iov_base, piece->iov_len);
#ifdef RTE_ARCH_X86
	else if (__builtin_cpu_supports("avx2"))
		copy_lines_avx2(to, piece->iov_base, piece->iov_len, next);
#endif
	else
		copy_lines(to, piece->iov_base, piece->iov_len, next);
}
