/*
 * Compares what Linux has with the entries of a provision. An entry that fwd added is fwd's only
 * for as long as Linux has it unchanged.
 *
 * The batch must be empty. The surveys return 0 or -errno.
 */
#pragma once

#include "apply/batch.h"
#include "provision/undo_log.h"

/*
 * Marks in `owned`, a clear undo log for `old`, the addresses and neighbours that are still fwd's.
 * Marks in the undo log of `fresh` those that Linux has, and saves the neighbours to be displaced.
 */
int survey_addresses_and_neighbors(const struct provision *old, struct undo_log *owned,
                                   const struct provision *fresh, struct request_batch *batch);

/* Marks in `owned` the routes that are still fwd's. */
int survey_owned_routes(const struct provision *old, struct undo_log *owned,
                        struct request_batch *batch);

/* Marks the routes that others have added already, and saves those that a `replace` displaces. */
int survey_found_routes(const struct provision *fresh, struct request_batch *batch);

/* Whether fwd has added an entry of `provision` in the place of this route or neighbour. */
bool survey_is_displaced(const struct provision *provision, const struct nlmsghdr *dumped,
                         struct request_batch *batch);
bool survey_route_is_displaced(const struct provision *provision, const struct nlmsghdr *dumped);

/* Sets those entries to ENTRY_ADDED in `marks`, if `dumped` is a route. */
void survey_mark_displacers(const struct provision *provision, const struct nlmsghdr *dumped,
                            struct undo_log *marks);
