/* Reads and changes one interface over netlink. */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/base/ip.h"
#include "fwd/linux/netlink.h"

enum {
	LINK_NAME_BYTES = 16,
};

/* It has no padding, for link_equal(). */
struct link {
	char name[LINK_NAME_BYTES];
	int ifindex;
	int parent; /* of an 802.1Q interface that adds nothing to frames but its id; else 0 */
	uint32_t xdp_program; /* its id, UINT32_MAX if there are several, or 0 */
	uint32_t group;
	uint16_t vlan; /* the id of that 802.1Q interface */
	uint16_t mtu;
	bool exists, up, carrier, promiscuous, enslaved;
	bool numbered; /* it has an IPv4 address; only link_read_numbered() tells */
	uint8_t mac[MAC_BYTES];
	struct link_family {
		uint16_t mtu;
		bool forwarding;
		bool ignores_linkdown; /* ignore_routes_with_linkdown */
		uint8_t rp_filter;     /* IPv4 */
		bool proxy_ndp;        /* IPv6 */
		uint16_t forced;       /* IPv6's force_forwarding, which overrides conf/all */
	} families[IP_FAMILIES];
};

/* Decodes RTM_NEWLINK. */
void link_read(const struct nlmsghdr *message, struct link *link);

bool link_equal(const struct link *a, const struct link *b);

/* Whether Linux takes routes through the link into account. */
static inline bool link_carries_routes(const struct link *link, enum ip_family family)
{
	return link->up && (link->carrier || !link->families[family].ignores_linkdown);
}

/* The MTU for a family's packets, by a route whose own is `route_mtu`, or 0 if it has none. */
unsigned link_mtu(const struct link *link, enum ip_family family, unsigned route_mtu);

/* Zero leaves a thing as it is. */
struct link_change {
	const uint8_t *mac;
	unsigned mtu;
	bool bring_up, bring_down;
};

/* An interface that is gone is no error: `exists` is then false. */
int link_query(struct netlink *netlink, int ifindex, struct link *link);
int link_change(struct netlink *netlink, int ifindex, struct link_change change);
