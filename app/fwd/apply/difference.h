/* Compares two provisions, without asking Linux. */
#pragma once

#include "provision/address.h"
#include "provision/neighbor.h"
#include "provision/route.h"

enum entry_difference {
	DIFFERENCE_NONE,
	DIFFERENCE_MISSING,  /* the other has nothing in its place */
	DIFFERENCE_CHANGED,  /* the other has one thing in its place, which is not the same */
	DIFFERENCE_REORDERED /* one of the two has several routes in that place */
};

/*
 * An IPv6 address has one place, whatever its length. IPv4 has one for each length. An address
 * also counts as changed if its subnet has moved to another interface.
 */
enum entry_difference difference_of_address(const struct provision_address *address,
                                            const struct provision *other);

enum entry_difference difference_of_neighbor(const struct provision_neighbor *neighbor,
                                             const struct provision *other);

/* Where a route was written does not matter. */
bool routes_are_equal(const struct provision_route *a, const struct provision_route *b);

/* Gives each route in the same place as `place` in turn, then NULL. `cursor` starts at 0. */
struct provision_route *route_next_in_place(const struct provision *provision,
                                            const struct provision_route *place, size_t *cursor);

/*
 * A route's place is its table, prefix and metric, and all the routes of `own` there are compared
 * as one. `counterpart` is the other's route of the same rank there, or its first, or NULL.
 */
enum entry_difference difference_of_route(const struct provision_route *route,
                                          const struct provision *own,
                                          const struct provision *other,
                                          const struct provision_route **counterpart);
