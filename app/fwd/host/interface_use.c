#include "host/interface_use.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/base/array.h"
#include "fwd/linux/addresses.h"
#include "host/sysfs.h"

/* An interface, and the bonds, bridges and VLANs on top of it. */
struct interface_stack {
	ARRAY(unsigned) ifindexes;
	bool is_incomplete; /* memory ran out */
	struct interface_use use;
};

static bool stack_has(const struct interface_stack *stack, unsigned ifindex)
{
	for (size_t i = 0; i < stack->ifindexes.count; i++) {
		if (stack->ifindexes.items[i] == ifindex)
			return true;
	}
	return false;
}

static void stack_add(struct interface_stack *stack, const char *interface)
{
	unsigned ifindex = if_nametoindex(interface);

	if (ifindex != 0 && !stack_has(stack, ifindex))
		stack->is_incomplete |= !array_push(&stack->ifindexes, ifindex);
}

static void stack_climb(struct interface_stack *stack)
{
	for (size_t i = 0; i < stack->ifindexes.count; i++) {
		char name[IFNAMSIZ] = "";
		glob_t uppers;

		if_indextoname(stack->ifindexes.items[i], name);
		uppers = sysfs_glob("class/net/%s/upper_*", name);
		for (size_t at = 0; at < uppers.gl_pathc; at++)
			stack_add(stack, basename(uppers.gl_pathv[at]) + strlen("upper_"));
		globfree(&uppers);
	}
}

static void read_route(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *route = netlink_header(message, sizeof(*route));
	const struct nlattr *attributes[RTA_MAX + 1];
	struct interface_stack *stack = context;
	const struct rtnexthop *hop;

	if (route == NULL || route->rtm_dst_len != 0)
		return;
	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX + 1);
	stack->use.carries_default |= stack_has(stack, netlink_u32(attributes[RTA_OIF], 0));
	hop = netlink_payload(attributes[RTA_MULTIPATH], sizeof(*hop));
	if (hop == NULL)
		return;
	for (int left = mnl_attr_get_payload_len(attributes[RTA_MULTIPATH]);
	     left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop))
		stack->use.carries_default |= stack_has(stack, hop->rtnh_ifindex);
}

static void read_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *header = netlink_header(message, sizeof(*header));
	struct interface_stack *stack = context;
	struct interface_address address;

	if (header != NULL && header->ifa_scope < RT_SCOPE_LINK &&
	    address_read(message, &address) && stack_has(stack, address.ifindex) &&
	    stack->use.address.text[0] == '\0')
		stack->use.address = ip_address_text(&address.own);
}

struct interface_use interface_use(const char *interface)
{
	const struct netns own = {.fd = -1, .home_fd = -1};
	struct netlink netlink = {0};
	struct interface_stack stack = {0};
	int result;

	stack_add(&stack, interface);
	stack_climb(&stack);
	result = netlink_open(&netlink, &own, NETLINK_ROUTE);
	if (result == 0) {
		netlink_begin(&netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
		result = netlink_call(&netlink, read_route, &stack);
		netlink_begin(&netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
		result = result ?: netlink_call(&netlink, read_address, &stack);
		netlink_close(&netlink);
	}
	free(stack.ifindexes.items);
	stack.use.carries_default |= result != 0 || stack.is_incomplete;
	return stack.use;
}
