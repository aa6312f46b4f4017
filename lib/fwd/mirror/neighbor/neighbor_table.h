/* Neighbours on the interfaces. One is kept while Linux knows its MAC, or a route leads to it. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#include "fwd/base/array.h"
#include "fwd/base/bounds.h"
#include "fwd/base/ip.h"

struct neighbor_entry {
	struct ip_address address;
	int ifindex;
	bool resolved;
	bool stale;         /* Linux wants a reason to probe it */
	bool in_use;        /* workers have sent to it; only during a tick */
	uint8_t generation; /* of the last dump that showed it */
	uint8_t mac[MAC_BYTES];
	LIST_HEAD(, rib_nexthop)
	members; /* the nexthops that lead to it; ../route keeps this list */
};

struct neighbor_table {
	ARRAY(struct neighbor_entry *) sorted; /* by address, then ifindex */
};

/* The index in `sorted` of the first neighbour at `address`, or of the first past it. */
size_t neighbor_position(const struct neighbor_table *table, const struct ip_address *address);
size_t neighbor_position_past(const struct neighbor_table *table, const struct ip_address *address);

/* The index of the first neighbour that sorts after one with the address and ifindex of `key`. */
size_t neighbor_position_after(const struct neighbor_table *table,
                               const struct neighbor_entry *key);

struct neighbor_entry *neighbor_find(const struct neighbor_table *table,
                                     const struct ip_address *address, int ifindex);

/* Finds the neighbour, or adds it unresolved. NULL if memory has run out. */
struct neighbor_entry *neighbor_intern(struct neighbor_table *table,
                                       const struct ip_address *address, int ifindex);

/* Frees the neighbour if nothing keeps it. */
void neighbor_let_go(struct neighbor_table *table, struct neighbor_entry *neighbor);

void neighbor_table_clear(struct neighbor_table *table);
