#include "fwd/mirror/mirror_parts.h"

#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fwd/linux/addresses.h"
#include "fwd/linux/connections.h"
#include "fwd/linux/sysctl.h"

enum {
	NEWS_BUFFER_BYTES = 64 << 20, /* about 160,000 messages; more are lost and cost a resync */
	NEWS_PER_TURN = 1024,
};

static const struct socket_plan {
	int protocol;
	int groups[11]; /* up to a zero */
} plans[MIRROR_SOCKETS] = {
	[NEWS_OF_ROUTES] = {NETLINK_ROUTE,
                            {RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE, RTNLGRP_NEXTHOP}},
	[NEWS_OF_LINKS] = {NETLINK_ROUTE,
                           {RTNLGRP_LINK, RTNLGRP_NEIGH, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR,
                            RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_NETCONF, RTNLGRP_IPV4_RULE,
                            RTNLGRP_IPV6_RULE, RTNLGRP_NEXTHOP, RTNLGRP_TC}},
	[NEWS_OF_NETFILTER] = {NETLINK_NETFILTER, {NFNLGRP_NFTABLES}},
	[NEWS_OF_XFRM] = {NETLINK_XFRM, {XFRMNLGRP_POLICY}},
	[ASK_FOR_ROUTES] = {.protocol = NETLINK_ROUTE},
	[ASK_OF_LINKS] = {.protocol = NETLINK_ROUTE},
	[ASK_OF_NEXTHOPS] = {.protocol = NETLINK_ROUTE},
	[ASK_OF_NETFILTER] = {.protocol = NETLINK_NETFILTER},
	[ASK_OF_XFRM] = {.protocol = NETLINK_XFRM},
	[ASK_OF_SOCKETS] = {.protocol = NETLINK_SOCK_DIAG},
};

static int open_socket(struct mirror *mirror, enum mirror_socket which)
{
	const struct socket_plan *plan = &plans[which];
	struct netlink *netlink = &mirror->sockets[which];
	struct epoll_event event = {.events = EPOLLIN};
	int result = netlink_open(netlink, mirror->netns, plan->protocol), size = NEWS_BUFFER_BYTES;

	/* A kernel without the subsystem has nothing of it to follow. */
	if (result == -EPROTONOSUPPORT && plan->protocol != NETLINK_ROUTE)
		return 0;
	for (size_t i = 0; result == 0 && i < RTE_DIM(plan->groups) && plan->groups[i] != 0; i++)
		result = netlink_subscribe(netlink, plan->groups[i]);
	if (result != 0 || plan->groups[0] == 0)
		return result;
	if (setsockopt(netlink_fd(netlink), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) != 0)
		setsockopt(netlink_fd(netlink), SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	return epoll_ctl(mirror->epoll_fd, EPOLL_CTL_ADD, netlink_fd(netlink), &event) == 0
	               ? 0
	               : -errno;
}

static int open_sockets(struct mirror *mirror)
{
	int result;

	mirror->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	result = mirror->epoll_fd < 0 ? -errno : 0;
	for (int which = 0; result == 0 && which < MIRROR_SOCKETS; which++)
		result = open_socket(mirror, which);
	return result;
}

struct mirror *mirror_create(const struct netns *netns, struct fib *fib,
                             const struct mirror_settings *settings, struct mirror_client client,
                             struct error *error)
{
	struct mirror *mirror = calloc(1, sizeof(*mirror));
	int result = -ENOMEM;

	if (mirror != NULL) {
		mirror->netns = netns;
		mirror->client = client;
		mirror->settings = *settings;
		mirror->links_changed = mirror->settings_changed = mirror->neighbors_lost = true;
		mirror->addresses_changed = true;
		mirror->causes = (struct namespace_causes){
			.netns = netns,
			.fib = fib,
			.route = &mirror->sockets[ASK_OF_LINKS],
			.netfilter = &mirror->sockets[ASK_OF_NETFILTER],
			.xfrm = &mirror->sockets[ASK_OF_XFRM],
		};
		mirror->routes = (struct route_sync){.wanted = true};
		selection_init(&mirror->selection, fib, &mirror->sockets[ASK_OF_NEXTHOPS]);
		result = open_sockets(mirror);
	}
	if (result == 0)
		return mirror;
	mirror_destroy(mirror);
	error_format(
		error,
		"cannot follow Linux over netlink: %s\n  run fwd as root, on Linux 5.3 or later",
		strerror(-result));
	return NULL;
}

void mirror_destroy(struct mirror *mirror)
{
	if (mirror == NULL)
		return;
	for (int which = 0; which < MIRROR_SOCKETS; which++)
		netlink_close(&mirror->sockets[which]);
	if (mirror->epoll_fd >= 0)
		close(mirror->epoll_fd);
	selection_destroy(&mirror->selection);
	prefix_tree_clear(&mirror->routes.seams);
	free(mirror->routes.reserve);
	free(mirror);
}

int mirror_fd(const struct mirror *mirror)
{
	return mirror->epoll_fd;
}

static void take_link_news(const struct nlmsghdr *message, void *mirror)
{
	if (message->nlmsg_type == RTM_NEWNEIGH || message->nlmsg_type == RTM_DELNEIGH)
		mirror_neighbor_news(mirror, message);
	else
		mirror_link_news(mirror, message);
}

/* Returns true once none is left. */
static bool read_link_news(struct mirror *mirror)
{
	for (unsigned count = 0; count < NEWS_PER_TURN; count++) {
		int result = netlink_read(&mirror->sockets[NEWS_OF_LINKS], take_link_news, mirror);

		if (result == -EAGAIN)
			return true;
		if (result < 0) {
			netlink_discard(&mirror->sockets[NEWS_OF_LINKS]);
			mirror->links_changed = mirror->settings_changed = true;
			mirror->addresses_changed = mirror->tc_changed = mirror->stacking_changed =
				true;
			mirror->neighbors_lost = mirror->routes.wanted = true;
			rib_groups_reread_objects(&mirror->selection.groups);
		}
	}
	return false;
}

static void refresh_settings(struct mirror *mirror)
{
	namespace_causes_refresh(&mirror->causes);
	for (int family = 0; family < IP_FAMILIES; family++)
		mirror->selection.fib->flow_fields[family] =
			sysctl_flow_fields(mirror->netns, family);
	mirror->settings_changed = false;
	mirror->links_changed = true;
}

enum mirror_progress mirror_work(struct mirror *mirror)
{
	bool done = read_link_news(mirror);

	mirror->settings_changed |= netlink_discard(&mirror->sockets[NEWS_OF_NETFILTER]);
	mirror->settings_changed |= netlink_discard(&mirror->sockets[NEWS_OF_XFRM]);
	if (mirror->settings_changed)
		refresh_settings(mirror);
	if (mirror->links_changed) {
		if (mirror->addresses_changed)
			mirror->addresses_changed = !addresses_refresh(
				&mirror->sockets[ASK_OF_LINKS], mirror->selection.fib);
		mirror_links_refresh(mirror);
		mirror->client.addresses_may_differ(mirror->client.context);
	}
	if (mirror->neighbors_lost)
		mirror_neighbors_resync(mirror);
	done &= mirror_routes_turn(mirror);
	if (!done || mirror->links_changed || mirror->neighbors_lost)
		return MIRROR_BUSY;
	return mirror->routes.retry_in != 0 ? MIRROR_UNSURE : MIRROR_IN_STEP;
}

static void work_until_done(struct mirror *mirror)
{
	while (mirror_work(mirror) == MIRROR_BUSY)
		reclaim_poll(&mirror->selection.fib->reclaim);
}

void mirror_load(struct mirror *mirror)
{
	struct table *tables = mirror->selection.fib->tables;

	for (int family = 0; family < IP_FAMILIES; family++)
		table_hold(&tables[family]);
	work_until_done(mirror);
	for (int family = 0; family < IP_FAMILIES; family++)
		mirror->selection.starved[family] |= table_release(&tables[family]) != 0;
	/* Only now can the router's own connections be told from others that NAT translates. */
	mirror->settings_changed = true;
	work_until_done(mirror);
}

void mirror_tick(struct mirror *mirror)
{
	mirror->settings_changed = true;
	rib_groups_retry(&mirror->selection.groups);
	mirror_neighbors_confirm(mirror);
	mirror_routes_tick(mirror);
	if (mirror->sockets[ASK_OF_SOCKETS].socket != NULL)
		connections_refresh(&mirror->sockets[ASK_OF_SOCKETS], mirror->selection.fib);
}

struct mirror_stats mirror_stats(const struct mirror *mirror)
{
	const struct route_selection *selection = &mirror->selection;
	struct mirror_stats stats = {
		.next_hops = nexthop_count(&selection->fib->nexthops),
		.bytes = rib_bytes(&selection->rib),
		.resyncs = mirror->routes.completed,
	};

	for (int family = 0; family < IP_FAMILIES; family++) {
		stats.routes[family] = selection->rib.route_counts[family];
		stats.bypassed[family] = cause_text(&mirror->bypassed[family]);
		stats.bytes += table_bytes(&selection->fib->tables[family]);
	}
	for (size_t at = 0; at < selection->neighbors.count; at++)
		stats.neighbors += selection->neighbors.sorted[at]->resolved;
	return stats;
}
