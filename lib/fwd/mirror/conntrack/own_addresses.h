/*
 * The router's addresses, each with its interface. They tell its own connections from transit, and
 * by which interface a masqueraded one must leave.
 *
 * The conntrack thread keeps a list of its own. It reads the changes after it has fetched a batch
 * of conntrack's events, so the list is never older than an event.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/linux/addresses.h"

struct own_addresses {
	ARRAY(struct interface_address) sorted;
	bool is_outdated; /* a change was lost, so all must be read again */
};

/* A netlink_reader for RTM_NEWADDR and RTM_DELADDR, whose context is the list. */
void own_addresses_follow(const struct nlmsghdr *message, void *context);

/* Applies the waiting notifications, and reads all again if it must. Returns 0 or -errno. */
int own_addresses_update(struct own_addresses *addresses, struct netlink *notifications,
                         struct netlink *requests);

/* The ifindex of the interface that has it, 0 if none has, or -1 if several have. */
int own_addresses_find(const struct own_addresses *addresses, const struct ip_address *address);
