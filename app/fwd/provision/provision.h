/* Addresses, neighbours and routes that fwd hands to Linux at start. */
#pragma once

#include <stddef.h>

#include "fwd/error.h"
#include "fwd/linux/netns.h"

struct provision {
	size_t route_count;
};

/*
 * Gives Linux everything in `provision`. The twins exist and are up, with or without carrier.
 * If Linux refuses an entry, the error names its file and line, and nothing is left applied.
 */
int provision_apply(const struct provision *provision, const struct netns *netns,
                    struct error *error);

/* Takes back what would outlive the twins, such as blackhole routes. */
void provision_withdraw(const struct provision *provision, const struct netns *netns);
