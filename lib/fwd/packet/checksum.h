/* The arithmetic of the Internet checksum (RFC 1071). Sums lie as in a packet. */
#pragma once

#include <rte_ip.h>

#include "fwd/base/ip.h"

/* Is 0 only for 0. */
static inline uint16_t checksum_fold(uint32_t sum)
{
	sum = (sum & UINT16_MAX) + (sum >> 16);
	return sum + (sum >> 16);
}

/* What the sum grows by, not yet folded, when `size` bytes are replaced. That is whole words. */
static inline uint64_t checksum_change(const void *old, const void *new, size_t size)
{
	uint64_t change = 0;

	for (size_t at = 0; at < size / sizeof(uint32_t); at++)
		change += (uint64_t) ~((const loose_uint32_t *)old)[at] +
		          ((const loose_uint32_t *)new)[at];
	return change;
}

/* Folds a sum of changes. */
static inline uint16_t checksum_delta(uint64_t change)
{
	return change % UINT16_MAX ?: UINT16_MAX;
}

/* For data whose sum has grown by `delta` (RFC 1624 3). It is never 0xffff, as with Linux. */
static inline uint16_t checksum_mend(uint16_t checksum, uint16_t delta)
{
	const uint32_t sum = (uint16_t)~checksum + delta;

	return ~(sum + (sum >> 16));
}

/* Copies `size` bytes, under 64 KiB, and returns their sum. That adds little to the copy. */
uint16_t checksum_copy(uint8_t *to, const uint8_t *from, size_t size);

static inline void ipv4_set_checksum(struct rte_ipv4_hdr *header)
{
	header->hdr_checksum = 0;
	header->hdr_checksum = ~rte_raw_cksum(header, rte_ipv4_hdr_len(header));
}
