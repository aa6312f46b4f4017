/*
 * Keeps the workers' tables equal to a function of the mirrored state: for each prefix, the nexthop
 * of the route that Linux would choose; and a host prefix for each neighbour that a connected route
 * reaches, and for each destination with a path MTU. Being a function of state, the result does
 * not depend on the order of events. choice.h is that function, and walk.h applies it to all.
 */
#pragma once

#include "fwd/mirror/route/path_mtu.h"
#include "fwd/mirror/route/route_table.h"
#include "fwd/table/fib.h"

struct route_selection {
	struct fib *fib;
	struct route_tables tables;
	const struct interface_table *interfaces;
	struct neighbor_table *neighbors;
	struct path_mtu_list path_mtus;
	struct rib_group_table groups;

	bool rebuilding; /* set even the nexthops that seem right: their nodes may be missing */
	bool needs_walk; /* some table does */
	bool suppresses_ipv6;      /* some rule did, when cached_length.h last looked */
	bool starved[IP_FAMILIES]; /* memory ran out, so the family's tables cannot be trusted */
};

/*
 * `selection` is zeroed. `netlink` is for asking about nexthop objects. Returns 0 or -ENOMEM; it
 * must be destroyed either way.
 */
int selection_init(struct route_selection *selection, struct fib *fib, struct resync *resync,
                   const struct interface_table *interfaces, struct neighbor_table *neighbors,
                   struct netlink *netlink);
void selection_destroy(struct route_selection *selection);

/* After a change to the table's routes of `prefix`. */
void select_prefix(struct route_selection *selection, struct route_table *table,
                   const struct ip_prefix *prefix);

/* After a change to a neighbour, in each table that may reach it. */
void select_neighbor(struct route_selection *selection, const struct ip_address *address,
                     int ifindex);

/* Takes over the list. */
void select_path_mtus(struct route_selection *selection, struct path_mtu_list path_mtus);

/* After a change that may concern any of the table's prefixes. */
static inline void select_all_later(struct route_selection *selection, struct route_table *table)
{
	table->needs_walk = selection->needs_walk = true;
}

/* Whether all of `prefix` is kept from routes, as multicast and loopback addresses are. */
bool select_is_reserved(const struct ip_prefix *prefix);
