/* Asks Linux for nexthop objects. Their notifications leave too much unsaid to be followed. */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/mirror/route/nexthop.h"

/* Gives the nexthops of an object or a group, and none for a blackhole. Returns 0 or -errno. */
int nexthop_object_query(struct netlink *netlink, uint32_t id, struct nexthop_list *list);

/* The object that an RTM_NEWNEXTHOP or RTM_DELNEXTHOP is about, or 0. */
uint32_t nexthop_object_id(const struct nlmsghdr *message);
