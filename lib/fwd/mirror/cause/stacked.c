/*
 * Interfaces such as ipvlan and MACsec take frames from the one below them before IP sees any.
 * Linux shows this only on the upper one, which is often in a container's namespace.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <unistd.h>

#include "fwd/base/array.h"
#include "fwd/mirror/cause/interface.h"

/* A namespace knows others by numbers of its own, which Linux hands out on demand. */
enum {
	NO_NSID = NETNSA_NSID_NOT_ASSIGNED
};

struct search {
	hooks_finder *find;
	void *context;
	int32_t own_nsid;
	int32_t lower_nsid; /* how the links being read name our namespace; NO_NSID if they are in
	                       it */
	ARRAY(int32_t) nsids;
	int result;
};

/* These name a lower interface, but leave it all IP that is sent to its own MAC and passes on. */
static bool is_harmless(const char *kind, const struct nlattr *data)
{
	static const char *const kinds[] = {
		"vlan",           /* takes only its own tag */
		"veth", "netkit", /* name their peer */
		"ipip", "sit",    "ip6tnl", "vti",    "vti6",      "xfrm",
		"amt", /* tunnels end at the router */
		"gre",  "gretap", "erspan", "ip6gre", "ip6gretap", "ip6erspan",
	};
	const struct nlattr *macvlan[IFLA_MACVLAN_MODE + 1];

	for (size_t i = 0; i < MNL_ARRAY_SIZE(kinds); i++) {
		if (strcmp(kind, kinds[i]) == 0)
			return true;
	}
	if (strcmp(kind, "macvlan") != 0 && strcmp(kind, "macvtap") != 0)
		return false;
	/* In these modes it takes only frames for its own MAC, which are punted. */
	netlink_nested(data, macvlan, MNL_ARRAY_SIZE(macvlan));
	return netlink_u32(macvlan[IFLA_MACVLAN_MODE], 0) &
	       (MACVLAN_MODE_PRIVATE | MACVLAN_MODE_VEPA | MACVLAN_MODE_BRIDGE);
}

static void read_upper(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *upper[IFLA_LINK_NETNSID + 1], *info[IFLA_INFO_DATA + 1];
	struct search *search = context;
	struct interface_hooks *hooks;
	const struct link *lower;
	const char *kind;

	netlink_attributes(message, sizeof(struct ifinfomsg), upper, MNL_ARRAY_SIZE(upper));
	if ((int32_t)netlink_u32(upper[IFLA_LINK_NETNSID], NO_NSID) != search->lower_nsid)
		return;
	hooks = search->find(search->context, (int)netlink_u32(upper[IFLA_LINK], 0), &lower);
	netlink_nested(upper[IFLA_LINKINFO], info, MNL_ARRAY_SIZE(info));
	kind = netlink_text(info[IFLA_INFO_KIND]);
	if (hooks != NULL && !is_harmless(kind, info[IFLA_INFO_DATA]))
		cause_set(&hooks->stacked, "the %s interface %s%s takes frames from %s", kind,
		          netlink_text(upper[IFLA_IFNAME]),
		          search->lower_nsid != NO_NSID ? ", in another namespace," : "",
		          lower->name);
}

static int read_links(struct netlink *netlink, struct search *search, int32_t nsid)
{
	netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(netlink_message(netlink), IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	if (nsid != NO_NSID)
		mnl_attr_put_u32(netlink_message(netlink), IFLA_TARGET_NETNSID, nsid);
	search->lower_nsid = nsid != NO_NSID ? search->own_nsid : NO_NSID;
	return netlink_call(netlink, read_upper, search);
}

static int32_t nsid_in(const struct nlmsghdr *message)
{
	const struct nlattr *attributes[NETNSA_NSID + 1];

	netlink_attributes(message, NLMSG_ALIGN(sizeof(struct rtgenmsg)), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	return (int32_t)netlink_u32(attributes[NETNSA_NSID], NO_NSID);
}

static void take_own_nsid(const struct nlmsghdr *message, void *search)
{
	((struct search *)search)->own_nsid = nsid_in(message);
}

static void take_nsid(const struct nlmsghdr *message, void *context)
{
	struct search *search = context;

	if (!array_push(&search->nsids, nsid_in(message)))
		search->result = -ENOMEM;
}

static void begin_about(struct netlink *netlink, uint16_t type, int namespace_fd)
{
	netlink_begin(netlink, type, 0, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(netlink_message(netlink), NETNSA_FD, namespace_fd);
}

/* Has Linux choose a number for the namespace. It refuses if there is one, or the file is none. */
static void assign_nsid(struct netlink *netlink, int namespace_fd)
{
	begin_about(netlink, RTM_NEWNSID, namespace_fd);
	mnl_attr_put_u32(netlink_message(netlink), NETNSA_NSID, NO_NSID);
	netlink_call(netlink, NULL, NULL);
}

/* A namespace that an interface was moved to has a number. One that it was made in may not. */
static void assign_nsids_to_named(struct netlink *netlink)
{
	DIR *names = opendir("/run/netns");
	const struct dirent *name;

	while (names != NULL && (name = readdir(names)) != NULL) {
		int fd = openat(dirfd(names), name->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		if (fd < 0)
			continue;
		assign_nsid(netlink, fd);
		close(fd);
	}
	if (names != NULL)
		closedir(names);
}

static int list_namespaces(struct netlink *netlink, const struct netns *netns,
                           struct search *search)
{
	int own = netns_open_file(netns, "/proc/thread-self/ns/net", O_RDONLY), result;

	if (own < 0)
		return own;
	assign_nsid(netlink, own);
	begin_about(netlink, RTM_GETNSID, own);
	result = netlink_call(netlink, take_own_nsid, search);
	close(own);
	assign_nsids_to_named(netlink);
	netlink_begin(netlink, RTM_GETNSID, NLM_F_DUMP, sizeof(struct rtgenmsg));
	return result ?: netlink_call(netlink, take_nsid, search) ?: search->result;
}

int hooks_find_stacked(struct netlink *netlink, const struct netns *netns, hooks_finder *find,
                       void *context)
{
	struct search search = {.find = find, .context = context};
	int result =
		read_links(netlink, &search, NO_NSID) ?: list_namespaces(netlink, netns, &search);

	for (size_t i = 0; result == 0 && i < search.nsids.count; i++) {
		if (search.nsids.items[i] != search.own_nsid)
			result = read_links(netlink, &search, search.nsids.items[i]);
		/* The namespace has just gone, or belongs to a user whom fwd has no say over. */
		if (result == -EINVAL || result == -EACCES)
			result = 0;
	}
	free(search.nsids.items);
	return result;
}
