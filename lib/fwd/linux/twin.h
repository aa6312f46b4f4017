/* A port's TAP interface, through which Linux sees the port. It lasts as long as its descriptor. */
#pragma once

#include <net/if.h>

#include "fwd/bounds.h"
#include "fwd/linux/netlink.h"

struct twin {
	int fd;
	int ifindex;
	bool carrier;
	char name[IFNAMSIZ];
};

/* The twin starts down, so that sysctls can be set first, and with carrier. */
int twin_create(struct twin *twin, const struct netns *netns, const char *name,
                struct error *error);
void twin_destroy(struct twin *twin);

int twin_bring_up(const struct twin *twin, struct netlink *netlink, const uint8_t mac[MAC_BYTES],
                  unsigned mtu, struct error *error);
void twin_set_carrier(struct twin *twin, bool carrier);
