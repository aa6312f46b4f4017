/* The checksum arithmetic that merging and cutting share (RFC 1071). Sums lie as in a packet. */
#pragma once

#include <rte_ip.h>

/* Is 0 only for 0. */
static inline uint16_t sum_fold(uint32_t sum)
{
	sum = (sum & UINT16_MAX) + (sum >> 16);
	return sum + (sum >> 16);
}

static inline void ipv4_set_checksum(struct rte_ipv4_hdr *header)
{
	header->hdr_checksum = 0;
	header->hdr_checksum = ~rte_raw_cksum(header, rte_ipv4_hdr_len(header));
}
