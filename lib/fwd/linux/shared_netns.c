#include "fwd/linux/shared_netns.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/route.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static bool has_name(const link_name_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->items[i].text, name) == 0)
			return true;
	}
	return false;
}

/*
 * Only /proc shows the flags that mark these routes. By netlink, those that a daemon such as
 * systemd-networkd has added look the same, and one for a prefix that never expires looks static.
 */
int shared_netns_list_autoconfigured(const struct netns *netns, link_name_list *list)
{
	int fd = netns_open_file(netns, "/proc/thread-self/net/ipv6_route", O_RDONLY), result = 0;
	char line[256];
	FILE *routes;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd; /* the kernel has no IPv6 */
	routes = fdopen(fd, "r");
	if (routes == NULL) {
		close(fd);
		return -ENOMEM;
	}
	while (result == 0 && fgets(line, sizeof(line), routes) != NULL) {
		struct link_name name;
		char flags[9];

		if (sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %*s %8s %15s", flags, name.text) ==
		            2 &&
		    strtoul(flags, NULL, 16) & (RTF_DEFAULT | RTF_ADDRCONF) &&
		    !has_name(list, name.text) && !array_push(list, name))
			result = -ENOMEM;
	}
	fclose(routes);
	return result;
}
