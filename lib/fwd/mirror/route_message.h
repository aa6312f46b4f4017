/* Decodes RTM_NEWROUTE and RTM_DELROUTE. */
#pragma once

#include "fwd/mirror/route.h"

struct route_message {
	struct ip_prefix prefix;
	uint32_t table;
	struct way_spec way; /* of the unicast route that was last given */

	/* The rest is route_message_next()'s. */
	struct route common;
	const struct nlattr *attributes[32];
	const uint8_t *paths; /* what is left of RTA_MULTIPATH */
	size_t paths_size;
	bool finished;
	struct path_list list;
};

/*
 * Returns false for a message that plays no part in forwarding: another family, or a cached route.
 */
bool route_message_open(struct route_message *decoder, const struct nlmsghdr *message);

/* Gives the message's one route, or each path of an IPv6 multipath route in turn, without a way. */
bool route_message_next(struct route_message *decoder, struct route *route);
