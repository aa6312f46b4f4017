/*
 * Goes through whole tables, a few prefixes in each turn: to select them all again after a change
 * that may concern any, and to empty the tables that are dropped.
 */
#pragma once

#include "fwd/mirror/route/select.h"

/* It starts zeroed. */
struct table_walk {
	bool is_running;
	struct table_cursor cursor;
};

/* Visits up to `limit` prefixes. Returns whether that has changed a table's `marked_length`. */
bool walk_step(struct table_walk *walk, struct route_selection *selection, struct resync *resync,
               unsigned limit);
bool walk_has_work(const struct table_walk *walk, const struct route_selection *selection);

/* Once a tick: notices that the last route over a link without carrier has been deleted. */
void walk_tick(struct route_selection *selection);
