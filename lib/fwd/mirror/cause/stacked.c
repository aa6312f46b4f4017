#include "fwd/mirror/cause/stacked.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <unistd.h>

/* A namespace knows others by numbers of its own, which Linux hands out on demand. */
enum {
	NO_NSID = NETNSA_NSID_NOT_ASSIGNED
};

enum {
	DUMP_PARTS_PER_STEP = 32, /* about 700 links, or 16 small namespaces */
};

struct stacked_search {
	struct stacked_scan *scan;
	hooks_finder *find;
	void *context;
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
	const struct stacked_search *search = context;
	bool is_own = search->scan->is_in_own_namespace;
	struct interface_hooks *hooks;
	const struct link *lower;
	const char *kind;

	netlink_attributes(message, sizeof(struct ifinfomsg), upper, MNL_ARRAY_SIZE(upper));
	/* Goes on only if the link below it is in our namespace. */
	if ((int32_t)netlink_u32(upper[IFLA_LINK_NETNSID], NO_NSID) !=
	    (is_own ? NO_NSID : search->scan->own_nsid))
		return;
	hooks = search->find(search->context, (int)netlink_u32(upper[IFLA_LINK], 0), &lower);
	netlink_nested(upper[IFLA_LINKINFO], info, MNL_ARRAY_SIZE(info));
	kind = netlink_text(info[IFLA_INFO_KIND]);
	if (hooks != NULL && !is_harmless(kind, info[IFLA_INFO_DATA]))
		cause_set(&hooks->stacked_so_far, "the %s interface %s%s takes frames from %s",
		          kind, netlink_text(upper[IFLA_IFNAME]),
		          is_own ? "" : ", in another namespace,", lower->name);
}

/* Returns 1, as a dump that goes on, or -errno. */
static int request_links(struct stacked_scan *scan, int32_t nsid)
{
	struct netlink *netlink = &scan->netlink;

	netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(netlink_message(netlink), IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	if (nsid != NO_NSID)
		mnl_attr_put_u32(netlink_message(netlink), IFLA_TARGET_NETNSID, nsid);
	scan->is_in_own_namespace = nsid == NO_NSID;
	return netlink_send(netlink) ?: 1;
}

static int32_t nsid_in(const struct nlmsghdr *message)
{
	const struct nlattr *attributes[NETNSA_NSID + 1];

	netlink_attributes(message, NLMSG_ALIGN(sizeof(struct rtgenmsg)), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	return (int32_t)netlink_u32(attributes[NETNSA_NSID], NO_NSID);
}

static void take_own_nsid(const struct nlmsghdr *message, void *scan)
{
	((struct stacked_scan *)scan)->own_nsid = nsid_in(message);
}

static void take_nsid(const struct nlmsghdr *message, void *context)
{
	struct stacked_search *search = context;
	int32_t nsid = nsid_in(message);

	if (nsid != search->scan->own_nsid && !array_push(&search->scan->nsids, nsid))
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

/*
 * Gives a number to each namespace that `ip netns` names. Linux gives one only to a namespace that
 * an interface was moved to, and not to one that it was made in.
 */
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

static int list_namespaces(struct stacked_search *search)
{
	struct stacked_scan *scan = search->scan;
	struct netlink *netlink = &scan->netlink;
	int own = netns_open_file(scan->netns, "/proc/thread-self/ns/net", O_RDONLY), result;

	if (own < 0)
		return own;
	assign_nsid(netlink, own);
	begin_about(netlink, RTM_GETNSID, own);
	result = netlink_call(netlink, take_own_nsid, scan);
	close(own);
	assign_nsids_to_named(netlink);
	scan->nsids.count = 0;
	netlink_begin(netlink, RTM_GETNSID, NLM_F_DUMP, sizeof(struct rtgenmsg));
	return result ?: netlink_call(netlink, take_nsid, search) ?: search->result;
}

int stacked_scan_open(struct stacked_scan *scan, const struct netns *netns)
{
	scan->netns = netns;
	return netlink_open(&scan->netlink, netns, NETLINK_ROUTE);
}

void stacked_scan_close(struct stacked_scan *scan)
{
	netlink_close(&scan->netlink);
	free(scan->nsids.items);
}

/* Reads one part of a namespace's links, and asks for the next namespace at their end. */
static int read_part(struct stacked_search *search)
{
	struct stacked_scan *scan = search->scan;
	int result = netlink_read(&scan->netlink, read_upper, search);

	/* Passes over a namespace that has just gone, or that belongs to another user. */
	if (!scan->is_in_own_namespace && (result == -EINVAL || result == -EACCES))
		result = 0;
	if (result != 0 || scan->nsids.count == 0)
		return result;
	return request_links(scan, scan->nsids.items[--scan->nsids.count]);
}

int stacked_scan_step(struct stacked_scan *scan, hooks_finder *find, void *context)
{
	struct stacked_search search = {scan, find, context, 0};
	int result = scan->is_running ? 1 : list_namespaces(&search) ?: request_links(scan, NO_NSID);

	for (unsigned count = 0; result > 0 && count < DUMP_PARTS_PER_STEP; count++)
		result = read_part(&search);
	scan->is_running = result > 0;
	return result;
}
