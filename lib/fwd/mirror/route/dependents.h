/*
 * An index from what a route depends on to the prefixes that may have such routes. Linux deletes
 * routes in silence when their interface goes down or their preferred source goes, and this tells
 * at once which those are, or that there are none.
 *
 * It lists only a few prefixes for each dependency, and beyond that just says "many", so a full
 * table costs it nothing. It is not told of deletions: a listed prefix may have no such route left.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/mirror/route/rib.h"

enum {
	DEPENDENTS_MAX = 256,
};

enum dependency_kind {
	ON_INTERFACE,
	ON_SOURCE,     /* IPv4's preferred source. IPv6 keeps a route whose source goes */
	ON_ANY_OBJECT, /* for routes to nexthop objects that have no rib_group to watch them */
};

struct dependency {
	enum dependency_kind kind;
	enum ip_family family; /* of the routes */
	uint32_t id;           /* the ifindex, or the address's bytes */
};

struct dependents {
	struct dependency dependency; /* first, for the index */
	bool are_many;                /* and then none is listed */
	ARRAY(struct ip_prefix) prefixes;
};

/* It starts zeroed. */
struct dependents_index {
	void *tree;
};

struct dependents *dependents_find(const struct dependents_index *index,
                                   struct dependency dependency);

/* A NULL `prefix` stands for a route that the RIB does not hold. Returns false without memory. */
bool dependents_add(struct dependents_index *index, const struct rib *rib,
                    struct dependency dependency, const struct ip_prefix *prefix);

/* Unlists the prefixes that have no dependent route any more. Returns how many are left. */
size_t dependents_prune(struct dependents *dependents, const struct rib *rib);

void dependents_remove(struct dependents_index *index, struct dependents *dependents);
void dependents_clear(struct dependents_index *index);
