/* Compares two provisions, without asking Linux. */
#pragma once

#include "provision/address.h"
#include "provision/neighbor.h"
#include "provision/route.h"

enum difference {
	DIFFERENCE_NONE,
	DIFFERENCE_MISSING,  /* the other has nothing in its place */
	DIFFERENCE_CHANGED,  /* the other has one thing in its place, which is not the same */
	DIFFERENCE_REORDERED /* one of the two has several routes in that place */
};

/* An IPv6 address has one place, whatever its length. IPv4 has one for each length. */
enum difference difference_of_address(const struct address *address, const struct provision *other);

enum difference difference_of_neighbor(const struct neighbor *neighbor,
                                       const struct provision *other);

/*
 * A route's place is its table, prefix and metric, and all the routes of `own` there are compared
 * as one. Unless the difference is DIFFERENCE_MISSING, `counterpart` is the other's first.
 */
enum difference difference_of_route(const struct route *route, const struct provision *own,
                                    const struct provision *other,
                                    const struct route **counterpart);
