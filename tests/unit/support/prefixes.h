#pragma once

#include <stdlib.h>
#include <string.h>

#include <rte_debug.h>

#include "fwd/base/ip.h"
#include "support/random.h"

static inline struct ip_address address(const char *text)
{
	struct ip_address parsed;

	if (!ip_address_parse(text, &parsed))
		rte_panic("bad address %s\n", text);
	return parsed;
}

/* "198.18.0.0/15"; host bits are dropped. */
static inline struct ip_prefix prefix(const char *text)
{
	char before[64] = "";
	size_t slash = strcspn(text, "/");
	struct ip_address parsed = address(memcpy(before, text, slash));

	return ip_prefix_of(&parsed, strtoul(text + slash + 1, NULL, 10));
}

/* Most bytes come from a few values, so that prefixes nest, abut and share paths. */
static inline struct ip_address random_address(struct random *random, enum ip_family family)
{
	static const uint8_t common[] = {0, 0, 1, 63, 64, 127, 128, 255};
	struct ip_address drawn = {.family = family};

	for (unsigned i = 0; i < ip_bits(family) / 8; i++)
		drawn.bytes[i] = random_one_in(random, 5) ? random_next(random)
		                                          : random_among(random, common);
	return drawn;
}

/* An address in `range`: its first, its last or any other. */
static inline struct ip_address random_address_in(struct random *random,
                                                  const struct ip_prefix *range)
{
	struct ip_address drawn = random_address(random, range->address.family);
	unsigned edge = random_below(random, 4);

	if (edge < 2)
		memset(drawn.bytes, edge == 0 ? 0 : 0xff, ip_bits(drawn.family) / 8);
	for (unsigned bit = 0; bit < range->length; bit++) {
		uint8_t mask = 0x80 >> bit % 8;

		drawn.bytes[bit / 8] =
			(drawn.bytes[bit / 8] & ~mask) | (range->address.bytes[bit / 8] & mask);
	}
	return drawn;
}
