/* What the checks need to know of the nftables ruleset, which another thread follows. */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/mirror/cause/cause.h"
#include "fwd/policy/conntrack_needs.h"

/* It has no padding. */
struct ruleset_findings {
	struct conntrack_needs needs[IP_FAMILIES];
	bool may_translate[IP_FAMILIES]; /* there is a NAT chain, even an empty one, or a flowtable
	                                  */
	struct cause failure;            /* why the ruleset is not on the fast path at all */
};
