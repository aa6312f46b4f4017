/*
 * Turns on the sysctls that make Linux a router, and logs them.
 *
 * Each is set once, when its twin or the namespace is first used, so that a restart keeps what the
 * operator has changed since. In a namespace that has other interfaces, only the twins' own sysctls
 * are set, and the log gives the commands for the rest.
 */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/linux/shared_netns.h"

struct forwarding_request {
	bool is_restart;  /* an earlier fwd has set the namespace up */
	ifindex_list own; /* all of fwd's interfaces */
	const char *new_twins[PORTS_MAX];
	unsigned new_twin_count;
};

struct saved_sysctl {
	char name[64];
	unsigned value;
};

/* The values from before, so that a failed start can put them back. Starts zeroed. */
struct forwarding_undo {
	ARRAY(struct saved_sysctl) sysctls;
	bool raised_loopback;
};

/* `undo` needs forwarding_end() even after a failure. */
int forwarding_begin(const struct netns *netns, struct netlink *netlink,
                     const struct forwarding_request *request, struct forwarding_undo *undo,
                     struct error *error);

/* Frees `undo`, and with `restore` first puts back all that was changed. */
void forwarding_end(const struct netns *netns, struct netlink *netlink,
                    struct forwarding_undo *undo, bool restore);
