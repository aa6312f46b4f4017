/* What provision_apply() changed in Linux, so that exactly that can be taken back. */
#pragma once

#include <linux/netlink.h>

#include "provision/provision.h"

enum entry_state {
	ENTRY_ABSENT,
	ENTRY_ADDED,
	ENTRY_FOUND,     /* Linux had it already */
	ENTRY_DISPLACES, /* yet to be sent, and will replace a route that is saved */

	/* Only during provision_update(). */
	ENTRY_KEPT,       /* the earlier provision has it too */
	ENTRY_SUPERSEDES, /* it replaces one of the earlier provision's in place */
};

struct ledger {
	uint8_t *addresses, *neighbors, *routes; /* an enum entry_state for each */
	struct nlmsghdr **displaced;             /* routes as Linux dumped them */
	size_t displaced_count;
	size_t entry_count;
	uint8_t states[];
};

struct ledger *ledger_new(const struct provision *provision);
void ledger_clear(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

/* Keeps a copy. Returns 0 or -ENOMEM. */
int ledger_save_displaced(struct ledger *ledger, const struct nlmsghdr *route);
