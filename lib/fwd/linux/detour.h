/*
 * Finds what Linux would do to transit traffic beyond a route lookup: rules, netfilter and IPsec.
 * While any of it exists, the family's transit must take the detour through Linux.
 */
#pragma once

#include "fwd/ip.h"
#include "fwd/linux/netlink.h"

struct detours {
	const char *causes[IP_FAMILIES]; /* for the operator; NULL where there is none */
	bool reroutes[IP_FAMILIES]; /* it may also give the router's own packets another way out */
};

/* The last two sockets are closed where the kernel lacks the subsystem. */
struct detour_sources {
	const struct netns *netns;
	struct netlink *route, *netfilter, *xfrm;
};

struct detours detours_find(const struct detour_sources *sources);
