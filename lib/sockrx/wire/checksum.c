#include "sockrx/wire/checksum.h"

#include <rte_prefetch.h>

#include "sockrx/wire/line_sum.h"

/*
 * A packet fresh from the NIC is in no cache, and waiting for its lines costs far more than adding
 * them. So each line that is added asks for one at `ahead`, which is wanted next.
 */
static __rte_always_inline uint16_t sum_bytes(const uint8_t *data, uint32_t size,
                                              const uint8_t *ahead)
{
	struct line_sum lines = {{0}, {0}};

	for (; size >= LINE; size -= LINE, data += LINE, ahead += LINE) {
		rte_prefetch0(ahead);
		line_sum_add(&lines, (const half_line *)data);
	}
	rte_prefetch0(ahead);
	rte_prefetch0(ahead + size);
	return sum_fold(line_sum_total(&lines) + line_sum_of_rest(data, size));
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
	return sum_fold(sum);
}

uint16_t checksum_chain(const struct rte_mbuf *mbuf, uint32_t offset, uint32_t length, uint16_t sum,
                        const struct rte_mbuf *next)
{
	for (uint32_t done = 0; mbuf && done < length; mbuf = mbuf->next) {
		if (offset >= mbuf->data_len) {
			offset -= mbuf->data_len;
			continue;
		}
		uint32_t size = RTE_MIN(mbuf->data_len - offset, length - done);
		const struct rte_mbuf *ahead = mbuf->next ?: next ?: mbuf;
		uint16_t piece = sum_piece(rte_pktmbuf_mtod_offset(mbuf, uint8_t *, offset), size,
		                           rte_pktmbuf_mtod_offset(ahead, uint8_t *, offset));

		sum = sum_fold((uint64_t)sum + (done & 1 ? rte_bswap16(piece) : piece));
		done += size;
		offset = 0;
	}
	return sum;
}

uint16_t checksum_bytes(const void *data, uint32_t size, uint16_t sum)
{
	return sum_fold((uint64_t)sum + sum_piece(data, size, data));
}

uint16_t checksum_of_headers(const struct segment *segment, const struct rte_mbuf *packet,
                             uint32_t payload)
{
	const uint8_t *header = rte_pktmbuf_mtod_offset(packet, uint8_t *, segment->transport_at);
	uint32_t size = segment->payload_at - segment->transport_at;
	uint64_t sum = checksum_pseudo_header(&segment->flow, IPPROTO_TCP, size + payload);

	for (uint32_t at = 0, word; at < size; at += sizeof(word)) {
		memcpy(&word, header + at, sizeof(word));
		sum += word;
	}
	return sum_fold(sum);
}
