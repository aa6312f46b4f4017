/* Reads Linux's neighbours, and has it probe them. */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/mirror/neighbor/neighbor_table.h"

/* Decodes RTM_NEWNEIGH and RTM_DELNEIGH. Returns false unless it is about a unicast IP address. */
bool neighbor_read(const struct nlmsghdr *message, struct neighbor_entry *neighbor);

/* The neighbour as Linux has it at this moment. */
struct neighbor_entry neighbor_query(struct netlink *netlink, const struct ip_address *address,
                                     int ifindex);

/*
 * Has Linux act as if it had sent a packet to a neighbour that seems stale or unresolved. The entry
 * keeps its flags and its protocol.
 */
void neighbor_use(struct netlink *netlink, const struct neighbor_entry *neighbor);
