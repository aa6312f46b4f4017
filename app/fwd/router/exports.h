/* What the router tells monitoring systems: sFlow and SNMP. For the control thread. */
#pragma once

#include "apply/update.h"
#include "router/if_entries.h"
#include "sflow/sampling.h"
#include "snmp/subagent.h"

/* Starts zeroed. */
struct exports {
	struct sampling *sampling;
	struct subagent subagent;
	struct bond_history bond_history;
};

/* Each has one of its counts at 1 if the section has come, changed or gone. */
struct export_changes {
	struct provision_tally sflow, snmp;
};

int exports_start(struct router *router, struct error *error);

/* Once the workers have stopped. They need not have been started. */
void exports_stop(struct exports *exports);

/* For a reload. The second cannot fail once the first has passed. */
int exports_check(const struct config *config, struct error *error);
struct export_changes exports_configure(struct exports *exports, const struct config *config);

/* Once a second. */
void exports_tick(struct router *router);
