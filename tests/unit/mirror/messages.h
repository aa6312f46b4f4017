/* Builds the netlink messages in which Linux describes its state. Zero fields are left out. */
#pragma once

#include <linux/rtnetlink.h>

#include "fwd/base/ip.h"
#include "fwd/linux/netlink.h"

struct fake_route {
	const char *prefix;
	struct fake_nexthop {
		const char *via;
		int ifindex;
		uint8_t extra_weight;
	} to, also; /* `also` makes it a multipath route */
	uint32_t nexthop_id, metric, mtu, advmss;
	uint32_t table; /* main, if zero */
	uint8_t type;   /* unicast, if zero */
	uint8_t scope, tos;
	const char *source;
};

struct fake_link {
	int ifindex;
	int lower;               /* IFLA_LINK */
	bool is_lower_elsewhere; /* in another namespace */
	const char *kind;
	uint16_t vlan;
	uint32_t mtu; /* 1500, if zero */
	uint32_t master, group;
	bool has_xdp_program, is_down, lacks_carrier, lacks_forwarding;
	uint8_t mac;           /* its last byte; the ifindex's, if zero */
	uint32_t macvlan_mode; /* makes it one */
	uint32_t vrf_table;    /* likewise */
	bool is_in_vrf, is_in_bond;
	struct fake_bond {
		uint8_t mode, hash_policy;
		uint16_t aggregator;
		uint32_t active_member, arp_interval, arp_validate;
		bool all_slaves_active;
	} bond; /* if that is its kind */

	/* In a bond: */
	bool is_backup;
	uint8_t mii_status;
	uint16_t aggregator, queue_id;
};

struct fake_rule {
	uint32_t priority; /* tells it from the others of its family */
	uint32_t table, target, mark;
	bool is_ipv6, is_l3mdev;
	uint8_t action; /* a lookup, if zero */
	uint32_t flags;
	const char *iif;
	bool suppresses;
	uint32_t suppress_length;
	uint16_t other_attribute; /* is added, with four bytes */
};

struct fake_address {
	const char *prefix; /* the address, with its subnet's length */
	int ifindex;
};

struct fake_neighbor {
	const char *address;
	int ifindex;
	uint8_t mac; /* its last byte, or 0 for one that has failed */
	bool is_stale;
	bool is_own_link; /* its MAC is that of a fake_link */
};

struct fake_object {
	uint32_t id;
	struct fake_nexthop to;
	uint32_t members[2];
	bool is_blackhole;
};

/* An address alone is a host prefix. Unlike a true prefix, the result keeps its host bits. */
struct ip_prefix parse_prefix(const char *text);

/* Each adds a header and attributes to an empty message. `item` is of the type that it names. */
typedef void message_builder(struct nlmsghdr *message, const void *item);
message_builder put_route, put_link, put_address, put_neighbor, put_object, put_rule;
