/* All that workers read to route a packet. The control thread is its only writer. */
#pragma once

#include "fwd/packet/flow_field.h"
#include "fwd/table/connection_set.h"
#include "fwd/table/iface.h"
#include "fwd/table/linkdown_routes.h"
#include "fwd/table/local_ports.h"
#include "fwd/table/own_sources.h"
#include "fwd/table/prefix_set.h"
#include "fwd/table/recent_tuples.h"
#include "fwd/table/table_map.h"

struct firewall;
struct flow_table;
struct route_rules;

/* Linux's ids. */
enum {
	TABLE_ID_DEFAULT = 253,
	TABLE_ID_MAIN = 254,
	TABLE_ID_LOCAL = 255,
};

/* The control thread's numbers as a reader, after the workers'. Either use may enclose the other.
 */
enum {
	READER_OF_FIB,
	READER_OF_FIREWALL,
	CONTROL_READERS
};

struct fib {
	/* The tables `local` and `main` as one, with the destinations that are never routed. */
	struct table tables[IP_FAMILIES];

	/* Linux's ip rules, unless they are the stock ones, and each table that they reach. */
	const struct route_rules *_Atomic rules[IP_FAMILIES]; /* from malloc(), or NULL */
	struct table_map other_tables[IP_FAMILIES];           /* `local` is one of them */

	_Atomic uint8_t flow_fields[IP_FAMILIES]; /* enum flow_field */
	struct nexthop_table nexthops;
	struct iface_table ifaces;
	struct connection_set *_Atomic connections;                 /* from malloc(), or NULL */
	struct prefix_set *_Atomic own_addresses, *_Atomic subnets; /* likewise */
	struct own_sources own_sources; /* all tables' own addresses, and all that is in `local` */
	struct own_sources local_ipv6;  /* the last four bytes of each host in IPv6's `local` */
	_Atomic uint32_t local_ipv6_ranges;      /* and how many shorter prefixes that has */
	const struct firewall *_Atomic firewall; /* or NULL; the nftables thread writes this one */
	struct flow_table *_Atomic flows[IP_FAMILIES]; /* or NULL; the conntrack thread's */

	struct linkdown_routes linkdown[IP_FAMILIES];
	struct btree_pool btree_pool;
	struct reclaim reclaim;
	struct local_ports local_ports;
	struct recent_tuples *recent_tuples; /* workers write these */
};

static inline bool nexthop_is_own(uint16_t nexthop)
{
	return nexthop == NEXTHOP_LOCAL || nexthop == NEXTHOP_BROADCAST;
}

static inline const struct firewall *fib_firewall(const struct fib *fib)
{
	return atomic_load_explicit(&fib->firewall, memory_order_acquire);
}

/*
 * Between these two the control thread is a reader as workers are, so that it can look at what
 * other threads write, or try out a packet. They do not nest, and it must not wait in between.
 */
static inline void fib_begin_reading(const struct fib *fib)
{
	rte_rcu_qsbr_thread_online(fib->reclaim.readers, fib->ifaces.workers + READER_OF_FIB);
}

static inline void fib_end_reading(const struct fib *fib)
{
	rte_rcu_qsbr_thread_offline(fib->reclaim.readers, fib->ifaces.workers + READER_OF_FIB);
}

/* For `readers` workers. Returns NULL if memory has run out. */
struct fib *fib_create(unsigned readers);
void fib_destroy(struct fib *fib);

static inline const struct route_rules *fib_rules(const struct fib *fib, enum ip_family family)
{
	return atomic_load_explicit(&fib->rules[family], memory_order_acquire);
}

/* A table by Linux's id, for lookups by any thread. NULL if it is not kept, or not whole. */
static inline const struct table *fib_table(const struct fib *fib, enum ip_family family,
                                            uint32_t id)
{
	const struct table *table;

	if (id == TABLE_ID_MAIN)
		return &fib->tables[family];
	table = table_map_find(&fib->other_tables[family], id);
	return table != NULL && atomic_load_explicit(&table->is_whole, memory_order_acquire) ? table
	                                                                                     : NULL;
}

/* Takes over `rules`, which is NULL for Linux's own. */
void fib_set_rules(struct fib *fib, enum ip_family family, const struct route_rules *rules);

/*
 * Returns the table with this id, which is not the main one's, or NULL without memory. A new one is
 * empty, and packets that need it are punted until the caller sets `is_whole`.
 */
struct table *fib_add_table(struct fib *fib, enum ip_family family, uint32_t id);

/* The caller releases the nexthops that it still has. */
void fib_remove_table(struct fib *fib, enum ip_family family, uint32_t id);

/* As table_get() and table_set(), on a table of the prefix's family that is there. */
uint16_t fib_get_in(const struct fib *fib, uint32_t id, const struct ip_prefix *prefix);
int fib_set_in(struct fib *fib, uint32_t id, const struct ip_prefix *prefix, uint16_t nexthop);

static inline uint16_t fib_get(const struct fib *fib, const struct ip_prefix *prefix)
{
	return fib_get_in(fib, TABLE_ID_MAIN, prefix);
}

static inline int fib_set(struct fib *fib, const struct ip_prefix *prefix, uint16_t nexthop)
{
	return fib_set_in(fib, TABLE_ID_MAIN, prefix, nexthop);
}
