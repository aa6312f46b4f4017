/*
 * A port comes or goes only with a restart, and so do the addresses, neighbours and routes that
 * need it. This picks out the rest of a file's entries, which a reload can give to Linux at once.
 *
 * What an entry that waits is to replace stays in force meanwhile. So a file that renames a port,
 * or moves a subnet or a route to a new one, cuts off nothing before the restart.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"

struct waiting_entries {
	/* The twins that only the running fwd has, or only the file. */
	struct changing_twin {
		char name[IFNAMSIZ];
		bool has_entries;
	} twins[2 * PORTS_MAX];
	unsigned twin_count;
	bool changes_netns;
	bool has_other_routes; /* that wait since they leave by another interface of the namespace
	                        */
};

/* Replaces the provision of `fresh` with what can be in force while `running` is. */
int waiting_entries_set_aside(struct waiting_entries *waiting, const struct config *running,
                              const struct provision *in_force, struct config *fresh,
                              struct error *error);

/* Adds a phrase for each group of entries that waits. */
void waiting_entries_report(const struct waiting_entries *waiting, json_t *needs_restart);
