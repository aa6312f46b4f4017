/* All that workers read to route a packet. The control thread is its only writer. */
#pragma once

#include "fwd/packet/flow_field.h"
#include "fwd/table/connection_set.h"
#include "fwd/table/iface.h"
#include "fwd/table/linkdown_routes.h"
#include "fwd/table/own_sources.h"
#include "fwd/table/prefix_set.h"
#include "fwd/table/table_map.h"

struct firewall;
struct flow_table;

/* The control thread's numbers as a reader, after the workers'. Either use may enclose the other.
 */
enum {
	READER_OF_FIB,
	READER_OF_FIREWALL,
	CONTROL_READERS
};

struct fib {
	struct table tables[IP_FAMILIES];           /* the main ones */
	struct table_map other_tables[IP_FAMILIES]; /* by Linux's table id */
	_Atomic uint8_t flow_fields[IP_FAMILIES];   /* enum flow_field */
	struct nexthop_table nexthops;
	struct iface_table ifaces;
	struct connection_set *_Atomic connections;                 /* from malloc(), or NULL */
	struct prefix_set *_Atomic own_addresses, *_Atomic subnets; /* likewise */
	struct own_sources own_sources;
	const struct firewall *_Atomic firewall; /* or NULL; the nftables thread writes this one */
	struct flow_table *_Atomic flows[IP_FAMILIES]; /* or NULL; the conntrack thread's */

	struct linkdown_routes linkdown[IP_FAMILIES];
	struct btree_pool btree_pool;
	struct reclaim reclaim;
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

/* As table_get() and table_set(), on the table of the prefix's family. */
uint16_t fib_get(const struct fib *fib, const struct ip_prefix *prefix);
int fib_set(struct fib *fib, const struct ip_prefix *prefix, uint16_t nexthop);
