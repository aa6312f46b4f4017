/*
 * What an interface tells of those stacked on it, in whichever namespace they are. Each kind that
 * takes its frames does so by a receive handler, and an interface can have only one.
 */
#pragma once

#include "fwd/linux/link.h"

enum rx_handler {
	RX_HANDLER_UNKNOWN,
	RX_HANDLER_NONE,
	RX_HANDLER_MACVLAN,    /* for one or more, in any mode */
	RX_HANDLER_OTHER,      /* ipvlan's, MACsec's, a master's and so on */
	RX_HANDLER_UNTESTABLE, /* the kernel has other such kinds, but no macvlan to try it with */
};

/* Returns an enum rx_handler or -errno. It leaves nothing behind, and Linux announces nothing. */
int rx_handler_probe(struct netlink *netlink, const struct link *link);

typedef void mac_reader(const uint8_t mac[MAC_BYTES], void *context);

/* Lists the MACs that a link takes beside its own. Each macvlan that is up adds one. */
int link_list_unicast_macs(struct netlink *netlink, int ifindex, mac_reader *reader, void *context);
