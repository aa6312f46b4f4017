/*
 * The header bytes that can rule out transit by themselves, in one vector, and the range that each
 * must lie in. A range may exclude a good packet, which only costs it time, but never admits a bad
 * one: forward_scalar.c has the exact rules and their sources.
 */
#pragma once

#include <netinet/in.h>

#include "fwd/forward/vector/batch.h"

typedef uint8_t bytes_t __attribute__((vector_size(sizeof(__m128i))));

/* A digest is a frame's first sixteen bytes, with these in place of the source MAC. */
enum {
	DIGEST_TTL = MAC_BYTES,
	DIGEST_NEXT_HEADER,
	DIGEST_SOURCE, /* its first byte */
	DIGEST_SOURCE_AGAIN,
};

struct limits {
	bytes_t low, span;
};

static __rte_always_inline bytes_t digest_of(const uint8_t *frame, enum ip_family family)
{
	const unsigned skipped = sizeof(bytes_t);
	bytes_t picks = {0};

	picks[DIGEST_TTL] = (family == IPV4 ? IPV4_TTL : IPV6_HOP_LIMIT) - skipped;
	picks[DIGEST_NEXT_HEADER] = IPV6_NEXT_HEADER - skipped;
	picks[DIGEST_SOURCE] = picks[DIGEST_SOURCE_AGAIN] = source_offset(family) - skipped;
	return (bytes_t)_mm_blend_epi16(
		_mm_shuffle_epi8(load_vector(frame + skipped), (__m128i)picks), load_vector(frame),
		0xc7);
}

static inline uint64_t mac_bits(const void *mac)
{
	return *(const loose_uint64_t *)mac & UINT64_C(0xffffffffffff);
}

/* The range may wrap from 255 to 0. */
static __rte_always_inline void limit(struct limits *limits, unsigned at, uint8_t low, uint8_t high)
{
	limits->low[at] = low;
	limits->span[at] = high - low;
}

static __rte_always_inline struct limits limits_of(struct shape shape, struct ingress ingress)
{
	uint16_t type = ether_type_of(shape.family);
	struct limits limits = {.span = ~(bytes_t){0}};

	limit(&limits, FRAME_TYPE, type >> 8, type >> 8);
	limit(&limits, FRAME_TYPE + 1, type & 0xff, type & 0xff);
	limit(&limits, DIGEST_TTL, 2, 255);
	if (shape.family == IPV4) {
		limit(&limits, FRAME_IP, 0x45, 0x45);
		limit(&limits, DIGEST_SOURCE, 1, 223);
		limit(&limits, DIGEST_SOURCE_AGAIN, IN_LOOPBACKNET + 1, IN_LOOPBACKNET - 1);
	} else {
		limit(&limits, FRAME_IP, 0x60, 0x6f);
		limit(&limits, DIGEST_NEXT_HEADER, IPPROTO_HOPOPTS + 1, 255);
		limit(&limits, DIGEST_SOURCE, 0, 0xfd);
	}
	/* A tagged frame's MAC depends on its VLAN. */
	if (!shape.tagged) {
		limits.low |= (bytes_t)_mm_cvtsi64_si128((int64_t)mac_bits(&ingress));
		limits.span &=
			~(bytes_t)_mm_cvtsi64_si128((int64_t)mac_bits(&(uint64_t){UINT64_MAX}));
	}
	return limits;
}

static __rte_always_inline bool is_within(struct limits limits, bytes_t digest)
{
	__m128i excess = _mm_subs_epu8((__m128i)(digest - limits.low), (__m128i)limits.span);

	return _mm_testz_si128(excess, excess);
}
