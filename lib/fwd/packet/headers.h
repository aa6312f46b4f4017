/*
 * Where things lie in an untagged Ethernet frame, as offsets from its first byte. From FRAME_TYPE
 * on they hold for a tagged frame too, if it is taken to begin TAG_BYTES later than it does.
 */
#pragma once

#include <rte_byteorder.h>
#include <rte_ether.h>

#include "fwd/base/bounds.h"
#include "fwd/base/ip.h"

enum {
	FRAME_TYPE = 12,
	FRAME_IP = 14,
	TAG_BYTES = 4,
	TAG_CONTROL = 14, /* from the tagged frame's true beginning */

	IPV4_LENGTH = FRAME_IP + 2,
	IPV4_FRAGMENT = FRAME_IP + 6,
	IPV4_TTL = FRAME_IP + 8,
	IPV4_PROTOCOL = FRAME_IP + 9,
	IPV4_CHECKSUM = FRAME_IP + 10,
	IPV4_SOURCE = FRAME_IP + 12,
	IPV4_DESTINATION = FRAME_IP + 16,
	IPV4_PAYLOAD = FRAME_IP + 20,

	IPV6_LENGTH = FRAME_IP + 4,
	IPV6_NEXT_HEADER = FRAME_IP + 6,
	IPV6_HOP_LIMIT = FRAME_IP + 7,
	IPV6_SOURCE = FRAME_IP + 8,
	IPV6_DESTINATION = FRAME_IP + 24,
	IPV6_PAYLOAD = FRAME_IP + 40,
};

/* DPDK's own swaps are assembly, which the compiler can neither fold nor move out of a loop. */
static inline uint16_t read_be16(const uint8_t *at)
{
	return __builtin_bswap16(*(const loose_uint16_t *)at);
}

/* Four bytes as they lie, so the first is the lowest. */
static inline uint32_t read_word(const uint8_t *at)
{
	return *(const loose_uint32_t *)at;
}

static inline void write_be16(uint8_t *at, uint16_t value)
{
	*(loose_uint16_t *)at = __builtin_bswap16(value);
}

static inline bool frame_is_tagged(const uint8_t *frame)
{
	return read_be16(frame + FRAME_TYPE) == RTE_ETHER_TYPE_VLAN;
}

/* For a tagged frame, from its true beginning. */
static inline uint16_t frame_vlan(const uint8_t *frame)
{
	return read_be16(frame + TAG_CONTROL) % VLAN_IDS;
}

static inline unsigned source_offset(enum ip_family family)
{
	return family == IPV4 ? IPV4_SOURCE : IPV6_SOURCE;
}

static inline uint16_t ether_type_of(enum ip_family family)
{
	return family == IPV4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6;
}

static inline unsigned destination_offset(enum ip_family family)
{
	return family == IPV4 ? IPV4_DESTINATION : IPV6_DESTINATION;
}

static inline bool ipv6_is_link_local(const uint8_t *address)
{
	return (read_be16(address) & 0xffc0) == 0xfe80;
}

static inline unsigned ipv4_header_size(const uint8_t *frame)
{
	return 4 * (frame[FRAME_IP] & 0xf);
}
