/* Reads and changes one interface over netlink. */
#pragma once

#include "fwd/bounds.h"
#include "fwd/ip.h"
#include "fwd/linux/netlink.h"

enum {
	LOOPBACK_IFINDEX = 1
};

/* The sysctls are given as they take effect, with those under conf/all counted in. */
struct link {
	bool exists, up, carrier, promiscuous, enslaved;
	uint8_t mac[MAC_BYTES];
	uint8_t unused; /* leaves no padding, for link_equal() */
	uint16_t mtu;
	struct link_family {
		uint16_t mtu;
		bool forwarding;
		bool ignores_linkdown; /* ignore_routes_with_linkdown */
		bool rp_filter;        /* IPv4 */
		bool proxy_ndp;        /* IPv6 */
	} families[IP_FAMILIES];
};

bool link_equal(const struct link *a, const struct link *b);

/* Whether Linux takes routes through the link into account. */
static inline bool link_carries_routes(const struct link *link, enum ip_family family)
{
	return link->up && (link->carrier || !link->families[family].ignores_linkdown);
}

/* Zero leaves a thing as it is. */
struct link_change {
	const uint8_t *mac;
	unsigned mtu;
	bool bring_up;
};

/* An interface that is gone is no error: `exists` is then false. */
int link_query(struct netlink *netlink, int ifindex, struct link *link);
int link_change(struct netlink *netlink, int ifindex, struct link_change change);

/* How many interfaces the namespace has, loopback included. */
unsigned link_count(struct netlink *netlink);
