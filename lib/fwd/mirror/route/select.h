/*
 * Keeps the workers' tables equal to a function of the mirrored state: for each prefix, the nexthop
 * of the route that Linux would choose; and a host prefix for each neighbour that a connected route
 * reaches, and for each destination with a path MTU. Being a function of state, the result does
 * not depend on the order of events.
 */
#pragma once

#include "fwd/mirror/route/path_mtu.h"
#include "fwd/mirror/route/rib.h"
#include "fwd/table/fib.h"

struct route_selection {
	struct fib *fib;
	struct rib rib;
	const struct interface_table *interfaces;
	struct neighbor_table *neighbors;
	struct path_mtu_list path_mtus;
	struct rib_group_table groups;
	/* Ranges in Linux's local table, inside which the main table does not count. */
	struct prefix_tree claimed[IP_FAMILIES];

	bool has_default_table; /* the IPv4 table `default`, which is not mirrored, has routes */
	bool rebuilding; /* set even the nexthops that seem right: their nodes may be missing */

	bool claims_changed; /* every prefix must be selected again */
	bool is_walking;     /* that is under way */
	struct ip_prefix cursor;
	bool misses_linkdown[IP_FAMILIES]; /* since that walk began, such a route has not fit */

	bool starved[IP_FAMILIES]; /* memory ran out, so the family's table cannot be trusted */
};

/* `selection` is zeroed. `netlink` is for asking about nexthop objects. */
void selection_init(struct route_selection *selection, struct fib *fib,
                    const struct interface_table *interfaces, struct neighbor_table *neighbors,
                    struct netlink *netlink);
void selection_destroy(struct route_selection *selection);

/* After a change to the routes of `prefix`, or to the neighbour that a host prefix names. */
void select_prefix(struct route_selection *selection, const struct ip_prefix *prefix);

/* Selects up to `limit` prefixes again, after a change that may concern any of them. */
void select_work(struct route_selection *selection, unsigned limit);
bool select_has_work(const struct route_selection *selection);

/* Takes over the list. */
void select_path_mtus(struct route_selection *selection, struct path_mtu_list path_mtus);

/* Linux tries that table last. While it has routes, what matches no other is left to Linux. */
void select_default_table(struct route_selection *selection, bool has_routes);

/* Whether all of `prefix` is kept from routes, as multicast and loopback addresses are. */
bool select_is_reserved(const struct ip_prefix *prefix);

/* The first route of `prefix` itself that Linux would not pass over, or NULL. */
const struct rib_route *select_best(const struct route_selection *selection,
                                    const struct ip_prefix *prefix);

/* The same for the prefix that decides for `address`, which it gives too. */
const struct rib_route *select_match(const struct route_selection *selection,
                                     const struct ip_address *address, struct ip_prefix *prefix);
