#include "fwd/linux/rx_handler.h"

#include <errno.h>
#include <limits.h>
#include <linux/rtnetlink.h>

/*
 * Asks for a macvlan in passthru mode, which wants the link to itself, under a name that is taken.
 * Linux checks the name last, so the way in which it refuses is the answer.
 */
int rx_handler_probe(struct netlink *netlink, const struct link *link)
{
	struct ifinfomsg *header =
		netlink_begin(netlink, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, sizeof(*header));
	struct nlmsghdr *message = netlink_message(netlink);
	struct nlattr *info, *data;
	int result;

	/* Given an index, Linux does not begin by looking the name up. */
	header->ifi_index = INT_MAX;
	mnl_attr_put_strz(message, IFLA_IFNAME, link->name);
	mnl_attr_put_u32(message, IFLA_LINK, link->ifindex);
	/* Should the name have just become free, this fails: nothing can be its own master. */
	mnl_attr_put_u32(message, IFLA_MASTER, INT_MAX);
	info = mnl_attr_nest_start(message, IFLA_LINKINFO);
	mnl_attr_put_strz(message, IFLA_INFO_KIND, "macvlan");
	data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
	mnl_attr_put_u32(message, IFLA_MACVLAN_MODE, MACVLAN_MODE_PASSTHRU);
	mnl_attr_nest_end(message, data);
	mnl_attr_nest_end(message, info);

	switch (result = netlink_call(netlink, NULL, NULL)) {
	case -EEXIST:
	case -ENODEV: /* the link has gone */
		return RX_HANDLER_NONE;
	case -EINVAL:
		return RX_HANDLER_MACVLAN;
	case -EBUSY:
		return RX_HANDLER_OTHER;
	case -EOPNOTSUPP:
		return RX_HANDLER_UNTESTABLE;
	default:
		return result ?: -EPROTO;
	}
}

struct mac_listing {
	mac_reader *reader;
	void *context;
};

static void read_mac(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[NDA_LLADDR + 1];
	const struct mac_listing *listing = context;
	const uint8_t *mac;

	netlink_attributes(message, sizeof(struct ndmsg), attributes, MNL_ARRAY_SIZE(attributes));
	mac = netlink_payload(attributes[NDA_LLADDR], MAC_BYTES);
	if (mac != NULL && (mac[0] & 1) == 0)
		listing->reader(mac, listing->context);
}

int link_list_unicast_macs(struct netlink *netlink, int ifindex, mac_reader *reader, void *context)
{
	struct ndmsg *header = netlink_begin(netlink, RTM_GETNEIGH, NLM_F_DUMP, sizeof(*header));

	header->ndm_family = AF_BRIDGE;
	header->ndm_ifindex = ifindex;
	return netlink_dump_filtered(netlink, read_mac, &(struct mac_listing){reader, context});
}
