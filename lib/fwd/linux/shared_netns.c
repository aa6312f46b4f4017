#include "fwd/linux/shared_netns.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#include "fwd/linux/link.h"

enum {
	DUMPS_MAX = 8
};

static bool contains(const ifindex_list *list, int ifindex)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i] == ifindex)
			return true;
	}
	return false;
}

static bool is_fallback_device(const char *name, const struct nlattr *kind)
{
	static const struct {
		const char *name, *kind;
	} fallbacks[] = {
		{"sit0", "sit"},    {"tunl0", "ipip"},     {"ip6tnl0", "ip6tnl"},
		{"gre0", "gre"},    {"gretap0", "gretap"}, {"erspan0", "erspan"},
		{"ip_vti0", "vti"}, {"ip6_vti0", "vti6"},  {"ip6gre0", "ip6gre"},
	};

	for (size_t i = 0; i < MNL_ARRAY_SIZE(fallbacks); i++) {
		if (strcmp(name, fallbacks[i].name) == 0 && netlink_says(kind, fallbacks[i].kind))
			return true;
	}
	return false;
}

struct link_search {
	const ifindex_list *own;
	struct link_name *name;
};

static void check_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFLA_LINKINFO + 1], *info[IFLA_INFO_KIND + 1];
	struct link_search *search = context;
	const char *name;

	if (header == NULL || search->name->text[0] != '\0' ||
	    header->ifi_index == LOOPBACK_IFINDEX || contains(search->own, header->ifi_index))
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	netlink_nested(attributes[IFLA_LINKINFO], info, MNL_ARRAY_SIZE(info));
	name = netlink_text(attributes[IFLA_IFNAME]);
	if (!is_fallback_device(name, info[IFLA_INFO_KIND]))
		snprintf(search->name->text, sizeof(search->name->text), "%s", name);
}

int shared_netns_find_other(struct netlink *netlink, const ifindex_list *own,
                            struct link_name *name)
{
	struct link_search search = {own, name};
	int result = -EAGAIN;

	name->text[0] = '\0';
	for (unsigned dump = 0; result == -EAGAIN && dump < DUMPS_MAX; dump++) {
		netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
		result = netlink_dump(netlink, check_link, &search);
		if (name->text[0] != '\0')
			return 0;
	}
	return result;
}

struct route_search {
	ifindex_list *list;
	int result;
};

/* An advertised on-link prefix shows as a route of the kernel's own that expires. */
static void check_route(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[RTA_CACHEINFO + 1];
	struct route_search *search = context;
	const struct rta_cacheinfo *times;
	int ifindex;

	if (header == NULL || header->rtm_family != AF_INET6)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	times = netlink_payload(attributes[RTA_CACHEINFO], sizeof(*times));
	ifindex = netlink_u32(attributes[RTA_OIF], 0);
	if (header->rtm_protocol != RTPROT_RA &&
	    (header->rtm_protocol != RTPROT_KERNEL || times == NULL || times->rta_expires == 0))
		return;
	if (ifindex != 0 && !contains(search->list, ifindex) && !array_push(search->list, ifindex))
		search->result = -ENOMEM;
}

int shared_netns_list_autoconfigured(struct netlink *netlink, ifindex_list *list)
{
	struct rtmsg *request = netlink_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(*request));
	struct route_search search = {list, 0};

	request->rtm_family = AF_INET6;
	return netlink_call(netlink, check_route, &search) ?: search.result;
}
