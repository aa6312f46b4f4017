/* Tells the workers which addresses are the router's and which are on its links, in any VRF. */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/table/fib.h"

struct interface_address {
	int ifindex;
	struct ip_address own;
	struct ip_prefix subnet; /* or the far end of a point-to-point link */
};

/* Decodes RTM_NEWADDR and RTM_DELADDR. Returns false for another family. */
bool address_read(const struct nlmsghdr *message, struct interface_address *address);

/*
 * Reads all `count` addresses. Returns false if it has to be tried again; the last sets then stand.
 */
bool addresses_refresh(struct netlink *netlink, struct fib *fib, size_t *count);
