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
	/* Likewise, all interfaces are gone through at each change, and VRFs may be thousands. */
	INTERFACES_PER_CHANGE = 32,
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
	part->interfaces.bridged = &part->bridged;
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
	free(part->new_vrfs.items);
	free(part->bridged.sorted.items);
}

void link_part_resync(struct link_part *part)
{
	part->outdated.links = part->outdated.stacks = part->outdated.vrfs = true;
	part->outdated.addresses = part->outdated.tc = part->outdated.stacking = true;
	for (int kind = 0; kind < LINK_KINDS; kind++)
		part->may_have[kind] = true;
	for (size_t i = 0; i < part->interfaces.count; i++) {
		part->interfaces.sorted[i].hooks.rx_handler = RX_HANDLER_UNKNOWN;
		part->interfaces.sorted[i].is_numbering_outdated = true;
	}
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

/* Has a view read again, with all that may be on it. NULL is for an interface that has none yet. */
static void outdate(struct link_part *part, struct interface_view *view)
{
	if (view != NULL)
		view->is_outdated = true;
	part->outdated.links = true;
	part->outdated.stacks |=
		view == NULL || view->kind <= INTERFACE_BOND || view->iface.has_macvlans;
}

/*
 * Only its name, group and MTU are urgent. Until fwd knows that a VRF has come or is up, routes to
 * its device are punted, and an interface that joins it is announced by itself.
 */
static void handle_vrf(struct link_part *part, struct interface_view *view, const struct link *link)
{
	part->vrf_changes++;
	if (view != NULL) {
		view->is_outdated = true;
		part->outdated.links |=
			view->kind != INTERFACE_VRF || strcmp(view->link.name, link->name) != 0 ||
			view->link.group != link->group || view->link.mtu != link->mtu;
	} else if (!array_push(&part->new_vrfs, link->ifindex)) {
		part->outdated.links = part->outdated.vrfs = part->may_have[LINK_VRF] = true;
	}
}

/* Whether a link is, or has just been, a member of a followed bond without being a twin. */
static bool is_foreign_member(const struct link_part *part, const struct link *link)
{
	const struct interface_table *table = &part->interfaces;

	if (link->master_kind == LINK_BOND && interface_find(table, link->master) != NULL)
		return true;
	for (unsigned port = 0; port < part->settings.port_count; port++) {
		const struct interface_view *twin = interface_find(table, table->twins[port]),
					    *bond = twin != NULL ? interface_bond(table, twin)
		                                                 : NULL;

		if (bond != NULL && bond->foreign_member.ifindex == link->ifindex)
			return true;
	}
	return false;
}

/* Linux announces the lower interface whenever one in another namespace is stacked on it. */
static void handle_link(struct link_part *part, const struct nlmsghdr *message)
{
	const struct nlattr *attributes[IFLA_LINK_NETNSID + 1];
	struct interface_view *view;
	struct link link;

	link_read(message, &link);
	if (link.ifindex <= 0)
		return;
	view = interface_find(&part->interfaces, link.ifindex);
	/* Even on another interface, which may be about to become followed. */
	part->may_have[link.kind] = true;
	if (link.kind == LINK_VRF) {
		handle_vrf(part, view, &link);
		return;
	}
	netlink_attributes(message, sizeof(struct ifinfomsg), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	if (is_foreign_member(part, &link))
		outdate(part, NULL);
	/* With a namespace's id, IFLA_LINK is an ifindex there, and may equal one of ours. */
	if (!is_followed(part, link.ifindex) &&
	    (attributes[IFLA_LINK_NETNSID] != NULL ||
	     !is_followed(part, (int)netlink_u32(attributes[IFLA_LINK], 0))))
		return;
	if (view != NULL) {
		view->hooks.rx_handler = RX_HANDLER_UNKNOWN;
		/* It may be back in its VRF when it is read, with the other's routes under way. */
		view->is_changing_vrf |= link_vrf(&link) != link_vrf(&view->link);
	}
	outdate(part, view);
	part->outdated.stacking = true;
}

/* The view of a followed interface that has neighbours and sysctls of its own, or NULL. */
static struct interface_view *routed_view(const struct link_part *part, int ifindex)
{
	struct interface_view *view = interface_find(&part->interfaces, ifindex);

	return view != NULL && view->kind != INTERFACE_VRF ? view : NULL;
}

static void handle_address(struct link_part *part, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *address = netlink_header(message, sizeof(*address));
	struct interface_view *view =
		address != NULL ? routed_view(part, (int)address->ifa_index) : NULL;

	part->address_changes++;
	if (view == NULL)
		return;
	view->is_outdated = part->outdated.addresses = part->outdated.links = true;
	view->is_numbering_outdated |= address->ifa_family == AF_INET;
}

/* Negative ifindexes stand for conf/all and conf/default. */
static void handle_netconf(struct link_part *part, const struct nlmsghdr *message)
{
	const struct nlattr *attributes[NETCONFA_IFINDEX + 1];
	struct interface_view *view;
	int ifindex;

	netlink_attributes(message, sizeof(struct netconfmsg), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	ifindex = (int)netlink_u32(attributes[NETCONFA_IFINDEX], 0);
	view = routed_view(part, ifindex);
	if (view != NULL)
		view->is_outdated = part->outdated.links = true;
	if (ifindex < 0)
		part->outdated.links = part->outdated.stacks = part->outdated.vrfs = true;
}

/* Filters in a shared block are announced without an interface. */
static void handle_tc(struct link_part *part, const struct nlmsghdr *message)
{
	const struct tcmsg *tc = netlink_header(message, sizeof(*tc));

	if (tc != NULL && ((uint32_t)tc->tcm_ifindex == TCM_IFINDEX_MAGIC_BLOCK ||
	                   is_followed(part, tc->tcm_ifindex)))
		part->outdated.tc = part->outdated.views = true;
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

static void take_differences(struct link_part *part)
{
	for (size_t i = 0; i < part->poller.interfaces.count; i++) {
		const struct polled_interface *polled = &part->poller.interfaces.items[i];

		if (polled->differs)
			outdate(part, interface_find(&part->interfaces, polled->link.ifindex));
	}
	part->outdated.links = true;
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
	if (link_poller_collect(&part->poller))
		take_differences(part);
	part->outdated.links |= part->vrf_changes * INTERFACES_PER_CHANGE > part->interfaces.count;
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
	part->outdated.links |= part->vrf_changes > 0;
	/* A scan that is running may have passed a macvlan before it changed. */
	if (part->stacked_scan.needs_repeating)
		part->outdated.stacking = part->outdated.views = true;
	part->awaited_round = part->poller.begun + 1;
	link_part_poll(part);
	return part->awaited_round;
}

void link_part_tick(struct link_part *part)
{
	part->outdated.stacking |=
		part->stacked_scan.needs_repeating && !part->stacked_scan.is_running;
	/* Tries again what has failed. */
	part->outdated.stacks |= part->is_incomplete;
	part->outdated.links |= part->is_incomplete || part->vrf_changes > 0;
	part->outdated.views |= part->outdated.tc || part->outdated.stacking;
	if (part->address_changes > 0)
		part->outdated.addresses = true;
	else
		part->client.addresses_may_differ(part->client.context);
}

bool link_part_is_settled(const struct link_part *part)
{
	return !needs_refresh(part) && !part->outdated.addresses && part->address_changes == 0 &&
	       part->vrf_changes == 0 && !part->has_vrf_changers;
}

void link_part_follow_causes(struct link_part *part)
{
	part->outdated.views = true;
}

bool link_part_follow_routes(struct link_part *part)
{
	if (!part->has_vrf_changers)
		return false;
	/* A worker may hold a nexthop from an old route, which is about to lead somewhere again. */
	reclaim_wait(&part->fib->reclaim);
	for (size_t i = 0; i < part->interfaces.count; i++)
		part->interfaces.sorted[i].is_changing_vrf = false;
	part->has_vrf_changers = false;
	part->outdated.views = true;
	return true;
}

bool link_part_follow_memory(struct link_part *part, enum ip_family family, bool has_run_out)
{
	if (part->is_out_of_memory[family] == has_run_out)
		return false;
	part->is_out_of_memory[family] = has_run_out;
	part->outdated.views = true;
	return true;
}
