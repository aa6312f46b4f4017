#include "fwd/linux/link_survey.h"

#include <errno.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/sysctl.h"

/* Linux may ignore a dump's filter, so it is applied again. */
struct link_search {
	struct link_survey *survey;
	enum link_kind kind;
	int master; /* in place of the kind, unless 0 */
	int result;
};

int link_survey_add(struct link_survey *survey, struct netlink *netlink, int ifindex)
{
	struct link link;

	return link_query(netlink, ifindex, &link)
	               ?: array_push(&survey->links, link) ? 0
	                                                   : -ENOMEM;
}

static void take_match(const struct nlmsghdr *message, void *context)
{
	struct link_search *search = context;
	struct link link;

	link_read(message, &link);
	if ((search->master != 0 ? link.master == search->master : link.kind == search->kind) &&
	    !array_push(&search->survey->links, link))
		search->result = -ENOMEM;
}

static struct nlmsghdr *begin_dump(struct netlink *netlink)
{
	netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(netlink_message(netlink), IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	return netlink_message(netlink);
}

int link_survey_add_kind(struct link_survey *survey, struct netlink *netlink, enum link_kind kind)
{
	struct link_search search = {.survey = survey, .kind = kind};
	struct nlmsghdr *message = begin_dump(netlink);
	struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);

	mnl_attr_put_strz(message, IFLA_INFO_KIND, link_kind_names[kind]);
	mnl_attr_nest_end(message, info);
	return netlink_dump(netlink, take_match, &search) ?: search.result;
}

int link_survey_add_members(struct link_survey *survey, struct netlink *netlink, int master)
{
	struct link_search search = {.survey = survey, .master = master};

	mnl_attr_put_u32(begin_dump(netlink), IFLA_MASTER, master);
	return netlink_dump(netlink, take_match, &search) ?: search.result;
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

int link_survey_finish(struct link_survey *survey, struct netlink *netlink,
                       const struct netns *netns)
{
	/* Netlink does not show this one. */
	bool has_valid_mark = sysctl_read(netns, "ipv4/conf/all/src_valid_mark", 0) != 0;

	for (size_t i = 0; i < survey->links.count; i++)
		survey->links.items[i].families[IPV4].has_valid_mark |= has_valid_mark;
	return count_in_conf_all(netlink, IPV4, survey) ?: count_in_conf_all(netlink, IPV6, survey);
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
