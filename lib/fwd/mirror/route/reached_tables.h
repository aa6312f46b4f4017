/*
 * Has the mirror keep the tables that ip rules reach, and no others. A new table is read by a dump
 * of its own, and workers punt what needs it until then.
 */
#pragma once

#include "fwd/mirror/route/select.h"

struct reached_table {
	uint32_t id;         /* not 0 */
	int suppress_length; /* or SUPPRESSES_NOTHING */
};

/*
 * `reached` has all of a family's, in any order and with repeats, and is sorted here. `main` and
 * `local` are kept in any case. Returns 0, or -ENOMEM if some are still missing.
 */
int reach_tables(struct route_selection *selection, struct resync *resync, enum ip_family family,
                 struct reached_table *reached, size_t count);

/* After a resync: lets workers use the tables that it has loaded. */
void reach_publish_loaded(const struct route_selection *selection);
