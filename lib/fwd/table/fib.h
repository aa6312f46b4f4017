/* All that workers read to route a packet. The control thread is its only writer. */
#pragma once

#include "fwd/table/connection_set.h"
#include "fwd/table/ingress.h"
#include "fwd/table/prefix_table.h"

enum {
	SOURCE_FILTER_BITS = 13,
	SOURCE_FILTER_SLOTS = 1 << SOURCE_FILTER_BITS,
};

/* For an address as it lies in a packet, or for a vector of them. */
#define SOURCE_FILTER_SLOT(source) ((source)*0x9e3779b1u >> (32 - SOURCE_FILTER_BITS))

struct fib {
	struct prefix_table tables[IP_FAMILIES];
	struct hop_table hops;
	struct connection_set *_Atomic connections; /* from malloc(), or NULL */

	/*
	 * Linux refuses IPv4 from its own and its broadcast addresses. Nonzero where such an
	 * address hashes, this saves a second lookup for nearly every other source.
	 */
	_Atomic uint8_t source_filter[SOURCE_FILTER_SLOTS];
	uint32_t source_filter_counts[SOURCE_FILTER_SLOTS];

	struct reclaim reclaim;
};

static inline bool hop_is_own(uint16_t hop)
{
	return hop == HOP_LOCAL || hop == HOP_BROADCAST;
}

/* For `readers` workers. Returns NULL if memory has run out. */
struct fib *fib_create(unsigned readers);
void fib_destroy(struct fib *fib);

/* As prefix_table_get() and prefix_table_set(), on the table of the prefix's family. */
uint16_t fib_get(const struct fib *fib, const struct ip_prefix *prefix);
int fib_set(struct fib *fib, const struct ip_prefix *prefix, uint16_t hop);
