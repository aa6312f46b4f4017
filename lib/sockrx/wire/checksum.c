#include "sockrx/wire/checksum.h"

#include <rte_prefetch.h>

enum {
	LINE = 64
};

typedef uint32_t lanes __attribute__((vector_size(LINE / 2), aligned(1), may_alias));

static uint16_t fold(uint64_t sum)
{
	sum = (sum >> 32) + (uint32_t)sum;
	sum = (sum >> 16) + (uint16_t)sum;
	sum = (sum >> 16) + (uint16_t)sum;
	return (sum >> 16) + sum;
}

/*
 * Adds 16-bit halves in 32-bit lanes. An mbuf holds under 64 KiB, so no lane can overflow.
 *
 * A packet fresh from the NIC is in no cache, and waiting for its lines costs far more than adding
 * them. So each line that is added asks for one at `ahead`, which is wanted next.
 */
static __rte_always_inline uint16_t sum_bytes(const uint8_t *data, uint32_t size,
                                              const uint8_t *ahead)
{
	lanes whole = {0}, high = {0};
	uint64_t sum = 0;

	for (; size >= LINE; size -= LINE, data += LINE, ahead += LINE) {
		const lanes *halves = (const lanes *)data;

		rte_prefetch0(ahead);
		whole += halves[0] + halves[1];
		high += (halves[0] >> 16) + (halves[1] >> 16);
	}
	rte_prefetch0(ahead);
	rte_prefetch0(ahead + size);
	if (size >= sizeof(lanes)) {
		whole += *(const lanes *)data;
		high += *(const lanes *)data >> 16;
		size -= sizeof(lanes);
		data += sizeof(lanes);
	}
	whole += high - (high << 16);
	for (unsigned lane = 0; lane < sizeof(lanes) / sizeof(uint32_t); lane++)
		sum += whole[lane];
	for (; size >= 2; size -= 2, data += 2) {
		uint16_t word;

		memcpy(&word, data, sizeof(word));
		sum += word;
	}
	if (size)
		sum += rte_cpu_to_be_16(*data << 8);
	return fold(sum);
}

#ifdef RTE_ARCH_X86
__attribute__((target("avx2"))) static uint16_t sum_bytes_avx2(const uint8_t *data, uint32_t size,
                                                               const uint8_t *ahead)
{
	return sum_bytes(data, size, ahead);
}
#endif

static uint16_t sum_piece(const uint8_t *data, uint32_t size, const uint8_t *ahead)
{
#ifdef RTE_ARCH_X86
	/* Sum short runs without wide vectors, which gain nothing on bare headers. */
	if (size > 128 && __builtin_cpu_supports("avx2"))
		return sum_bytes_avx2(data, size, ahead);
#endif
	return sum_bytes(data, size, ahead);
}

uint16_t checksum_pseudo_header(const struct tcp_flow *flow, uint8_t protocol, uint32_t length)
{
	uint32_t words[8];
	uint64_t sum = (uint64_t)rte_cpu_to_be_32(length) + rte_cpu_to_be_32(protocol);

	memcpy(words, flow->local.ip, sizeof(flow->local.ip));
	memcpy(words + 4, flow->peer.ip, sizeof(flow->peer.ip));
	for (unsigned i = 0; i < RTE_DIM(words); i++)
		sum += words[i];
	return fold(sum);
}

uint16_t checksum_chain(const struct rte_mbuf *mbuf, uint32_t offset, uint32_t length, uint16_t sum,
                        const struct rte_mbuf *next)
{
	for (uint32_t done = 0; done < length; mbuf = mbuf->next) {
		if (offset >= mbuf->data_len) {
			offset -= mbuf->data_len;
			continue;
		}
		uint32_t size = RTE_MIN(mbuf->data_len - offset, length - done);
		const struct rte_mbuf *ahead = mbuf->next ?: next ?: mbuf;
		uint16_t piece = sum_piece(rte_pktmbuf_mtod_offset(mbuf, uint8_t *, offset), size,
		                           rte_pktmbuf_mtod_offset(ahead, uint8_t *, offset));

		sum = fold((uint64_t)sum + (done & 1 ? rte_bswap16(piece) : piece));
		done += size;
		offset = 0;
	}
	return sum;
}
