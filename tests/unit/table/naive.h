/* The oracle: a list of routes, searched from end to end. */
#pragma once

#include "fwd/table/nexthop.h"
#include "support/prefixes.h"

enum {
	NAIVE_MAX = 1500
};

struct naive {
	struct naive_route {
		struct ip_prefix prefix;
		uint16_t nexthop;
	} routes[NAIVE_MAX];
	unsigned count;
};

static inline void naive_set(struct naive *naive, struct ip_prefix prefix, uint16_t nexthop)
{
	unsigned at = 0;

	while (at < naive->count && memcmp(&naive->routes[at].prefix, &prefix, sizeof(prefix)) != 0)
		at++;
	if (nexthop != NEXTHOP_NONE) {
		naive->routes[at] = (struct naive_route){prefix, nexthop};
		naive->count += at == naive->count;
	} else if (at < naive->count) {
		naive->routes[at] = naive->routes[--naive->count];
	}
}

/* Without memcmp(), whose calls under ASan would take most of the tests' time. */
static inline bool naive_contains(const struct ip_prefix *prefix, const struct ip_address *address)
{
	for (unsigned bit = 0; bit < prefix->length; bit += 64) {
		uint64_t ours, theirs;

		memcpy(&ours, &prefix->address.bytes[bit / 8], sizeof(ours));
		memcpy(&theirs, &address->bytes[bit / 8], sizeof(theirs));
		if (ours != theirs)
			return bit + __builtin_clzll(__builtin_bswap64(ours ^ theirs)) >=
			       prefix->length;
	}
	return true;
}

static inline uint16_t naive_lookup(const struct naive *naive, const struct ip_address *address)
{
	int longest = -1;
	uint16_t nexthop = NEXTHOP_NONE;

	for (unsigned at = 0; at < naive->count; at++) {
		const struct naive_route *route = &naive->routes[at];

		if (route->prefix.length > longest && naive_contains(&route->prefix, address)) {
			longest = route->prefix.length;
			nexthop = route->nexthop;
		}
	}
	return nexthop;
}

/* Where random prefixes lie. The narrower that is, the more of them share a level. */
struct terrain {
	const char *within;
	unsigned longest;
};

/* Half of the time it lies in, or around, one that is already there. */
static inline struct ip_prefix naive_prefix_on(const struct naive *naive, struct random *random,
                                               struct terrain terrain)
{
	struct ip_prefix within = prefix(terrain.within);
	struct ip_address base = random_address_in(random, &within);
	unsigned fixed_bytes = (within.length + 7) / 8;
	/* Too many short ones would leave no address without a route. */
	unsigned shortest = random_one_in(random, 40) ? 0 : RTE_MAX(within.length, 12);

	if (naive->count > 0 && random_one_in(random, 2))
		base = random_address_in(random,
		                         &naive->routes[random_below(random, naive->count)].prefix);
	/* Bytes of any value after some point, or most draws would repeat an earlier one. */
	for (unsigned at = fixed_bytes + random_below(random, terrain.longest / 8 - fixed_bytes);
	     at < ip_bits(base.family) / 8; at++)
		base.bytes[at] = random_next(random);
	return ip_prefix_of(&base, shortest + random_below(random, terrain.longest + 1 - shortest));
}

static inline struct ip_prefix naive_random_prefix(const struct naive *naive, struct random *random,
                                                   enum ip_family family)
{
	struct terrain everywhere = {family == IPV4 ? "0.0.0.0/0" : "::/0", ip_bits(family)};

	return naive_prefix_on(naive, random, everywhere);
}

/* A random addition, replacement or removal. Few nexthops, so that equal neighbours merge. */
static inline struct naive_route naive_random_change(const struct naive *naive,
                                                     struct random *random, struct terrain terrain,
                                                     bool growing)
{
	uint16_t nexthop = random_one_in(random, 8) ? NEXTHOP_DEEPER - 1
	                                            : NEXTHOP_SLOW + random_below(random, 6);

	if (naive->count == 0 ||
	    (naive->count < NAIVE_MAX && random_below(random, 4) < (growing ? 3u : 1u)))
		return (struct naive_route){naive_prefix_on(naive, random, terrain), nexthop};
	return (struct naive_route){naive->routes[random_below(random, naive->count)].prefix,
	                            random_one_in(random, 4) ? nexthop : NEXTHOP_NONE};
}
