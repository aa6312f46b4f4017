/* Gives the ports, and the interfaces on them, their rows of IF-MIB. For the control thread. */
#pragma once

#include "protocol/if_entry.h"

struct router;

/*
 * Starts zeroed. A bond counts what its members have carried while they were its members, so that
 * its counters do not go back when one leaves.
 */
struct bond_history {
	struct if_entry ports[PORTS_MAX]; /* at the last listing */
	struct if_entry bonds[BONDS_MAX];
};

/* In order of ifindex. Free `list.items`. Returns false if memory ran out, and some are missing. */
bool if_entries_list(struct router *router, struct if_entries *entries);
