#include "fwd/linux/nsid.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <unistd.h>

/* `by` is NETNSA_FD or NETNSA_PID. */
static void begin_about(struct netlink *netlink, uint16_t type, uint16_t by, uint32_t number)
{
	netlink_begin(netlink, type, 0, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(netlink_message(netlink), by, number);
}

/* Linux refuses if the namespace has a number, or if there is no such namespace. */
static void assign(struct netlink *netlink, uint16_t by, uint32_t number)
{
	begin_about(netlink, RTM_NEWNSID, by, number);
	mnl_attr_put_u32(netlink_message(netlink), NETNSA_NSID, NO_NSID);
	netlink_call(netlink, NULL, NULL);
}

void nsid_assign_to_named(struct netlink *netlink)
{
	DIR *names = opendir("/run/netns");
	const struct dirent *name;

	while (names != NULL && (name = readdir(names)) != NULL) {
		int fd = openat(dirfd(names), name->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		if (fd < 0)
			continue;
		assign(netlink, NETNSA_FD, fd);
		close(fd);
	}
	if (names != NULL)
		closedir(names);
}

/* Opening /proc/PID/ns/net would take CAP_SYS_PTRACE. Naming the process does not. */
void nsid_assign_to_inhabited(struct netlink *netlink)
{
	DIR *processes = opendir("/proc");
	const struct dirent *process;

	while (processes != NULL && (process = readdir(processes)) != NULL) {
		uint32_t pid = strtoul(process->d_name, NULL, 10);

		if (pid != 0)
			assign(netlink, NETNSA_PID, pid);
	}
	if (processes != NULL)
		closedir(processes);
}

static int32_t nsid_in(const struct nlmsghdr *message)
{
	const struct nlattr *attributes[NETNSA_NSID + 1];

	netlink_attributes(message, NLMSG_ALIGN(sizeof(struct rtgenmsg)), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	return (int32_t)netlink_u32(attributes[NETNSA_NSID], NO_NSID);
}

struct nsid_listing {
	struct nsid_list *list;
	int result;
};

static void take_own(const struct nlmsghdr *message, void *list)
{
	((struct nsid_list *)list)->own = nsid_in(message);
}

static void take_other(const struct nlmsghdr *message, void *context)
{
	struct nsid_listing *listing = context;
	int32_t nsid = nsid_in(message);

	if (nsid != listing->list->own && !array_push(&listing->list->others, nsid))
		listing->result = -ENOMEM;
}

int nsid_list(struct netlink *netlink, const struct netns *netns, struct nsid_list *list)
{
	int own = netns_open_file(netns, "/proc/thread-self/ns/net", O_RDONLY), result;
	struct nsid_listing listing = {list, 0};

	if (own < 0)
		return own;
	assign(netlink, NETNSA_FD, own);
	begin_about(netlink, RTM_GETNSID, NETNSA_FD, own);
	result = netlink_call(netlink, take_own, list);
	close(own);
	list->others.count = 0;
	netlink_begin(netlink, RTM_GETNSID, NLM_F_DUMP, sizeof(struct rtgenmsg));
	return result ?: netlink_call(netlink, take_other, &listing) ?: listing.result;
}
