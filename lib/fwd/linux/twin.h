/*
 * The interface through which Linux sees a port: a TAP, or for an XDP port one that is borrowed
 * from Linux.
 *
 * The TAP is persistent. While no fwd has it open it has no carrier, and keeps its ifindex and all
 * that was set on it. Its altname, fwd-twin-PORT, marks it as fwd's: no other interface is ever
 * adopted or removed.
 */
#pragma once

#include <net/if.h>
#include <sys/types.h>

#include "fwd/base/bounds.h"
#include "fwd/linux/link.h"

struct twin {
	int fd; /* takes punted frames */
	int ifindex;
	bool has_vnet_header; /* `fd` has it before each frame, unless a keeper's was opened without
	                       */
	bool carrier;
	bool is_operational;     /* Linux has been told that its carrier means something */
	struct link_speed speed; /* as last given to it */
	bool borrowed;
	bool adopted;     /* an earlier fwd made it */
	bool is_reserved; /* adopted, but from twin_reserve(): it has had no port yet */
	pid_t keeper;     /* if above 0 */
	/* Until then, a twin from a keeper keeps its carrier while the port finds its link. */
	uint64_t settles_until;
	char name[IFNAMSIZ];
	/* What twin_bring_up() replaced on an adopted twin. */
	bool has_old_mac;
	uint8_t old_mac[MAC_BYTES];
	unsigned old_mtu;
};

/* Looks up the twin that an fwd made for `port`, under whatever name it has now. */
bool twin_find(struct netlink *netlink, const char *port, struct link *link);

/*
 * Adopts the twin that an earlier fwd has left, or makes one. A new one starts down, so that
 * sysctls can be set first. The twin keeps its carrier for `keep_seconds` after fwd has ended.
 */
int twin_create(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const char *name, unsigned keep_seconds, struct error *error);

/* Punted frames then go to a TAP of no other use, whose index is put in `inlet`. */
int twin_borrow(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const struct link *link, int *inlet, struct error *error);

/*
 * Sets the MAC and the MTU, and from then on the twin outlives fwd. A new twin needs both, and is
 * brought up. An adopted one stays up or down, and NULL or 0 leaves its MAC or MTU, as
 * does its being in a bond.
 */
int twin_bring_up(struct twin *twin, struct netlink *netlink, const uint8_t *mac, unsigned mtu,
                  struct error *error);

/*
 * In place of twin_bring_up(), for a new twin whose port is not open. It outlives fwd, up and
 * without carrier, and has a placeholder for a MAC, by which the next fwd knows to give it the
 * port's.
 */
int twin_reserve(struct twin *twin, struct netlink *netlink, unsigned mtu, struct error *error);

/* A bond reads its member's speed when that gets its carrier, so this comes before. */
void twin_follow_speed(struct twin *twin, struct netlink *netlink, struct link_speed speed);

/* Gives the twin the port's link state. Returns whether that changed its carrier. */
bool twin_follow_link(struct twin *twin, struct netlink *netlink, bool has_link);

/* Whether its feature `gro` is on. `socket_fd` is any socket of its namespace. */
bool twin_has_gro(const struct twin *twin, int socket_fd);

/* Lets go of the twin. With `undo`, a new one is deleted and an adopted one left as found. */
void twin_close(struct twin *twin, struct netlink *netlink, bool undo);

/*
 * Opens the twin that an earlier fwd has left for `port`, to delete it. Returns -ENODEV if there is
 * none, and -EBUSY if a running fwd has it.
 */
int twin_claim(struct twin *twin, const struct netns *netns, struct netlink *netlink,
               const char *port);

/* Deletes the twin and closes it. Returns 0 or -errno. */
int twin_delete(struct twin *twin, struct netlink *netlink);
