#include "messages.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/nexthop.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ip_prefix parse_prefix(const char *text)
{
	struct ip_prefix prefix = {.address.family = strchr(text, ':') != NULL ? IPV6 : IPV4};
	const char *slash = strchr(text, '/');
	char address[INET6_ADDRSTRLEN];

	snprintf(address, sizeof(address), "%.*s", (int)strcspn(text, "/"), text);
	if (inet_pton(ip_socket_family(prefix.address.family), address, prefix.address.bytes) != 1)
		abort();
	prefix.length =
		slash != NULL ? strtoul(slash + 1, NULL, 10) : ip_bits(prefix.address.family);
	return prefix;
}

static uint8_t family_of(const char *address)
{
	return ip_socket_family(parse_prefix(address).address.family);
}

static void put_ip(struct nlmsghdr *message, uint16_t type, const char *text)
{
	struct ip_address address;

	if (text == NULL)
		return;
	address = parse_prefix(text).address;
	mnl_attr_put(message, type, ip_bits(address.family) / 8, address.bytes);
}

static void put_number(struct nlmsghdr *message, uint16_t type, uint32_t number)
{
	if (number != 0)
		mnl_attr_put_u32(message, type, number);
}

static void put_one_of_several(struct nlmsghdr *message, const struct fake_nexthop *nexthop)
{
	struct rtnexthop *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	header->rtnh_ifindex = nexthop->ifindex;
	header->rtnh_hops = nexthop->extra_weight;
	put_ip(message, RTA_GATEWAY, nexthop->via);
	header->rtnh_len = (char *)mnl_nlmsg_get_payload_tail(message) - (char *)header;
}

void put_route(struct nlmsghdr *message, const void *item)
{
	struct rtmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	const struct fake_route *route = item;
	struct nlattr *nest;

	*header = (struct rtmsg){.rtm_family = family_of(route->prefix),
	                         .rtm_dst_len = parse_prefix(route->prefix).length,
	                         .rtm_tos = route->tos,
	                         .rtm_table = RT_TABLE_COMPAT,
	                         .rtm_scope = route->scope,
	                         .rtm_type = route->type ?: RTN_UNICAST};
	put_number(message, RTA_TABLE, route->table ?: RT_TABLE_MAIN);
	put_ip(message, RTA_DST, route->prefix);
	put_ip(message, RTA_PREFSRC, route->source);
	put_number(message, RTA_PRIORITY, route->metric);
	put_number(message, RTA_NH_ID, route->nexthop_id);
	if (route->mtu != 0 || route->advmss != 0) {
		nest = mnl_attr_nest_start(message, RTA_METRICS);
		put_number(message, RTAX_MTU, route->mtu);
		put_number(message, RTAX_ADVMSS, route->advmss);
		mnl_attr_nest_end(message, nest);
	}
	if (route->also.ifindex == 0) {
		put_ip(message, RTA_GATEWAY, route->to.via);
		put_number(message, RTA_OIF, route->to.ifindex);
		return;
	}
	nest = mnl_attr_nest_start(message, RTA_MULTIPATH);
	put_one_of_several(message, &route->to);
	put_one_of_several(message, &route->also);
	mnl_attr_nest_end(message, nest);
}

static void put_bond(struct nlmsghdr *message, const struct fake_bond *bond)
{
	mnl_attr_put_u8(message, IFLA_BOND_MODE, bond->mode);
	mnl_attr_put_u8(message, IFLA_BOND_XMIT_HASH_POLICY, bond->hash_policy);
	mnl_attr_put_u8(message, IFLA_BOND_ALL_SLAVES_ACTIVE, bond->all_slaves_active);
	put_number(message, IFLA_BOND_ACTIVE_SLAVE, bond->active_member);
	put_number(message, IFLA_BOND_ARP_INTERVAL, bond->arp_interval);
	put_number(message, IFLA_BOND_ARP_VALIDATE, bond->arp_validate);
	if (bond->aggregator != 0) {
		struct nlattr *lacp = mnl_attr_nest_start(message, IFLA_BOND_AD_INFO);

		mnl_attr_put_u16(message, IFLA_BOND_AD_INFO_AGGREGATOR, bond->aggregator);
		mnl_attr_nest_end(message, lacp);
	}
}

static void put_membership(struct nlmsghdr *message, const struct fake_link *link)
{
	struct nlattr *data;

	if (link->is_in_vrf || link->is_in_bond)
		mnl_attr_put_strz(message, IFLA_INFO_SLAVE_KIND, link->is_in_vrf ? "vrf" : "bond");
	if (!link->is_in_bond)
		return;
	data = mnl_attr_nest_start(message, IFLA_INFO_SLAVE_DATA);
	mnl_attr_put_u8(message, IFLA_BOND_SLAVE_STATE, link->is_backup);
	mnl_attr_put_u8(message, IFLA_BOND_SLAVE_MII_STATUS, link->mii_status);
	mnl_attr_put_u16(message, IFLA_BOND_SLAVE_QUEUE_ID, link->queue_id);
	mnl_attr_put_u16(message, IFLA_BOND_SLAVE_AD_AGGREGATOR_ID, link->aggregator);
	mnl_attr_nest_end(message, data);
}

static const char *kind_of(const struct fake_link *link)
{
	if (link->vlan != 0)
		return "vlan";
	if (link->macvlan_mode != 0)
		return "macvlan";
	return link->vrf_table != 0 ? "vrf" : link->kind ?: "tun";
}

static void put_kind(struct nlmsghdr *message, const struct fake_link *link)
{
	struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO), *data;

	mnl_attr_put_strz(message, IFLA_INFO_KIND, kind_of(link));
	data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
	if (link->vlan != 0) {
		mnl_attr_put_u16(message, IFLA_VLAN_ID, link->vlan);
		mnl_attr_put_u16(message, IFLA_VLAN_PROTOCOL, htons(ETH_P_8021Q));
	}
	put_number(message, IFLA_MACVLAN_MODE, link->macvlan_mode);
	put_number(message, IFLA_VRF_TABLE, link->vrf_table);
	if (strcmp(kind_of(link), "bond") == 0)
		put_bond(message, &link->bond);
	mnl_attr_nest_end(message, data);
	put_membership(message, link);
	mnl_attr_nest_end(message, info);
}

static void put_sysctls(struct nlmsghdr *message, const struct fake_link *link)
{
	const uint32_t ipv4[IPV4_DEVCONF_MAX] = {
		[IPV4_DEVCONF_FORWARDING - 1] = !link->lacks_forwarding,
		[IPV4_DEVCONF_IGNORE_ROUTES_WITH_LINKDOWN - 1] = 1};
	const uint32_t ipv6[DEVCONF_MAX] = {[DEVCONF_MTU6] = link->mtu ?: ETH_DATA_LEN,
	                                    [DEVCONF_IGNORE_ROUTES_WITH_LINKDOWN] = 1};
	struct nlattr *spec = mnl_attr_nest_start(message, IFLA_AF_SPEC), *family;

	family = mnl_attr_nest_start(message, AF_INET);
	mnl_attr_put(message, IFLA_INET_CONF, sizeof(ipv4), ipv4);
	mnl_attr_nest_end(message, family);
	family = mnl_attr_nest_start(message, AF_INET6);
	mnl_attr_put(message, IFLA_INET6_CONF, sizeof(ipv6), ipv6);
	mnl_attr_nest_end(message, family);
	mnl_attr_nest_end(message, spec);
}

void put_link(struct nlmsghdr *message, const void *item)
{
	struct ifinfomsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	const struct fake_link *link = item;
	const uint8_t mac[ETH_ALEN] = {2, 0, 0, 0, 1, link->mac ?: link->ifindex};
	char name[IFNAMSIZ];

	header->ifi_index = link->ifindex;
	if (!link->is_down)
		header->ifi_flags = IFF_UP | (link->lacks_carrier ? 0 : IFF_RUNNING | IFF_LOWER_UP);
	snprintf(name, sizeof(name), "if%d", link->ifindex);
	mnl_attr_put_strz(message, IFLA_IFNAME, name);
	mnl_attr_put(message, IFLA_ADDRESS, sizeof(mac), mac);
	put_number(message, IFLA_MTU, link->mtu ?: ETH_DATA_LEN);
	put_number(message, IFLA_LINK, link->lower);
	put_number(message, IFLA_LINK_NETNSID, link->is_lower_elsewhere);
	put_number(message, IFLA_MASTER, link->master);
	put_number(message, IFLA_GROUP, link->group);
	if (link->has_xdp_program) {
		struct nlattr *xdp = mnl_attr_nest_start(message, IFLA_XDP);

		put_number(message, IFLA_XDP_PROG_ID, 1);
		mnl_attr_nest_end(message, xdp);
	}
	put_kind(message, link);
	put_sysctls(message, link);
}

void put_address(struct nlmsghdr *message, const void *item)
{
	struct ifaddrmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	const struct fake_address *address = item;

	*header = (struct ifaddrmsg){.ifa_family = family_of(address->prefix),
	                             .ifa_prefixlen = parse_prefix(address->prefix).length,
	                             .ifa_index = address->ifindex};
	put_ip(message, IFA_ADDRESS, address->prefix);
}

void put_neighbor(struct nlmsghdr *message, const void *item)
{
	struct ndmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	const struct fake_neighbor *neighbor = item;
	const uint8_t mac[ETH_ALEN] = {2, 0, 0, 0, neighbor->is_own_link, neighbor->mac};

	*header = (struct ndmsg){.ndm_family = family_of(neighbor->address),
	                         .ndm_ifindex = neighbor->ifindex,
	                         .ndm_state = NUD_FAILED};
	put_ip(message, NDA_DST, neighbor->address);
	if (neighbor->mac == 0)
		return;
	header->ndm_state = neighbor->is_stale ? NUD_STALE : NUD_REACHABLE;
	mnl_attr_put(message, NDA_LLADDR, sizeof(mac), mac);
}

void put_object(struct nlmsghdr *message, const void *item)
{
	struct nhmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	const struct fake_object *object = item;
	const struct nexthop_grp members[] = {{.id = object->members[0]},
	                                      {.id = object->members[1]}};

	header->nh_family = object->to.via != NULL ? family_of(object->to.via) : AF_INET;
	put_number(message, NHA_ID, object->id);
	put_number(message, NHA_OIF, object->to.ifindex);
	put_ip(message, NHA_GATEWAY, object->to.via);
	if (object->is_blackhole)
		mnl_attr_put(message, NHA_BLACKHOLE, 0, "");
	if (members[0].id != 0)
		mnl_attr_put(message, NHA_GROUP, (1 + (members[1].id != 0)) * sizeof(*members),
		             members);
}

void put_rule(struct nlmsghdr *message, const void *item)
{
	struct fib_rule_hdr *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	const struct fake_rule *rule = item;

	*header = (struct fib_rule_hdr){.family = rule->is_ipv6 ? AF_INET6 : AF_INET,
	                                .action = rule->action ?: FR_ACT_TO_TBL,
	                                .flags = rule->flags};
	put_number(message, FRA_TABLE, rule->table);
	put_number(message, FRA_PRIORITY, rule->priority);
	put_number(message, FRA_GOTO, rule->target);
	put_number(message, FRA_FWMARK, rule->mark);
	put_number(message, FRA_FWMASK, rule->mark != 0 ? UINT32_MAX : 0);
	mnl_attr_put_u32(message, FRA_SUPPRESS_PREFIXLEN,
	                 rule->suppresses ? rule->suppress_length : UINT32_MAX);
	if (rule->is_l3mdev)
		mnl_attr_put_u8(message, FRA_L3MDEV, 1);
	if (rule->iif != NULL)
		mnl_attr_put_strz(message, FRA_IIFNAME, rule->iif);
	if (rule->other_attribute != 0)
		mnl_attr_put_u32(message, rule->other_attribute, 1);
}
