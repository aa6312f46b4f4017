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

struct ledger {
	uint8_t *addresses, *neighbors, *routes; /* an enum entry_state for each */
	struct nlmsghdr **displaced;             /* routes and neighbours as Linux dumped them */
	size_t displaced_count;
	size_t entry_count;
	uint8_t states[];
};

struct ledger *ledger_new(const struct provision *provision);
void ledger_clear(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

/* Both are for the same provision. */
void ledger_swap(struct ledger *a, struct ledger *b);

/* Keeps a copy. Returns 0 or -ENOMEM. */
int ledger_save_displaced(struct ledger *ledger, const struct nlmsghdr *dumped);
