/*
 * One of Linux's interfaces, lent to an XDP port as its twin, and all that fwd has changed about
 * it.
 */
#pragma once

#include "fwd/linux/twin.h"
#include "fwd/port/xdp/nic.h"
#include "fwd/port/xdp/steering.h"

struct attachment {
	int earlier_ifindex;       /* the interface that an earlier fwd used for this port, or 0 */
	struct steering *steering; /* or NULL */
	struct nic found;
	int inlet; /* the TAP by which punted frames enter Linux */
	struct link_change undo;
	bool stopped_stripping;
};

/*
 * Creates the steering, which the caller is to attach, and gives the interface what `wanted` has.
 * It brings it up, unless an earlier fwd did and the operator has set it down since. `attachment`
 * is zeroed but for `earlier_ifindex`, and needs ending even after a failure.
 */
int attachment_begin(struct attachment *attachment, struct twin *twin, const struct netns *netns,
                     struct netlink *netlink, const char *interface, struct link_change wanted,
                     struct error *error);

/* Linux goes on routing as fwd had set it up to; or, with `undo`, is left as it was found. */
void attachment_end(struct attachment *attachment, const struct netns *netns,
                    struct netlink *netlink, bool undo);
