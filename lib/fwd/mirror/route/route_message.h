/* Decodes RTM_NEWROUTE and RTM_DELROUTE. */
#pragma once

#include "fwd/mirror/route/rib_route.h"

struct route_message {
	struct ip_prefix prefix;
	uint32_t table;
	struct rib_group_spec group; /* of the unicast route that was last given */

	/* The rest is route_message_next()'s. */
	struct rib_route common;
	const struct nlattr *attributes[32];
	const uint8_t *nexthops; /* what is left of RTA_MULTIPATH */
	size_t nexthops_size;
	bool finished;
	struct nexthop_list list;
};

/*
 * Returns false for a message that plays no part in forwarding: another family, or a cached route.
 */
bool route_message_open(struct route_message *decoder, const struct nlmsghdr *message);

/* Gives the message's one route, or each nexthop of an IPv6 multipath route in turn, without a
 * group. */
bool route_message_next(struct route_message *decoder, struct rib_route *route);
