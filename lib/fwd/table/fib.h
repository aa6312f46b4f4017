/* All that workers read to route a packet. The control thread is its only writer. */
#pragma once

#include "fwd/packet/flow_field.h"
#include "fwd/table/connection_set.h"
#include "fwd/table/ingress.h"
#include "fwd/table/prefix_set.h"
#include "fwd/table/table_map.h"

enum {
	SOURCE_FILTER_BITS = 13,
	SOURCE_FILTER_SLOTS = 1 << SOURCE_FILTER_BITS,
};

static inline size_t source_filter_slot(uint32_t source)
{
	return (size_t)(source * 0x9e3779b1u) >> (32 - SOURCE_FILTER_BITS);
}

struct fib {
	struct table tables[IP_FAMILIES];           /* the main ones */
	struct table_map other_tables[IP_FAMILIES]; /* by Linux's table id */
	_Atomic uint8_t flow_fields[IP_FAMILIES];   /* enum flow_field */
	struct nexthop_table nexthops;
	_Atomic struct ingress vlans[PORTS_MAX][VLAN_IDS];          /* zeroed where there is none */
	struct connection_set *_Atomic connections;                 /* from malloc(), or NULL */
	struct prefix_set *_Atomic own_addresses, *_Atomic subnets; /* likewise */

	/*
	 * Linux refuses IPv4 from its own and its broadcast addresses. Nonzero where such an
	 * address hashes, this saves a second lookup for nearly every other source.
	 */
	_Atomic uint8_t source_filter[SOURCE_FILTER_SLOTS];
	uint32_t source_filter_counts[SOURCE_FILTER_SLOTS];

	struct btree_pool btree_pool;
	struct reclaim reclaim;
};

static inline struct ingress fib_vlan(const struct fib *fib, unsigned port, unsigned vlan)
{
	return atomic_load_explicit(&fib->vlans[port][vlan], memory_order_acquire);
}

/* False only if `source`, as it lies in a packet, is no own or broadcast address. */
static inline bool fib_suspects_source(const struct fib *fib, uint32_t source)
{
	const _Atomic uint8_t *filter = fib->source_filter;

	return atomic_load_explicit(filter + source_filter_slot(source), memory_order_relaxed) != 0;
}

static inline bool nexthop_is_own(uint16_t nexthop)
{
	return nexthop == NEXTHOP_LOCAL || nexthop == NEXTHOP_BROADCAST;
}

/* For `readers` workers. Returns NULL if memory has run out. */
struct fib *fib_create(unsigned readers);
void fib_destroy(struct fib *fib);

/* As table_get() and table_set(), on the table of the prefix's family. */
uint16_t fib_get(const struct fib *fib, const struct ip_prefix *prefix);
int fib_set(struct fib *fib, const struct ip_prefix *prefix, uint16_t nexthop);
