#include "fwd/port/xdp/nic.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fwd/port/xdp/dispatcher.h"
#include "fwd/port/xdp/maps.h"

static int ethtool(const struct netns *netns, const char *name, void *command)
{
	struct ifreq request = {.ifr_data = command};
	int fd = netns_socket(netns, AF_INET, SOCK_DGRAM, 0), result;

	if (fd < 0)
		return fd;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	result = ioctl(fd, SIOCETHTOOL, &request) == 0 ? 0 : -errno;
	close(fd);
	return result;
}

static void take_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));
	struct nic *nic = context;

	link_read(message, &nic->link);
	nic->is_ethernet = header != NULL && header->ifi_type == ARPHRD_ETHER;
}

/* A driver that does not answer has one queue, and leaves tags alone. */
static void ask_driver(const struct netns *netns, const char *name, struct nic *nic)
{
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
	struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
	struct ethtool_ringparam rings = {.cmd = ETHTOOL_GRINGPARAM};
	struct ethtool_value flags = {.cmd = ETHTOOL_GFLAGS};

	ethtool(netns, name, &channels);
	ethtool(netns, name, &rings);
	ethtool(netns, name, &driver);
	ethtool(netns, name, &flags);
	nic->queues = channels.combined_count + channels.rx_count ?: 1;
	nic->rx_ring = rings.rx_pending;
	nic->strips_tags = flags.data & ETH_FLAG_RXVLAN;
	snprintf(nic->driver, sizeof(nic->driver), "%s", driver.driver);
}

static int look_at_program(struct nic *nic)
{
	int result = dispatcher_find(&nic->link);

	nic->has_dispatcher = result == 0;
	return result == -ENOENT ? 0 : result;
}

int nic_describe(const struct netns *netns, const char *name, struct nic *nic)
{
	struct netlink netlink = {0};
	int result = netlink_open(&netlink, netns, NETLINK_ROUTE);

	*nic = (struct nic){0};
	if (result != 0)
		return result;
	netlink_begin(&netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(netlink_message(&netlink), IFLA_IFNAME, name);
	result = netlink_call(&netlink, take_link, nic);
	netlink_close(&netlink);
	snprintf(nic->link.name, sizeof(nic->link.name), "%s", name);
	ask_driver(netns, name, nic);
	return result == -ENODEV ? 0 : result ?: look_at_program(nic);
}

int nic_check(const struct nic *nic, unsigned mtu, struct error *error)
{
	const char *name = nic->link.name;

	if (!nic->link.exists)
		return error_set(error, ENODEV,
		                 "the namespace has no interface named %s\n"
		                 "  correct the name, or set netns to the namespace that has it",
		                 name);
	if (!nic->is_ethernet)
		return error_set(
			error, ENOTSUP,
			"%s is not Ethernet\n  leave it out, and Linux will forward for it", name);
	if (nic->link.xdp_program != 0 && !nic->has_dispatcher)
		return error_set(
			error, EBUSY,
			"another XDP program, with id %u, is attached to %s\n"
			"  stop what put it there, or remove it with: ip link set %s xdp off",
			nic->link.xdp_program, name, name);
	if (mtu > XDP_MTU_MAX)
		return error_set(error, ERANGE,
		                 "an XDP port cannot carry an MTU of %u\n"
		                 "  set mtu to %d or less, or bind the NIC to DPDK",
		                 mtu, XDP_MTU_MAX);
	if (nic->queues > STEER_QUEUES_MAX)
		return error_set(error, E2BIG,
		                 "%s has %u receive queues, and an XDP port takes up to %d\n"
		                 "  give it one for each worker with: ethtool -L %s combined N",
		                 name, nic->queues, STEER_QUEUES_MAX, name);
	return 0;
}

int nic_set_tag_stripping(const struct netns *netns, const char *name, bool on)
{
	struct ethtool_value flags = {.cmd = ETHTOOL_GFLAGS};
	int result = ethtool(netns, name, &flags);

	flags.cmd = ETHTOOL_SFLAGS;
	flags.data = on ? flags.data | ETH_FLAG_RXVLAN : flags.data & ~ETH_FLAG_RXVLAN;
	return result ?: ethtool(netns, name, &flags);
}
