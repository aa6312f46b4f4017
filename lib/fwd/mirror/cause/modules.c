/*
 * Netfilter hooks of modules from outside the kernel's tree, which may do anything to a packet.
 * Only a kernel with nfnetlink_hook lists them. On any other, module_files.h rules them out.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_hook.h>

#include "fwd/mirror/cause/checks.h"

#define TAINTED_BY_OUT_OF_TREE_MODULE (1ul << 12)

struct hook_search {
	struct namespace_causes *causes;
	struct finding *finding;
	uint8_t protocol; /* NFPROTO_IPV4, NFPROTO_IPV6 or NFPROTO_NETDEV */
	uint32_t hook;
	int result;
};

/* It may err towards true. */
static bool is_kernel_tainted(const struct netns *netns)
{
	int fd = netns_open_file(netns, "/proc/sys/kernel/tainted", O_RDONLY);
	char taints[32] = "";
	bool is_read;

	if (fd < 0)
		return true;
	is_read = read(fd, taints, sizeof(taints) - 1) > 0;
	close(fd);
	return !is_read || (strtoul(taints, NULL, 10) & TAINTED_BY_OUT_OF_TREE_MODULE) != 0;
}

static void report(const struct hook_search *search, const char *module)
{
	bool is_netdev = search->protocol == NFPROTO_NETDEV;
	bool is_input_only = !is_netdev && search->hook == NF_INET_LOCAL_IN;
	bool sees_input = is_input_only ||
	                  search->hook == (is_netdev ? NF_NETDEV_INGRESS : NF_INET_PRE_ROUTING);

	for (int family = 0; family < IP_FAMILIES; family++) {
		if (search->protocol == (family == IPV4 ? NFPROTO_IPV6 : NFPROTO_IPV4))
			continue;
		if (!is_input_only)
			cause_set(
				&search->finding->causes[family],
				"the out-of-tree module %s has a netfilter hook on transit traffic",
				module);
		if (sees_input)
			cause_set(&search->finding->input[family],
			          "the out-of-tree module %s has a netfilter hook on input",
			          module);
	}
}

static void read_hook(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[NFNLA_HOOK_MODULE_NAME + 1];
	struct hook_search *search = context;
	char taints[32];
	const char *module;
	int result;

	netlink_attributes(message, sizeof(struct nfgenmsg), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	module = netlink_text(attributes[NFNLA_HOOK_MODULE_NAME]);
	if (*module == '\0')
		return;
	result = module_attribute(search->causes->netns, module, "taint", taints, sizeof(taints));
	search->result = search->result ?: result;
	if (strchr(taints, 'O') != NULL)
		report(search, module);
}

/* `interface` is for NFPROTO_NETDEV, and otherwise NULL. */
static void search_hook(struct hook_search *search, uint32_t hook, const char *interface)
{
	struct netlink *netlink = search->causes->netfilter;
	struct nfgenmsg *header = netlink_begin(netlink, NFNL_SUBSYS_HOOK << 8 | NFNL_MSG_HOOK_GET,
	                                        NLM_F_DUMP, sizeof(*header));
	int result;

	search->hook = hook;
	header->nfgen_family = search->protocol;
	mnl_attr_put_u32(netlink_message(netlink), NFNLA_HOOK_HOOKNUM, htonl(hook));
	if (interface != NULL)
		mnl_attr_put_strz(netlink_message(netlink), NFNLA_HOOK_DEV, interface);
	result = netlink_dump(netlink, read_hook, search);
	/* The interface may have just gone, and a kernel may lack the hook. */
	if (result != -ENODEV && result != -EOPNOTSUPP && result != -EPROTONOSUPPORT)
		search->result = search->result ?: result;
}

static void search_interfaces(struct hook_search *search)
{
	const struct iface_table *ifaces = &search->causes->fib->ifaces;

	search->protocol = NFPROTO_NETDEV;
	for (uint32_t id = 0; id < VRF_IDS_START && search->result == 0; id++) {
		const struct iface *iface = iface_at(ifaces, id);

		if (iface != NULL) {
			search_hook(search, NF_NETDEV_INGRESS, iface->name);
			search_hook(search, NF_NETDEV_EGRESS, iface->name);
		} else if (id < MACVLAN_IDS_START && id % VLAN_IDS == 0) {
			id += VLAN_IDS - 1; /* no port, so none of its VLANs */
		}
	}
}

/* A module's file does not tell on which hook it is, so it counts for all. */
static int check_files(struct namespace_causes *causes, struct finding *finding)
{
	struct cause cause = {0};
	int result = module_files_judge(&causes->modules, causes->netns, &cause);

	for (int family = 0; family < IP_FAMILIES; family++)
		finding->causes[family] = finding->input[family] = cause;
	return result;
}

int check_modules(struct namespace_causes *causes, struct finding *finding)
{
	static const uint32_t hooks[] = {NF_INET_PRE_ROUTING, NF_INET_LOCAL_IN, NF_INET_FORWARD,
	                                 NF_INET_POST_ROUTING};
	struct hook_search search = {.causes = causes, .finding = finding};

	if (!is_kernel_tainted(causes->netns))
		return 0;
	if (causes->netfilter->socket == NULL || causes->cannot_list_hooks)
		return check_files(causes, finding);
	for (size_t i = 0; i < 2 * MNL_ARRAY_SIZE(hooks) && search.result == 0; i++) {
		search.protocol = i % 2 == 0 ? NFPROTO_IPV4 : NFPROTO_IPV6;
		search_hook(&search, hooks[i / 2], NULL);
	}
	/* Each request for a subsystem that is missing has Linux run modprobe, so ask no more. */
	if (search.result == -EINVAL) {
		causes->cannot_list_hooks = true;
		return check_files(causes, finding);
	}
	search_interfaces(&search);
	return search.result;
}
