#include "fwd/mirror/link/link_part.h"

#include <linux/netconf.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/addresses.h"

enum {
	/*
	 * The addresses can only be read all together. Changes on other interfaces therefore wait
	 * for the next tick, or until there is one for this many addresses, which bounds their
	 * cost.
	 */
	ADDRESSES_PER_CHANGE = 32,
};

int link_part_open(struct link_part *part, const struct netns *netns, struct fib *fib,
                   const struct namespace_causes *causes, const struct link_settings *settings,
                   struct link_client client, int epoll_fd)
{
	static const int groups[] = {RTNLGRP_LINK,
	                             RTNLGRP_IPV4_IFADDR,
	                             RTNLGRP_IPV6_IFADDR,
	                             RTNLGRP_IPV4_NETCONF,
	                             RTNLGRP_IPV6_NETCONF,
	                             RTNLGRP_TC,
	                             0};

	part->netns = netns;
	part->fib = fib;
	part->causes = causes;
	part->settings = *settings;
	part->client = client;
	link_part_resync(part);
	return subscription_open(&part->notifications, netns, NETLINK_ROUTE, groups, epoll_fd)
	               ?: netlink_open(&part->requests, netns, NETLINK_ROUTE)
	               ?: stacked_scan_open(&part->stacked_scan, netns) ?: link_poller_open(&part->poller, netns, epoll_fd);
}

void link_part_close(struct link_part *part)
{
	netlink_close(&part->notifications.netlink);
	netlink_close(&part->requests);
	link_poller_close(&part->poller);
	stacked_scan_close(&part->stacked_scan);
	free(part->interfaces.sorted);
}

void link_part_resync(struct link_part *part)
{
	part->outdated.links = part->outdated.numbering = part->outdated.addresses = true;
	part->outdated.tc = part->outdated.stacking = part->may_have_vlans = true;
	for (size_t i = 0; i < part->interfaces.count; i++)
		part->interfaces.sorted[i].hooks.rx_handler = RX_HANDLER_UNKNOWN;
}

/* A twin counts also while it is gone, in case it comes back. */
static bool is_followed(const struct link_part *part, int ifindex)
{
	for (unsigned port = 0; port < part->settings.port_count; port++) {
		if (part->settings.ifindexes[port] == ifindex)
			return true;
	}
	return interface_find(&part->interfaces, ifindex) != NULL;
}

/* Linux announces the lower interface whenever one in another namespace is stacked on it. */
static void handle_link(struct link_part *part, const struct nlmsghdr *message)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFLA_LINK_NETNSID + 1];
	struct interface_view *view;
	bool is_on_followed;
	struct link link;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	/* With a namespace's id, IFLA_LINK is an ifindex there, and may equal one of ours. */
	is_on_followed = attributes[IFLA_LINK_NETNSID] == NULL &&
	                 is_followed(part, (int)netlink_u32(attributes[IFLA_LINK], 0));
	if (!is_on_followed && !is_followed(part, header->ifi_index))
		return;
	view = interface_find(&part->interfaces, header->ifi_index);
	if (view != NULL)
		view->hooks.rx_handler = RX_HANDLER_UNKNOWN;
	link_read(message, &link);
	part->may_have_vlans |= link.vlan != 0;
	part->outdated.links = part->outdated.stacking = true;
}

static void handle_address(struct link_part *part, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *address = netlink_header(message, sizeof(*address));

	part->address_changes++;
	if (address == NULL || !is_followed(part, (int)address->ifa_index))
		return;
	part->outdated.addresses = part->outdated.links = true;
	part->outdated.numbering |= address->ifa_family == AF_INET;
}

/* Negative ifindexes stand for conf/all and conf/default. */
static void handle_netconf(struct link_part *part, const struct nlmsghdr *message)
{
	const struct nlattr *attributes[NETCONFA_IFINDEX + 1];
	int ifindex;

	netlink_attributes(message, sizeof(struct netconfmsg), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	ifindex = (int)netlink_u32(attributes[NETCONFA_IFINDEX], 0);
	part->outdated.links |= ifindex < 0 || is_followed(part, ifindex);
}

/* Filters in a shared block are announced without an interface. */
static void handle_tc(struct link_part *part, const struct nlmsghdr *message)
{
	const struct tcmsg *tc = netlink_header(message, sizeof(*tc));

	if (tc != NULL && ((uint32_t)tc->tcm_ifindex == TCM_IFINDEX_MAGIC_BLOCK ||
	                   is_followed(part, tc->tcm_ifindex)))
		part->outdated.tc = part->outdated.links = true;
}

static void handle(const struct nlmsghdr *message, void *part)
{
	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
	case RTM_DELLINK:
		handle_link(part, message);
		break;
	case RTM_NEWADDR:
	case RTM_DELADDR:
		handle_address(part, message);
		break;
	case RTM_NEWNETCONF:
	case RTM_DELNETCONF:
		handle_netconf(part, message);
		break;
	case RTM_NEWQDISC:
	case RTM_DELQDISC:
	case RTM_NEWTFILTER:
	case RTM_DELTFILTER:
	case RTM_DELCHAIN:
		handle_tc(part, message);
		break;
	default:
		break;
	}
}

static bool are_addresses_due(const struct link_part *part)
{
	return part->outdated.addresses ||
	       part->address_changes * ADDRESSES_PER_CHANGE > part->address_count;
}

/* A failure counts as one more change, so that the next tick tries again at the latest. */
static void refresh_addresses(struct link_part *part)
{
	part->outdated.addresses = false;
	part->address_changes =
		!addresses_refresh(&part->requests, part->fib, &part->address_count);
	part->client.addresses_may_differ(part->client.context);
}

static bool needs_refresh(const struct link_part *part)
{
	return part->outdated.links || part->outdated.views || part->stacked_scan.is_running;
}

bool link_part_step(struct link_part *part)
{
	enum backlog backlog = subscription_fetch(&part->notifications);

	subscription_deliver(&part->notifications, handle, part);
	if (backlog == BACKLOG_LOST)
		link_part_resync(part);
	part->outdated.links |= link_poller_collect(&part->poller);
	if (are_addresses_due(part))
		refresh_addresses(part);
	if (needs_refresh(part))
		link_part_refresh(part);
	if (part->poller.begun < part->awaited_round)
		link_part_poll(part);
	return backlog == BACKLOG_REMAINS || needs_refresh(part);
}

void link_part_poll(struct link_part *part)
{
	link_poller_begin(&part->poller, &part->interfaces);
}

uint64_t link_part_request_round(struct link_part *part)
{
	part->awaited_round = part->poller.begun + 1;
	link_part_poll(part);
	return part->awaited_round;
}

void link_part_tick(struct link_part *part)
{
	part->outdated.stacking |=
		part->stacked_scan.needs_repeating && !part->stacked_scan.is_running;
	/* Tries again what has failed. */
	part->outdated.links |= part->is_incomplete || part->outdated.numbering ||
	                        part->outdated.tc || part->outdated.stacking;
	if (part->address_changes > 0)
		part->outdated.addresses = true;
	else
		part->client.addresses_may_differ(part->client.context);
}

bool link_part_is_settled(const struct link_part *part)
{
	return !needs_refresh(part) && !part->outdated.addresses && part->address_changes == 0;
}

void link_part_follow_causes(struct link_part *part)
{
	part->outdated.views = true;
}

bool link_part_follow_memory(struct link_part *part, enum ip_family family, bool has_run_out)
{
	if (part->is_out_of_memory[family] == has_run_out)
		return false;
	part->is_out_of_memory[family] = has_run_out;
	part->outdated.views = true;
	return true;
}
