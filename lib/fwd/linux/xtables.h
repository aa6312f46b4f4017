/* Reads the tables of iptables-legacy, of which netlink tells nothing. */
#pragma once

#include "fwd/ip.h"
#include "fwd/linux/netns.h"

/* Whether a chain that transit passes has a rule, or does not accept. In doubt, true. */
bool xtables_sees_transit(const struct netns *netns, enum ip_family family);
