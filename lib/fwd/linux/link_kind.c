/* Decodes IFLA_LINKINFO: what kind an interface is, and what its master says of it. */
#include <arpa/inet.h>
#include <linux/if_bonding.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/link.h"

enum {
	ARP_VALIDATES_ACTIVE = 1 << BOND_STATE_ACTIVE, /* in IFLA_BOND_ARP_VALIDATE */
};

const char *const link_kind_names[LINK_KINDS] = {
	[LINK_OTHER] = "",          [LINK_BOND] = "bond", [LINK_VLAN] = "vlan",
	[LINK_MACVLAN] = "macvlan", [LINK_VRF] = "vrf",
};

static enum link_kind kind_named(const struct nlattr *name)
{
	for (int kind = LINK_OTHER + 1; kind < LINK_KINDS; kind++) {
		if (netlink_says(name, link_kind_names[kind]))
			return kind;
	}
	return LINK_OTHER;
}

static uint8_t u8_in(const struct nlattr *attribute, uint8_t otherwise)
{
	const uint8_t *value = netlink_payload(attribute, sizeof(*value));

	return value != NULL ? *value : otherwise;
}

static uint16_t u16_in(const struct nlattr *attribute)
{
	const uint16_t *value = netlink_payload(attribute, sizeof(*value));

	return value != NULL ? *value : 0;
}

static void read_vlan(const struct nlattr *nest, int lower, struct link *link)
{
	const struct nlattr *data[IFLA_VLAN_PROTOCOL + 1];
	uint16_t id;

	netlink_nested(nest, data, MNL_ARRAY_SIZE(data));
	id = u16_in(data[IFLA_VLAN_ID]);
	if (lower == 0 || id == 0 || id >= VLAN_IDS ||
	    ntohs(u16_in(data[IFLA_VLAN_PROTOCOL])) != ETH_P_8021Q ||
	    data[IFLA_VLAN_EGRESS_QOS] != NULL)
		return;
	link->parent = lower;
	link->vlan = id;
}

static void read_macvlan(const struct nlattr *nest, int lower, struct link *link)
{
	const struct nlattr *data[IFLA_MACVLAN_MODE + 1];
	uint32_t mode;

	netlink_nested(nest, data, MNL_ARRAY_SIZE(data));
	mode = netlink_u32(data[IFLA_MACVLAN_MODE], 0);
	link->bridges = mode == MACVLAN_MODE_BRIDGE;
	if (link->bridges || mode == MACVLAN_MODE_PRIVATE || mode == MACVLAN_MODE_VEPA)
		link->parent = lower;
}

static void read_vrf(const struct nlattr *nest, struct link *link)
{
	const struct nlattr *data[IFLA_VRF_TABLE + 1];

	netlink_nested(nest, data, MNL_ARRAY_SIZE(data));
	link->vrf_table = netlink_u32(data[IFLA_VRF_TABLE], 0);
}

static struct link_bond read_bond(const struct nlattr *nest)
{
	const struct nlattr *data[IFLA_BOND_AD_INFO + 1], *lacp[IFLA_BOND_AD_INFO_AGGREGATOR + 1];

	netlink_nested(nest, data, MNL_ARRAY_SIZE(data));
	netlink_nested(data[IFLA_BOND_AD_INFO], lacp, MNL_ARRAY_SIZE(lacp));
	return (struct link_bond){
		.active_member = (int)netlink_u32(data[IFLA_BOND_ACTIVE_SLAVE], 0),
		.aggregator = u16_in(lacp[IFLA_BOND_AD_INFO_AGGREGATOR]),
		.mode = u8_in(data[IFLA_BOND_MODE], UINT8_MAX),
		.hash_policy = u8_in(data[IFLA_BOND_XMIT_HASH_POLICY], UINT8_MAX),
		.all_members_receive = u8_in(data[IFLA_BOND_ALL_SLAVES_ACTIVE], 0) != 0,
		.monitors_arp = netlink_u32(data[IFLA_BOND_ARP_INTERVAL], 0) != 0,
		.validates_arp =
			netlink_u32(data[IFLA_BOND_ARP_VALIDATE], 0) & ARP_VALIDATES_ACTIVE,
	};
}

static struct link_member read_member(const struct nlattr *nest)
{
	const struct nlattr *data[IFLA_BOND_SLAVE_AD_AGGREGATOR_ID + 1];

	netlink_nested(nest, data, MNL_ARRAY_SIZE(data));
	return (struct link_member){
		.aggregator = u16_in(data[IFLA_BOND_SLAVE_AD_AGGREGATOR_ID]),
		.queue_id = u16_in(data[IFLA_BOND_SLAVE_QUEUE_ID]),
		.is_active =
			u8_in(data[IFLA_BOND_SLAVE_STATE], BOND_STATE_BACKUP) == BOND_STATE_ACTIVE,
		.is_monitored_up =
			u8_in(data[IFLA_BOND_SLAVE_MII_STATUS], BOND_LINK_DOWN) == BOND_LINK_UP,
	};
}

void link_read_kind(const struct nlattr *link_info, int lower, struct link *link)
{
	const struct nlattr *info[IFLA_INFO_SLAVE_DATA + 1];

	netlink_nested(link_info, info, MNL_ARRAY_SIZE(info));
	link->kind = kind_named(info[IFLA_INFO_KIND]);
	if (link->kind == LINK_VLAN)
		read_vlan(info[IFLA_INFO_DATA], lower, link);
	else if (link->kind == LINK_MACVLAN)
		read_macvlan(info[IFLA_INFO_DATA], lower, link);
	else if (link->kind == LINK_VRF)
		read_vrf(info[IFLA_INFO_DATA], link);
	else if (link->kind == LINK_BOND)
		link->bond = read_bond(info[IFLA_INFO_DATA]);
	if (link->master != 0)
		link->master_kind = kind_named(info[IFLA_INFO_SLAVE_KIND]);
	if (link->master_kind == LINK_BOND)
		link->member = read_member(info[IFLA_INFO_SLAVE_DATA]);
}
