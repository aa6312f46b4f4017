#include "fwd/linux/rx_handler.h"

#include <errno.h>
#include <limits.h>
#include <linux/rtnetlink.h>
#include <string.h>

/* Asks for an interface on top of the link, under a name that is taken. Returns Linux's refusal. */
static int ask_for_upper(struct netlink *netlink, const struct link *link, const char *kind)
{
	struct ifinfomsg *header =
		netlink_begin(netlink, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, sizeof(*header));
	struct nlmsghdr *message = netlink_message(netlink);
	const bool is_macvlan = strcmp(kind, "macvlan") == 0;
	struct nlattr *info, *data;

	/* Given an index, Linux does not begin by looking the name up. */
	header->ifi_index = INT_MAX;
	mnl_attr_put_strz(message, IFLA_IFNAME, link->name);
	/* Other kinds are only asked whether they exist. Without this they refuse at once. */
	if (is_macvlan)
		mnl_attr_put_u32(message, IFLA_LINK, link->ifindex);
	/* Should the name have just become free, this fails: nothing can be its own master. */
	mnl_attr_put_u32(message, IFLA_MASTER, INT_MAX);
	info = mnl_attr_nest_start(message, IFLA_LINKINFO);
	mnl_attr_put_strz(message, IFLA_INFO_KIND, kind);
	if (is_macvlan) {
		data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
		mnl_attr_put_u32(message, IFLA_MACVLAN_MODE, MACVLAN_MODE_PASSTHRU);
		mnl_attr_nest_end(message, data);
	}
	mnl_attr_nest_end(message, info);
	return netlink_call(netlink, NULL, NULL);
}

/* Whether the kernel has a kind besides macvlan that takes frames without being a master. */
static bool has_other_kinds(struct netlink *netlink, const struct link *link)
{
	static const char *const kinds[] = {"ipvlan", "macsec", "rmnet", "virt_wifi"};

	for (size_t i = 0; i < MNL_ARRAY_SIZE(kinds); i++) {
		if (ask_for_upper(netlink, link, kinds[i]) != -EOPNOTSUPP)
			return true;
	}
	return false;
}

/*
 * A macvlan in passthru mode wants the link to itself. Linux checks the name last, so the way in
 * which it refuses one is the answer.
 */
int rx_handler_probe(struct netlink *netlink, const struct link *link)
{
	const int result = ask_for_upper(netlink, link, "macvlan");

	switch (result) {
	case -EEXIST:
	case -ENODEV: /* the link has gone */
		return RX_HANDLER_NONE;
	case -EINVAL:
		return RX_HANDLER_MACVLAN;
	case -EBUSY:
		return RX_HANDLER_OTHER;
	case -EOPNOTSUPP:
		return has_other_kinds(netlink, link) ? RX_HANDLER_UNTESTABLE : RX_HANDLER_NONE;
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
