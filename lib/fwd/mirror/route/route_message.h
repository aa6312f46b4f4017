/* Decodes RTM_NEWROUTE and RTM_DELROUTE. */
#pragma once

#include "fwd/mirror/route/rib_route.h"

struct route_message {
	struct ip_prefix prefix;
	uint32_t table;
	const void *source; /* the bytes of IPv4's preferred source, or NULL */

	/* Of the route that was last given. The list is empty if it leads to a nexthop object. */
	struct rib_group_spec group;
	struct nexthop_list list;

	/* The rest is route_message_next()'s. */
	struct rib_route common;
	const struct nlattr *attributes[32];
	const uint8_t *nexthops; /* what is left of RTA_MULTIPATH */
	size_t nexthops_size;
	bool finished;
};

/*
 * Returns false for a message that plays no part in forwarding: another family, or a cached route.
 */
bool route_message_open(struct route_message *decoder, const struct nlmsghdr *message);

/* Gives the message's one route, or each sibling of an IPv6 multipath route. `group` is NULL. */
bool route_message_next(struct route_message *decoder, struct rib_route *route);
