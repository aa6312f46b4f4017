#include "fwd/packet/checksum.h"

#include <string.h>

typedef uint32_t block_t __attribute__((vector_size(32), aligned(1), may_alias));

static __rte_always_inline uint16_t copy_blocks(uint8_t *to, const uint8_t *from, size_t size)
{
	const size_t whole = size - size % sizeof(block_t);
	block_t words = {0};
	uint32_t sum;

	/* Each lane adds both of its 16-bit words. Under 64 KiB, even the lanes' total fits. */
	for (size_t at = 0; at < whole; at += sizeof(block_t)) {
		const block_t block = *(const block_t *)(from + at);

		*(block_t *)(to + at) = block;
		words += (block & UINT16_MAX) + (block >> 16);
	}
	memcpy(to + whole, from + whole, size - whole);
	sum = rte_raw_cksum(from + whole, size - whole);
	for (size_t lane = 0; lane < sizeof(words) / sizeof(words[0]); lane++)
		sum += words[lane];
	return checksum_fold(sum);
}

__attribute__((target("avx2"))) static uint16_t copy_blocks_avx2(uint8_t *to, const uint8_t *from,
                                                                 size_t size)
{
	return copy_blocks(to, from, size);
}

uint16_t checksum_copy(uint8_t *to, const uint8_t *from, size_t size)
{
	return __builtin_cpu_supports("avx2") ? copy_blocks_avx2(to, from, size)
	                                      : copy_blocks(to, from, size);
}
