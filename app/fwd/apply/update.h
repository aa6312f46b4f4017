/*
 * Takes Linux from one provision to the next. A reload starts from the provision in force, and a
 * start from what the record tells of earlier runs; a removal ends at an empty one.
 *
 * Only what fwd added, and Linux still has unchanged, is replaced or deleted. What both provisions
 * have is left alone, or put back if Linux has lost it, and a changed route is replaced in one
 * step.
 */
#pragma once

#include "apply/record.h"

struct provision_changes {
	struct provision_tally {
		size_t added, changed, removed;
	} addresses, neighbors, routes;
	/* Entries of both provisions that Linux has lost, and would not take back. */
	size_t lost;
	struct error first_lost;
};

struct update;

/*
 * Adds all that is new in `fresh`. The twins exist, with or without carrier. If Linux refuses an
 * entry, the error names its file and line, and Linux is left as it was. Otherwise `*begun` must be
 * committed or aborted.
 */
int update_begin(struct update **begun, const struct provision *old, const struct provision *fresh,
                 struct record *record, struct error *error);

/* Deletes what only `old` has. From then on, `fresh` is the provision in force. */
struct provision_changes update_commit(struct update *update);

/* Leaves Linux and the record with `old`. */
void update_abort(struct update *update);

/* Begins and commits. */
int provision_update(const struct provision *old, const struct provision *fresh,
                     struct record *record, struct provision_changes *changes, struct error *error);

/*
 * For fwd's exit. The twins lose their carrier, which ends the routes through them. This deletes
 * those of fwd's routes that would go on acting, such as blackholes, and restores the routes that
 * fwd displaced. A failure is logged.
 */
void provision_withdraw(const struct provision *provision, struct record *record);

/* Deletes all that the record lists as fwd's own, and restores what that displaced. */
int provision_remove(struct record *record, struct provision_changes *changes, struct error *error);
