/*
 * Finds what Linux would do to transit traffic beyond a route lookup: rules, netfilter and IPsec.
 * While any of it exists, the family's transit must take the detour through Linux.
 */
#pragma once

#include "fwd/ip.h"
#include "fwd/linux/netlink.h"

enum detour_kind {
	DETOUR_RULES,
	DETOUR_IPSEC,
	DETOUR_FIREWALL,
	DETOUR_KINDS
};

/* For the operator; NULL where there is none. */
struct detours {
	const char *causes[IP_FAMILIES][DETOUR_KINDS];
	bool interrupted; /* by a change, so some may be missing */
};

/* The last two sockets are closed where the kernel lacks the subsystem. */
struct detour_sources {
	const struct netns *netns;
	struct netlink *route, *netfilter, *xfrm;
};

struct detours detours_find(const struct detour_sources *sources);

void detours_add(struct detours *detours, const struct detours *more);

/* The first cause among `kinds`, which has a bit for each enum detour_kind; or NULL. */
const char *detours_cause(const struct detours *detours, enum ip_family family, unsigned kinds);
