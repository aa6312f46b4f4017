#include "fwd/linux/link.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>
#include <string.h>

/* Entry `index` of the array of sysctls in a family's part of IFLA_AF_SPEC, or 0. */
static uint32_t sysctl_in(const struct nlattr *family, unsigned array, unsigned index)
{
	const struct nlattr *attributes[IFLA_INET6_CONF + 1];
	const uint32_t *values;

	netlink_attributes_in(mnl_attr_get_payload(family), mnl_attr_get_payload_len(family),
	                      attributes, MNL_ARRAY_SIZE(attributes));
	values = netlink_payload(attributes[array], (index + 1) * sizeof(*values));
	return values != NULL ? values[index] : 0;
}

static void read_families(const struct nlattr *spec, struct link *link)
{
	const struct nlattr *parts[AF_INET6 + 1], *ipv4, *ipv6;

	netlink_attributes_in(mnl_attr_get_payload(spec), mnl_attr_get_payload_len(spec), parts,
	                      MNL_ARRAY_SIZE(parts));
	ipv4 = parts[AF_INET];
	ipv6 = parts[AF_INET6];
	/* IPv4 numbers its sysctls from 1. */
	if (ipv4 != NULL)
		link->families[IPV4] = (struct link_family){
			.mtu = link->mtu,
			.forwarding = sysctl_in(ipv4, IFLA_INET_CONF, IPV4_DEVCONF_FORWARDING - 1),
			.rp_filter = sysctl_in(ipv4, IFLA_INET_CONF, IPV4_DEVCONF_RP_FILTER - 1),
			.ignores_linkdown = sysctl_in(ipv4, IFLA_INET_CONF,
		                                      IPV4_DEVCONF_IGNORE_ROUTES_WITH_LINKDOWN - 1),
		};
	if (ipv6 != NULL)
		link->families[IPV6] = (struct link_family){
			.mtu = sysctl_in(ipv6, IFLA_INET6_CONF, DEVCONF_MTU6),
			.forwarding = !sysctl_in(ipv6, IFLA_INET6_CONF, DEVCONF_DISABLE_IPV6),
			.proxy_ndp = sysctl_in(ipv6, IFLA_INET6_CONF, DEVCONF_PROXY_NDP),
			.ignores_linkdown = sysctl_in(ipv6, IFLA_INET6_CONF,
		                                      DEVCONF_IGNORE_ROUTES_WITH_LINKDOWN),
		};
}

static void read_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFLA_PROMISCUITY + 1];
	struct link *link = context;
	const uint8_t *mac;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	link->exists = true;
	link->up = header->ifi_flags & IFF_UP;
	link->carrier = header->ifi_flags & (IFF_RUNNING | IFF_LOWER_UP);
	link->promiscuous = netlink_u32(attributes[IFLA_PROMISCUITY], 0) != 0;
	link->enslaved = netlink_u32(attributes[IFLA_MASTER], 0) != 0;
	link->mtu = netlink_u32(attributes[IFLA_MTU], 0);
	mac = netlink_payload(attributes[IFLA_ADDRESS], MAC_BYTES);
	if (mac != NULL)
		memcpy(link->mac, mac, MAC_BYTES);
	if (attributes[IFLA_AF_SPEC] != NULL)
		read_families(attributes[IFLA_AF_SPEC], link);
}

static void read_conf_all(const struct nlmsghdr *message, void *context)
{
	const struct netconfmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *all[NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN + 1];
	struct link_family *family = context;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), all, MNL_ARRAY_SIZE(all));
	if (header->ncm_family == AF_INET) {
		family->rp_filter |= netlink_u32(all[NETCONFA_RP_FILTER], 0) != 0;
		family->ignores_linkdown |=
			netlink_u32(all[NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN], 0) != 0;
	} else {
		family->forwarding &= netlink_u32(all[NETCONFA_FORWARDING], 0) != 0;
		family->proxy_ndp |= netlink_u32(all[NETCONFA_PROXY_NEIGH], 0) != 0;
	}
}

static int query_conf_all(struct netlink *netlink, enum ip_family family, struct link_family *into)
{
	struct netconfmsg *request = netlink_begin(netlink, RTM_GETNETCONF, 0, sizeof(*request));

	request->ncm_family = ip_socket_family(family);
	mnl_attr_put_u32(netlink_message(netlink), NETCONFA_IFINDEX, NETCONFA_IFINDEX_ALL);
	return netlink_call(netlink, read_conf_all, into);
}

int link_query(struct netlink *netlink, int ifindex, struct link *link)
{
	struct ifinfomsg *request = netlink_begin(netlink, RTM_GETLINK, 0, sizeof(*request));
	int result;

	memset(link, 0, sizeof(*link));
	request->ifi_index = ifindex;
	mnl_attr_put_u32(netlink_message(netlink), IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	result = netlink_call(netlink, read_link, link);
	for (int family = 0; result == 0 && family < IP_FAMILIES; family++) {
		if (link->families[family].mtu != 0)
			result = query_conf_all(netlink, family, &link->families[family]);
	}
	return result == -ENODEV ? 0 : result;
}

bool link_equal(const struct link *a, const struct link *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

int link_change(struct netlink *netlink, int ifindex, struct link_change change)
{
	struct ifinfomsg *request = netlink_begin(netlink, RTM_SETLINK, 0, sizeof(*request));

	request->ifi_index = ifindex;
	request->ifi_flags = request->ifi_change = change.bring_up ? IFF_UP : 0;
	if (change.mac != NULL)
		mnl_attr_put(netlink_message(netlink), IFLA_ADDRESS, MAC_BYTES, change.mac);
	if (change.mtu != 0)
		mnl_attr_put_u32(netlink_message(netlink), IFLA_MTU, change.mtu);
	return netlink_call(netlink, NULL, NULL);
}

static void count_one(const struct nlmsghdr *message, void *count)
{
	*(unsigned *)count += message->nlmsg_type == RTM_NEWLINK;
}

unsigned link_count(struct netlink *netlink)
{
	unsigned count = 0;

	netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	netlink_call(netlink, count_one, &count);
	return count;
}
