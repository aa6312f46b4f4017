/* How each entry of a provision stands in Linux, and what of others' the entries have replaced. */
#pragma once

#include <linux/netlink.h>

#include "provision/provision.h"

enum entry_state {
	ENTRY_ABSENT,
	ENTRY_ADDED, /* by this fwd or an earlier one, so it is fwd's to delete */
	ENTRY_FOUND, /* Linux had it already, from someone else */

	/* Only during an update. */
	ENTRY_KEPT,       /* Linux has it from the earlier provision */
	ENTRY_SUPERSEDES, /* it replaces one of the earlier provision's in place */
	ENTRY_REJOINS,    /* it follows one of those in a place that others' routes may share */
	ENTRY_DISPLACES,  /* it will replace someone else's route, which is saved */

	/* Only in the result of a survey of what fwd owns. */
	ENTRY_INTACT,  /* Linux has it as fwd added it */
	ENTRY_CROWDED, /* the same, but a `replace` in its place would hit another route */
};

struct undo_log {
	uint8_t *addresses, *neighbors, *routes; /* an enum entry_state for each */
	ARRAY(struct nlmsghdr *) displaced;      /* routes and neighbours as Linux dumped them */
	size_t entry_count;
	uint8_t states[];
};

struct undo_log *undo_log_new(const struct provision *provision);
void undo_log_clear(struct undo_log *undo_log);
void undo_log_free(struct undo_log *undo_log);

/* Both are for the same provision. */
void undo_log_swap(struct undo_log *a, struct undo_log *b);

/* Keeps a copy. Returns 0 or -ENOMEM. */
int undo_log_save_displaced(struct undo_log *undo_log, const struct nlmsghdr *dumped);
