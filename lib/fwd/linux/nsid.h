/*
 * A namespace knows others by numbers of its own, and can read the links of those that it knows.
 * Linux numbers a namespace that an interface was moved to, but not one that it was made in.
 */
#pragma once

#include <linux/net_namespace.h>

#include "fwd/base/array.h"
#include "fwd/linux/netlink.h"

enum {
	NO_NSID = NETNSA_NSID_NOT_ASSIGNED
};

struct nsid_list {
	int32_t own;
	ARRAY(int32_t) others;
};

/* Has Linux number each namespace that `ip netns` names, or that has a process which we can see. */
void nsid_assign_to_named(struct netlink *netlink);
void nsid_assign_to_inhabited(struct netlink *netlink);

/* Fills `list` anew. Returns 0 or -errno. */
int nsid_list(struct netlink *netlink, const struct netns *netns, struct nsid_list *list);
