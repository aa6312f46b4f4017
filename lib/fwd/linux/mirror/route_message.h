/* Decodes RTM_NEWROUTE and RTM_DELROUTE. */
#pragma once

#include "fwd/linux/mirror/route.h"
#include "fwd/linux/netlink.h"

struct route_message {
	struct ip_prefix prefix;
	bool uses_nexthop_object;

	/* The rest is route_message_next()'s. */
	struct route common;
	const int *ifindexes;
	unsigned port_count;
	const struct nlattr *attributes[32];
	const uint8_t *paths; /* what is left of an IPv6 route's RTA_MULTIPATH */
	size_t paths_size;
	bool finished;
};

/*
 * `ifindexes` are the twins', by port. Returns false for a message that plays no part in
 * forwarding: another family, a table that only a rule could reach, or a cached route.
 */
bool route_message_open(struct route_message *decoder, const struct nlmsghdr *message,
                        const int *ifindexes, unsigned port_count);

/* Gives the message's one route, or each path of an IPv6 multipath route in turn. */
bool route_message_next(struct route_message *decoder, struct route *route);
