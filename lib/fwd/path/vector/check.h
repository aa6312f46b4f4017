/*
 * The header checks, for LANES packets at a time. They may call a good packet odd, which only costs
 * it time, but never the reverse: forward_scalar.c holds the exact rules and their sources.
 */
#pragma once

#include "fwd/path/vector/batch.h"

/* A longer frame may have arrived in several segments. */
#define WHOLE_FRAME_MAX (RTE_MBUF_DEFAULT_DATAROOM - TAG_BYTES)

/* A sound header's 16-bit words add up to a multiple of 0xffff, in either byte order. */
static inline lanes_t bad_checksum(const lanes_t header[5])
{
	lanes_t sum = {0};

	for (unsigned word = 0; word < 5; word++)
		sum += (header[word] & 0xffff) + lanes_shift_right(header[word], 16);
	return (sum & 0xffff) + (sum >> 16) != 0xffff;
}

/* The third word of an IPv4 header with its TTL lowered and its checksum following (RFC 1624). */
static inline lanes_t aged(lanes_t word)
{
	lanes_t carries = lanes_shift_right(word, 16) >= 0xfffe;

	return lanes_add(word, 0x10000 - 1 + (carries & 0x10000));
}

static inline lanes_t check_ipv4(struct batch *batch, unsigned first, const lanes_t header[5],
                                 lanes_t *length)
{
	lanes_t source = header[3], network = source & 0xff;

	*length = FRAME_IP + lanes_be(header[0], 2, 2);
	*lanes_at(batch->words, first) = aged(header[2]);
	*lanes_at(batch->to.indexes, first) = lanes_be(header[4], 0, DIRECT_BYTES);
	*lanes_at(batch->sources, first) = (lanes_t)SOURCE_FILTER_SLOT((unsigned_lanes_t)source);
	return ((header[0] & 0xff) != 0x45) | (*length < IPV4_PAYLOAD) | bad_checksum(header) |
	       ((header[2] & 0xfe) == 0) | /* the TTL */
	       (network == 0) | (network == 127) | (network > 223);
}

static inline lanes_t check_ipv6(const lanes_t header[5], lanes_t *length)
{
	lanes_t source = header[2];

	*length = IPV6_PAYLOAD + lanes_be(header[1], 0, 2);
	return ((header[0] & 0xf0) != 0x60) |
	       ((header[1] & 0xff0000) == 0) |           /* a hop-by-hop header */
	       (lanes_shift_right(header[1], 25) == 0) | /* the hop limit */
	       (source == 0) | (lanes_be(source, 0, 2) >= 0xfe80);
}

/* For LANES packets from `first` on. Returns which of their frames have padding to lose. */
static __rte_always_inline lanes_t check(struct batch *batch, enum ip_family family, unsigned first)
{
	lanes_t received = *lanes_at(batch->lengths, first), header[5], length, odd;

	header[0] = *lanes_at(batch->words, first);
	lanes_load_words(&batch->frames[first], FRAME_IP + 4, &header[1]);
	odd = family == IPV4 ? check_ipv4(batch, first, header, &length)
	                     : check_ipv6(header, &length);
	odd |= (length > received) | (received > WHOLE_FRAME_MAX);
	*lanes_at(batch->lengths, first) = length | odd;
	return received > length;
}
