/* Which of a table's routes Linux would take, and the nexthop that has workers do the same. */
#pragma once

#include "fwd/mirror/route/select.h"

/* The first of a prefix's routes, from `route` on, that Linux would not pass over; or NULL. */
const struct rib_route *choice_first_alive(const struct rib_route *route);

/* The same for the prefix that decides for `address`, which it gives too. */
const struct rib_route *choice_match(const struct route_table *table,
                                     const struct ip_address *address, struct ip_prefix *prefix);

/*
 * What the workers' table is to have for a prefix whose best route is `best`, which may be NULL.
 * Returns with one use of the nexthop.
 */
uint16_t choice_nexthop(struct route_selection *selection, const struct route_table *table,
                        const struct ip_prefix *prefix, const struct rib_route *best);

/* What their table `local` is to have for it. */
uint16_t choice_local_nexthop(const struct rib_route *best);
