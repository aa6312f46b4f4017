/*
 * Gives the twins the MTUs of a reloaded file. The mirror then has their ports follow, as it does
 * after `ip link set`, and puts the old MTU back if a port cannot.
 */
#pragma once

#include "reload/lists.h"
#include "router/router.h"

struct mtu_changes {
	struct mtu_change {
		unsigned old, wanted; /* `wanted` is 0 if there is nothing to do, or no more */
		bool had_key;
		bool needs_restart; /* it is meant for the device that the port is to get */
	} ports[PORTS_MAX];
	uint64_t deadline;
};

/*
 * Comes before Linux gets the file's addresses. It refuses an MTU that a port cannot carry. A
 * commit or a cancel must follow, and after a failure the cancel.
 */
int mtus_prepare(struct mtu_changes *changes, struct router *router, const struct config *fresh,
                 struct error *error);
void mtus_cancel(struct mtu_changes *changes, struct router *router);
void mtus_commit(struct mtu_changes *changes, struct router *router, struct reload_lists lists);

/* Lists the ports that have followed or failed since. Returns whether all have. */
bool mtus_have_settled(struct mtu_changes *changes, struct router *router,
                       struct reload_lists lists);
