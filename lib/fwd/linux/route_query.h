/* Asks Linux how it would route a packet, as `ip route get` does. */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/policy/route_rules.h"

/* Where one of the router's own packets goes first. */
struct first_hop {
	uint32_t ifindex;
	struct ip_address address; /* the gateway, or else the destination */
	uint64_t encapsulation;    /* a hash of the route's, or 0 */
};

static inline uint8_t route_query_tos(const struct route_key *key)
{
	return key->fields[ROUTE_FIRST_WORD] >> route_tos_shift(key->family);
}

/*
 * Starts the request. With the loopback as its way in, `key` is for the router's own packet. A
 * source or protocol that is 0 is left out. `flags` are RTM_F_ ones.
 */
void route_query_begin(struct netlink *netlink, const struct route_key *key, unsigned flags);

/* Returns 0, or the -errno with which Linux would refuse to send the packet. */
int route_query_first_hop(struct netlink *netlink, const struct route_key *key,
                          struct first_hop *hop);
