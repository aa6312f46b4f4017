/*
 * An index from what a route depends on to the prefixes that may have such routes. Linux deletes
 * routes in silence when their interface goes down or their preferred source goes, and this tells
 * at once which those are, or that there are none.
 *
 * It lists only a few prefixes for each dependency, and beyond that just says "many" and in
 * which tables, so a full table costs it nothing. It is not told of deletions: a listed prefix may
 * have no such route left.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/mirror/route/route_table.h"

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

struct dependent {
	uint32_t table;
	struct ip_prefix prefix;
};

struct dependents {
	struct dependency dependency; /* first, for the index */
	bool are_many; /* and then each table is listed once, with no prefix that means anything */
	ARRAY(struct dependent) listed;
};

/* It starts zeroed. */
struct dependents_index {
	void *tree;
};

struct dependents *dependents_find(const struct dependents_index *index,
                                   struct dependency dependency);

/* A NULL `prefix` counts as many. Returns false without memory. */
bool dependents_add(struct dependents_index *index, const struct route_tables *tables,
                    struct dependency dependency, uint32_t table, const struct ip_prefix *prefix);

/* Unlists the prefixes that have no dependent route any more. Returns how many entries are left. */
size_t dependents_prune(struct dependents *dependents, const struct route_tables *tables);

void dependents_remove(struct dependents_index *index, struct dependents *dependents);
void dependents_clear(struct dependents_index *index);
