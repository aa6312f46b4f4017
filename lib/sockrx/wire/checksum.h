/* The Internet checksum (RFC 1071). Sums are in network order and not yet complemented. */
#pragma once

#include "sockrx/wire/segment.h"

uint16_t checksum_pseudo_header(const struct flow *flow, uint8_t protocol, uint32_t length);

/* Adds `length` bytes of a chain, from `offset`, to `sum`. */
uint16_t checksum_chain(const struct rte_mbuf *mbuf, uint32_t offset, uint32_t length,
                        uint16_t sum);
