/* The Internet checksum (RFC 1071). Sums are in network order and not yet complemented. */
#pragma once

#include <netinet/in.h>

#include "sockrx/wire/segment.h"

uint16_t checksum_pseudo_header(const struct tcp_flow *flow, uint8_t protocol, uint32_t length);

/*
 * Adds `length` bytes of a chain, from `offset`, to `sum`. Meanwhile it fetches as many bytes of
 * `next`, unless that is NULL.
 */
uint16_t checksum_chain(const struct rte_mbuf *mbuf, uint32_t offset, uint32_t length, uint16_t sum,
                        const struct rte_mbuf *next);

/* Adds fewer than 64 KiB, which should be in the cache, to `sum`. */
uint16_t checksum_bytes(const void *data, uint32_t size, uint16_t sum);

/* All that the checksum covers but the payload, of one mbuf with headers like those of `segment`.
 */
uint16_t checksum_of_headers(const struct segment *segment, const struct rte_mbuf *packet,
                             uint32_t payload);

/* For a TCP packet with headers like those of `segment`, and `payload` bytes behind them. */
static inline bool checksum_is_good(const struct segment *segment, const struct rte_mbuf *packet,
                                    uint32_t payload, const struct rte_mbuf *next)
{
	uint32_t length = segment->payload_at + payload - segment->transport_at;

	/* Trust a packet with this bit. L4_CKSUM_NONE has it too, and also means good data. */
	return packet->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD ||
	       checksum_chain(packet, segment->transport_at, length,
	                      checksum_pseudo_header(&segment->flow, IPPROTO_TCP, length),
	                      next) == UINT16_MAX;
}
