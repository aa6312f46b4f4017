/* Reads and changes one interface over netlink. */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/base/ip.h"
#include "fwd/linux/netlink.h"

enum {
	LINK_NAME_BYTES = 16,
};

enum link_kind {
	LINK_OTHER,
	LINK_BOND,
	LINK_VLAN,
	LINK_MACVLAN,
	LINK_VRF,
	LINK_KINDS
};

extern const char *const link_kind_names[LINK_KINDS]; /* Linux's */

/* These three have no padding, for link_equal(). */
struct link_bond {
	int active_member;         /* its ifindex, in active-backup */
	uint16_t aggregator;       /* the active one, in 802.3ad; or 0 */
	uint8_t mode, hash_policy; /* as in <linux/if_bonding.h> */
	bool monitors_arp;
	bool validates_arp;           /* on an active member, only ARP counts for that monitor */
	uint16_t all_members_receive; /* all_slaves_active */
};

struct link_member {
	uint16_t aggregator, queue_id;
	bool is_active, is_monitored_up; /* its state, and its MII status */
};

struct link {
	char name[LINK_NAME_BYTES];
	int ifindex;
	/*
	 * Of an 802.1Q interface that adds nothing to frames but its id, and of a macvlan that
	 * takes only frames for its own MAC; else 0.
	 */
	int parent;
	int master;           /* or 0 */
	uint32_t xdp_program; /* its id, UINT32_MAX if there are several, or 0 */
	uint32_t group;
	uint32_t vrf_table;        /* of a VRF's device */
	struct link_bond bond;     /* of a bond */
	struct link_member member; /* of a bond's member */
	uint16_t vlan;             /* the id of that 802.1Q interface */
	uint16_t mtu;              /* or UINT16_MAX for a larger one */
	uint8_t kind, master_kind; /* enum link_kind */
	bool exists, up, carrier, promiscuous;
	bool bridges;  /* it is a macvlan in bridge mode */
	bool numbered; /* it has an IPv4 address; only link_read_numbered() tells */
	uint8_t mac[MAC_BYTES];
	struct link_family {
		uint16_t mtu;
		bool forwarding;
		bool ignores_linkdown; /* ignore_routes_with_linkdown */
		uint8_t rp_filter;     /* IPv4 */
		bool has_valid_mark;   /* IPv4's src_valid_mark */
		bool proxy_ndp;        /* IPv6 */
		bool forced;           /* IPv6's force_forwarding, which overrides conf/all */
	} families[IP_FAMILIES];
};

/* Decodes RTM_NEWLINK. */
void link_read(const struct nlmsghdr *message, struct link *link);

/* link_kind.c: a part of that. `lower` is IFLA_LINK, or 0 if that is in another namespace. */
void link_read_kind(const struct nlattr *link_info, int lower, struct link *link);

bool link_equal(const struct link *a, const struct link *b);

/* The ifindex of its VRF's device, or 0. */
static inline int link_vrf(const struct link *link)
{
	return link->master_kind == LINK_VRF ? link->master : 0;
}

/* Whether a bridge, a bond or the like gets its frames. A VRF gets only packets, from IP. */
static inline bool link_feeds_master(const struct link *link)
{
	return link->master != 0 && link->master_kind != LINK_VRF;
}

/* Whether Linux takes routes through the link into account. */
static inline bool link_carries_routes(const struct link *link, enum ip_family family)
{
	return link->up && (link->carrier || !link->families[family].ignores_linkdown);
}

/* The MTU for a family's packets, by a route whose own is `route_mtu`, or 0 if it has none. */
unsigned link_mtu(const struct link *link, enum ip_family family, unsigned route_mtu);

struct link_speed {
	uint32_t megabits; /* 0 if unknown */
	bool is_full_duplex;
};

/* Zero leaves a thing as it is. */
struct link_change {
	const uint8_t *mac;
	unsigned mtu;
	bool bring_up, bring_down;
	bool is_operational; /* turns the operational state from UNKNOWN to UP */
};

/* An interface that is gone is no error: `exists` is then false. */
int link_query(struct netlink *netlink, int ifindex, struct link *link);
int link_change(struct netlink *netlink, int ifindex, struct link_change change);

/* For a TAP, which shows whatever speed it is given. */
int link_set_speed(struct netlink *netlink, int ifindex, struct link_speed speed);
