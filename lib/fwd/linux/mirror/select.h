/*
 * Keeps the workers' tables equal to a function of the mirrored state: for each prefix, the hop of
 * the route that Linux would choose; and for each neighbour that a connected route reaches, a host
 * prefix. Being a function of state, the result does not depend on the order of events.
 */
#pragma once

#include "fwd/linux/mirror/neighbor_table.h"
#include "fwd/linux/mirror/rib.h"
#include "fwd/table/fib.h"

struct selection {
	struct fib *fib;
	struct rib rib;
	struct link links[PORTS_MAX];
	struct neighbor_table neighbors;
	/* Ranges in Linux's local table, inside which the main table does not count. */
	struct prefix_tree claimed[IP_FAMILIES];

	bool rebuilding; /* set even the hops that seem right: their nodes may be missing */

	bool claims_changed;       /* every prefix must be selected again */
	bool starved[IP_FAMILIES]; /* memory ran out, so the family's table cannot be trusted */
	bool out_of_hops;
};

/* `selection` is zeroed. */
void selection_init(struct selection *selection, struct fib *fib);
void selection_destroy(struct selection *selection);

/* After a change to the routes of `prefix`, or to the neighbour that a host prefix names. */
void select_prefix(struct selection *selection, const struct ip_prefix *prefix);
