/* What the router tells the conntrack thread before it begins. */
#pragma once

#include "fwd/table/flow_tuple.h"

struct conntrack_settings {
	uint32_t max_flows; /* in connections, of both families together */

	/*
	 * Is told, on the conntrack thread, of each flow whose destination is translated: with 1
	 * as it comes, and with -1 as it goes. May be NULL.
	 */
	void (*steer)(void *context, const struct flow_tuple *tuple, int change);
	void *context;
};
