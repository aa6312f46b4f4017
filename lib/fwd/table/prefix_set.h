/* A set of addresses, as sorted prefixes that do not overlap. It never changes once published. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "fwd/base/ip.h"

struct prefix_set {
	size_t count;
	struct ip_prefix prefixes[];
};

/* Sorts `prefixes` on the way. Returns malloc()'s memory, or NULL. */
struct prefix_set *prefix_set_make(struct ip_prefix *prefixes, size_t count);

/* NULL is the empty set. */
bool prefix_set_contains(const struct prefix_set *set, const struct ip_address *address);
