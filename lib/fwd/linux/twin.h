/*
 * The interface through which Linux sees a port: a TAP, which lasts as long as a descriptor, or for
 * an XDP port one that is borrowed from Linux.
 */
#pragma once

#include <net/if.h>
#include <sys/types.h>

#include "fwd/base/bounds.h"
#include "fwd/linux/link.h"

struct twin {
	int fd; /* takes punted frames */
	int ifindex;
	bool carrier;
	bool borrowed;
	bool adopted; /* from an earlier fwd's keeper */
	pid_t keeper; /* if above 0 */
	/* An adopted twin keeps its carrier while the port finds its link. */
	uint64_t settles_until;
	char name[IFNAMSIZ];
};

/*
 * Adopts the twin that an earlier fwd has left, or makes one. That starts down, so that sysctls can
 * be set first, and with carrier. It outlives fwd by `keep_seconds`.
 */
int twin_create(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const char *name, unsigned keep_seconds, struct error *error);

/* Punted frames then go to a TAP of no other use, whose index is put in `inlet`. */
int twin_borrow(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const struct link *link, int *inlet, struct error *error);

/* With `undo`, a twin that was not adopted is not kept either. */
void twin_destroy(struct twin *twin, bool undo);

/*
 * An adopted twin stays up or down, and keeps its MAC unless that is `insisted` on. An `mtu` of 0
 * leaves that too.
 */
int twin_bring_up(const struct twin *twin, struct netlink *netlink, const uint8_t mac[MAC_BYTES],
                  bool insisted, unsigned mtu, struct error *error);

/* Gives the twin the port's link state. Returns whether that changed its carrier. */
bool twin_follow_link(struct twin *twin, bool has_link);
