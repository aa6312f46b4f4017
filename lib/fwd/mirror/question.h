/* A route lookup that both fwd's tables and Linux can be asked for, as by `ip route get`. */
#pragma once

#include "fwd/linux/route_query.h"
#include "fwd/mirror/link/interface_table.h"

struct question {
	struct route_key key;   /* with the loopback as its way in, it is the router's own packet */
	bool may_refuse_source; /* Linux might, and would give the same error as for a blackhole */
};

/* For a UDP packet of the router's own, outside VRFs, that has no source yet. */
struct question question_for(const struct ip_address *destination);

/* All but the destination, in the words of `ip route get`. */
void question_describe(const struct question *question, const struct interface_table *interfaces,
                       char *text, size_t size);
