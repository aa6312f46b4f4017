#include "fwd/linux/link_survey.h"

#include <errno.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>

struct vlan_search {
	struct link_survey *survey;
	size_t parent_count;
	int result;
};

static void take_vlan(const struct nlmsghdr *message, void *context)
{
	struct vlan_search *search = context;
	struct link_survey *survey = search->survey;
	size_t parent = 0;
	struct link link;

	link_read(message, &link);
	while (parent < search->parent_count && survey->links.items[parent].ifindex != link.parent)
		parent++;
	if (parent < search->parent_count && !array_push(&survey->links, link))
		search->result = -ENOMEM;
}

static int add_vlans(struct netlink *netlink, struct link_survey *survey)
{
	struct vlan_search search = {survey, survey->links.count, 0};
	struct nlmsghdr *message = netlink_message(netlink);
	struct nlattr *info;

	netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(message, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	info = mnl_attr_nest_start(message, IFLA_LINKINFO);
	mnl_attr_put_strz(message, IFLA_INFO_KIND, "vlan");
	mnl_attr_nest_end(message, info);
	return netlink_dump(netlink, take_vlan, &search) ?: search.result;
}

static void take_conf_all(const struct nlmsghdr *message, void *context)
{
	const struct netconfmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *all[NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN + 1];
	struct link_survey *survey = context;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), all, MNL_ARRAY_SIZE(all));
	for (size_t i = 0; i < survey->links.count; i++) {
		struct link_family *ipv4 = &survey->links.items[i].families[IPV4],
				   *ipv6 = &survey->links.items[i].families[IPV6];
		uint8_t rp_filter = netlink_u32(all[NETCONFA_RP_FILTER], 0);

		if (header->ncm_family == AF_INET) {
			ipv4->rp_filter = rp_filter > ipv4->rp_filter ? rp_filter : ipv4->rp_filter;
			ipv4->ignores_linkdown |=
				netlink_u32(all[NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN], 0) != 0;
		} else {
			ipv6->forwarding &=
				ipv6->forced || netlink_u32(all[NETCONFA_FORWARDING], 0) != 0;
			ipv6->proxy_ndp |= netlink_u32(all[NETCONFA_PROXY_NEIGH], 0) != 0;
		}
	}
}

static int count_in_conf_all(struct netlink *netlink, enum ip_family family,
                             struct link_survey *survey)
{
	struct netconfmsg *request = netlink_begin(netlink, RTM_GETNETCONF, 0, sizeof(*request));
	int result;

	request->ncm_family = ip_socket_family(family);
	mnl_attr_put_u32(netlink_message(netlink), NETCONFA_IFINDEX, NETCONFA_IFINDEX_ALL);
	result = netlink_call(netlink, take_conf_all, survey);
	/* A kernel without IPv6 refuses the question, which is no failure. */
	return result == -EOPNOTSUPP ? 0 : result;
}

int link_survey(struct netlink *netlink, const int *ifindexes, unsigned count, bool with_vlans,
                struct link_survey *survey)
{
	int result = 0;

	*survey = (struct link_survey){0};
	for (unsigned i = 0; result == 0 && i < count; i++) {
		struct link link;

		result = link_query(netlink, ifindexes[i], &link);
		if (result == 0 && !array_push(&survey->links, link))
			result = -ENOMEM;
	}
	if (result == 0 && with_vlans)
		result = add_vlans(netlink, survey);
	for (int family = 0; result == 0 && family < IP_FAMILIES; family++)
		result = count_in_conf_all(netlink, family, survey);
	if (result != 0)
		free(survey->links.items);
	return result;
}

static void note_address(const struct nlmsghdr *message, void *found)
{
	*(bool *)found |= message->nlmsg_type == RTM_NEWADDR;
}

int link_read_numbered(struct netlink *netlink, struct link *link)
{
	struct ifaddrmsg *request =
		netlink_begin(netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(*request));
	bool found = false;
	int result;

	request->ifa_family = AF_INET;
	request->ifa_index = link->ifindex;
	result = netlink_dump_filtered(netlink, note_address, &found);
	if (result != 0 && result != -ENODEV && !found)
		return result;
	link->numbered = found;
	return 0;
}
