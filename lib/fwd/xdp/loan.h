/*
 * One of Linux's interfaces, lent to an XDP port as its twin, and all that fwd has changed about
 * it.
 */
#pragma once

#include "fwd/linux/twin.h"
#include "fwd/xdp/nic.h"
#include "fwd/xdp/steering.h"

struct loan {
	struct steering *steering; /* NULL unless there is a loan */
	struct nic found;
	int inlet; /* the TAP by which punted frames enter Linux */
	unsigned sysctls;
	struct link_change undo;
	bool stopped_stripping;
};

/*
 * Attaches the steering, which as yet passes everything, and brings the interface up with what
 * `wanted` has. `loan` is zeroed, and needs ending even after a failure.
 */
int loan_begin(struct loan *loan, struct twin *twin, const struct netns *netns,
               struct netlink *netlink, const char *interface, struct link_change wanted,
               struct error *error);

/* Linux goes on routing as fwd had set it up to; or, with `undo`, is left as it was found. */
void loan_end(struct loan *loan, const struct netns *netns, struct netlink *netlink, bool undo);
