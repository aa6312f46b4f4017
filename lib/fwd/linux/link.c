#include "fwd/linux/link.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
	DEVCONF_FORCED_FORWARDING = 59, /* Linux 6.17's DEVCONF_FORCE_FORWARDING */
};

/* Entry `index` of the array of sysctls in a family's part of IFLA_AF_SPEC, or 0. */
static uint32_t sysctl_in(const struct nlattr *family, unsigned array, unsigned index)
{
	const struct nlattr *attributes[IFLA_INET6_CONF + 1];
	const uint32_t *values;

	netlink_nested(family, attributes, MNL_ARRAY_SIZE(attributes));
	values = netlink_payload(attributes[array], (index + 1) * sizeof(*values));
	return values != NULL ? values[index] : 0;
}

static void read_families(const struct nlattr *spec, struct link *link)
{
	const struct nlattr *parts[AF_INET6 + 1], *ipv4, *ipv6;

	netlink_nested(spec, parts, MNL_ARRAY_SIZE(parts));
	ipv4 = parts[AF_INET];
	ipv6 = parts[AF_INET6];
	/* IPv4 numbers its sysctls from 1. */
	if (ipv4 != NULL)
		link->families[IPV4] = (struct link_family){
			.mtu = link->mtu,
			.forwarding = sysctl_in(ipv4, IFLA_INET_CONF, IPV4_DEVCONF_FORWARDING - 1),
			.rp_filter = sysctl_in(ipv4, IFLA_INET_CONF, IPV4_DEVCONF_RP_FILTER - 1),
			.has_valid_mark =
				sysctl_in(ipv4, IFLA_INET_CONF, IPV4_DEVCONF_SRC_VMARK - 1),
			.ignores_linkdown = sysctl_in(ipv4, IFLA_INET_CONF,
		                                      IPV4_DEVCONF_IGNORE_ROUTES_WITH_LINKDOWN - 1),
		};
	if (ipv6 != NULL)
		link->families[IPV6] = (struct link_family){
			.mtu = MIN(sysctl_in(ipv6, IFLA_INET6_CONF, DEVCONF_MTU6), UINT16_MAX),
			.forwarding = !sysctl_in(ipv6, IFLA_INET6_CONF, DEVCONF_DISABLE_IPV6),
			.forced = sysctl_in(ipv6, IFLA_INET6_CONF, DEVCONF_FORCED_FORWARDING),
			.proxy_ndp = sysctl_in(ipv6, IFLA_INET6_CONF, DEVCONF_PROXY_NDP),
			.ignores_linkdown = sysctl_in(ipv6, IFLA_INET6_CONF,
		                                      DEVCONF_IGNORE_ROUTES_WITH_LINKDOWN),
		};
}

static uint32_t xdp_program_in(const struct nlattr *nest)
{
	const struct nlattr *xdp[IFLA_XDP_PROG_ID + 1];
	const uint8_t *mode;

	netlink_nested(nest, xdp, MNL_ARRAY_SIZE(xdp));
	mode = netlink_payload(xdp[IFLA_XDP_ATTACHED], sizeof(*mode));
	return netlink_u32(xdp[IFLA_XDP_PROG_ID],
	                   mode != NULL && *mode != XDP_ATTACHED_NONE ? UINT32_MAX : 0);
}

void link_read(const struct nlmsghdr *message, struct link *link)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFLA_XDP + 1];
	const uint8_t *mac;

	memset(link, 0, sizeof(*link));
	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	if (attributes[IFLA_IFNAME] != NULL)
		snprintf(link->name, sizeof(link->name), "%.*s",
		         (int)mnl_attr_get_payload_len(attributes[IFLA_IFNAME]),
		         mnl_attr_get_str(attributes[IFLA_IFNAME]));
	link->ifindex = header->ifi_index;
	link->exists = true;
	link->up = header->ifi_flags & IFF_UP;
	link->carrier = header->ifi_flags & (IFF_RUNNING | IFF_LOWER_UP);
	link->promiscuous = netlink_u32(attributes[IFLA_PROMISCUITY], 0) != 0;
	link->master = (int)netlink_u32(attributes[IFLA_MASTER], 0);
	link->mtu = MIN(netlink_u32(attributes[IFLA_MTU], 0), UINT16_MAX);
	link->group = netlink_u32(attributes[IFLA_GROUP], 0);
	link->xdp_program = xdp_program_in(attributes[IFLA_XDP]);
	mac = netlink_payload(attributes[IFLA_ADDRESS], MAC_BYTES);
	if (mac != NULL)
		memcpy(link->mac, mac, MAC_BYTES);
	read_families(attributes[IFLA_AF_SPEC], link);
	/* With a namespace's id, IFLA_LINK is an ifindex there, and may equal one of ours. */
	link_read_kind(attributes[IFLA_LINKINFO],
	               attributes[IFLA_LINK_NETNSID] == NULL
	                       ? (int)netlink_u32(attributes[IFLA_LINK], 0)
	                       : 0,
	               link);
}

static void take_link(const struct nlmsghdr *message, void *link)
{
	link_read(message, link);
}

int link_query(struct netlink *netlink, int ifindex, struct link *link)
{
	struct ifinfomsg *request = netlink_begin(netlink, RTM_GETLINK, 0, sizeof(*request));
	int result;

	*link = (struct link){.ifindex = ifindex};
	request->ifi_index = ifindex;
	mnl_attr_put_u32(netlink_message(netlink), IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	result = netlink_call(netlink, take_link, link);
	return result == -ENODEV ? 0 : result;
}

bool link_equal(const struct link *a, const struct link *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

unsigned link_mtu(const struct link *link, enum ip_family family, unsigned route_mtu)
{
	unsigned mtu = MIN(MIN(link->mtu, link->families[family].mtu), MTU_MAX);

	return route_mtu != 0 ? MIN(mtu, route_mtu) : mtu;
}

int link_change(struct netlink *netlink, int ifindex, struct link_change change)
{
	struct ifinfomsg *request = netlink_begin(netlink, RTM_SETLINK, 0, sizeof(*request));

	request->ifi_index = ifindex;
	request->ifi_flags = change.bring_up ? IFF_UP : 0;
	request->ifi_change = change.bring_up || change.bring_down ? IFF_UP : 0;
	if (change.mac != NULL)
		mnl_attr_put(netlink_message(netlink), IFLA_ADDRESS, MAC_BYTES, change.mac);
	if (change.mtu != 0)
		mnl_attr_put_u32(netlink_message(netlink), IFLA_MTU, change.mtu);
	if (change.is_operational)
		mnl_attr_put_u8(netlink_message(netlink), IFLA_OPERSTATE, IF_OPER_UP);
	return netlink_call(netlink, NULL, NULL);
}

/* Any socket takes these requests, for the namespace that it is in. */
int link_set_speed(struct netlink *netlink, int ifindex, struct link_speed speed)
{
	struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};
	struct ifreq request = {.ifr_ifindex = ifindex};
	int fd = netlink_fd(netlink);

	if (ioctl(fd, SIOCGIFNAME, &request) != 0)
		return -errno;
	request.ifr_data = &settings;
	if (ioctl(fd, SIOCETHTOOL, &request) != 0)
		return -errno;
	settings.cmd = ETHTOOL_SSET;
	ethtool_cmd_speed_set(&settings, speed.megabits);
	settings.duplex = speed.is_full_duplex ? DUPLEX_FULL : DUPLEX_HALF;
	return ioctl(fd, SIOCETHTOOL, &request) == 0 ? 0 : -errno;
}
