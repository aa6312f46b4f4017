#include "fwd/mirror/route/route_part.h"

#include <errno.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/sysctl.h"
#include "fwd/mirror/route/cached_length.h"
#include "fwd/mirror/route/reached_tables.h"

enum {
	PREFIXES_PER_STEP = 2048,
	RESERVE_BYTES = 8 << 20,
};

static void read_flow_fields(struct route_part *part)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		part->selection.fib->flow_fields[family] = sysctl_flow_fields(part->netns, family);
}

int route_part_open(struct route_part *part, const struct netns *netns, struct fib *fib,
                    const struct interface_table *interfaces, struct neighbor_table *neighbors,
                    int epoll_fd)
{
	static const int route_groups[] = {RTNLGRP_IPV4_ROUTE,
	                                   RTNLGRP_IPV6_ROUTE,
	                                   RTNLGRP_NEXTHOP,
	                                   RTNLGRP_LINK,
	                                   RTNLGRP_IPV4_IFADDR,
	                                   RTNLGRP_IPV6_IFADDR,
	                                   0};
	static const int object_groups[] = {RTNLGRP_NEXTHOP, RTNLGRP_LINK, 0};
	struct route_selection *selection = &part->selection;

	part->netns = netns;
	if (selection_init(selection, fib, &part->resync, interfaces, neighbors, &part->requests) !=
	    0)
		return -ENOMEM;
	part->deletions =
		(struct silent_deletions){.selection = selection, .resync = &part->resync};
	part->objects_at_once.groups = part->objects_in_order.groups = &selection->groups;
	part->reserve = malloc(RESERVE_BYTES);
	read_flow_fields(part);
	route_part_resync(part);
	return subscription_open(&part->notifications, netns, NETLINK_ROUTE, route_groups, epoll_fd)
	               ?: subscription_open(&part->object_notifications, netns, NETLINK_ROUTE, object_groups, epoll_fd)
	               ?: netlink_open(&part->requests, netns, NETLINK_ROUTE)
	               ?: netlink_open(&part->dump, netns, NETLINK_ROUTE);
}

void route_part_close(struct route_part *part)
{
	netlink_close(&part->notifications.netlink);
	netlink_close(&part->object_notifications.netlink);
	netlink_close(&part->requests);
	netlink_close(&part->dump);
	silent_deletions_destroy(&part->deletions);
	selection_destroy(&part->selection);
	resync_destroy(&part->resync);
	free(part->reserve);
}

void route_part_resync(struct route_part *part)
{
	resync_note_loss(&part->resync);
	silent_deletions_reset(&part->deletions);
}

/*
 * Returns once Linux has finished every change that it has announced, which it does early. An empty
 * change of our own queues for the lock that those hold.
 */
static void wait_for_linux(struct route_part *part)
{
	link_change(&part->requests, LOOPBACK_IFINDEX, (struct link_change){0});
}

/* Returns true once no notification is left. */
static bool follow_objects(struct route_part *part)
{
	enum backlog backlog = subscription_fetch(&part->object_notifications);

	subscription_deliver(&part->object_notifications, object_watch_handle_at_once,
	                     &part->objects_at_once);
	if (backlog == BACKLOG_EMPTY)
		object_watch_note_empty(&part->objects_at_once);
	if (backlog == BACKLOG_LOST) {
		rib_groups_reread_objects(&part->selection.groups);
		resync_want_all(&part->resync);
	}
	return backlog != BACKLOG_REMAINS;
}

static void handle(const struct nlmsghdr *message, void *context)
{
	struct route_part *part = context;

	if (message->nlmsg_type == RTM_NEWROUTE || message->nlmsg_type == RTM_DELROUTE) {
		route_update_notified(message, part);
		return;
	}
	object_watch_handle_in_order(message, &part->objects_in_order);
	silent_deletions_handle(&part->deletions, message);
}

static bool is_covered(const struct route_table *table)
{
	return table->scope->is_covered;
}

/* Asks for the next covered table that no dump of its whole family has shown, or ends DUMPING. */
static void request_table(struct route_part *part)
{
	const struct route_table *table;
	struct rtmsg *request;

	do {
		table = route_tables_seek(&part->selection.tables, &part->dump_cursor, is_covered);
		if (table == NULL) {
			resync_dump_ended(&part->resync, part->dump_is_whole);
			return;
		}
		table_cursor_leave(&part->dump_cursor);
	} while (part->resync.families[table->family].main.is_covered);
	request = netlink_begin(&part->dump, RTM_GETROUTE, NLM_F_DUMP, sizeof(*request));
	request->rtm_family = ip_socket_family(table->family);
	mnl_attr_put_u32(netlink_message(&part->dump), RTA_TABLE, table->id);
	if (netlink_send_filtered(&part->dump) != 0)
		resync_dump_ended(&part->resync, false);
}

static void begin_dumps(struct route_part *part)
{
	const bool ipv4 = part->resync.families[IPV4].main.is_covered,
		   ipv6 = part->resync.families[IPV6].main.is_covered;
	struct rtmsg *request;

	wait_for_linux(part);
	part->reserve = part->reserve ?: malloc(RESERVE_BYTES);
	part->dumped = (struct dump_position){0};
	part->dump_cursor = table_cursor_at(TABLE_ID_MAIN, IPV4);
	part->dump_is_whole = true;
	if (!ipv4 && !ipv6) {
		request_table(part);
		return;
	}
	request = netlink_begin(&part->dump, RTM_GETROUTE, NLM_F_DUMP, sizeof(*request));
	if (ipv4 != ipv6)
		request->rtm_family = ipv4 ? AF_INET : AF_INET6;
	if (netlink_send(&part->dump) != 0)
		resync_dump_ended(&part->resync, false);
}

static void note_removal(const struct nlmsghdr *message, void *may_remove)
{
	*(bool *)may_remove |=
		message->nlmsg_type != RTM_NEWROUTE || message->nlmsg_flags & NLM_F_REPLACE;
}

static void read_dump_part(struct route_part *part)
{
	const struct dump_position *position = &part->dumped;
	const struct route_table *table;
	bool may_remove = false;
	int result;

	/*
	 * Reading this part has Linux make the next. That one must not show a route which a fetched
	 * change removes, so Linux has to finish those changes first.
	 */
	subscription_peek(&part->notifications, note_removal, &may_remove);
	if (may_remove)
		wait_for_linux(part);
	result = netlink_read(&part->dump, route_update_dumped, part);
	if (result <= 0) {
		/* Linux has no table that has never had a route. */
		part->dump_is_whole &=
			(result == 0 || result == -ENOENT) && !part->dump.interrupted;
		request_table(part);
		return;
	}
	table = route_table_find(&part->selection.tables, position->table,
	                         position->prefix.address.family);
	if (table != NULL && is_covered(table))
		resync_note_boundary(&part->resync, table->scope, &position->prefix,
		                     position->table == RT_TABLE_LOCAL);
}

/* Applies some notifications, and one part of a running dump. Returns true once none is left. */
static bool follow_routes(struct route_part *part)
{
	size_t suspects = silent_deletions_dismiss(&part->deletions);
	enum backlog backlog;

	if (suspects > 0)
		wait_for_linux(part);
	backlog = subscription_fetch(&part->notifications);
	if (backlog == BACKLOG_EMPTY)
		object_watch_note_empty(&part->objects_in_order);
	if (part->resync.state == RESYNC_DUMPING)
		read_dump_part(part);
	subscription_deliver(&part->notifications, handle, part);
	if (backlog == BACKLOG_LOST)
		route_part_resync(part);
	if (backlog == BACKLOG_REMAINS)
		return false;
	silent_deletions_check(&part->deletions, suspects);
	return true;
}

static bool has_gone(struct rib_route *route, const void *scope)
{
	return resync_sweeps((struct resync_scope *)scope, route);
}

/* Returns true once it has passed the last prefix of the covered tables. */
static bool sweep(struct route_part *part)
{
	struct route_selection *selection = &part->selection;
	struct table_cursor *cursor = &part->sweep_cursor;
	struct route_table *table = NULL;

	for (unsigned count = 0; count < PREFIXES_PER_STEP; count++) {
		table = table ?: route_tables_seek(&selection->tables, cursor, is_covered);
		if (table == NULL)
			return true;
		rib_remove_if(&table->rib, &cursor->prefix, has_gone, table->scope);
		selection->rebuilding = part->resync.families[table->family].is_untrusted;
		select_prefix(selection, table, &cursor->prefix);
		selection->rebuilding = false;
		if (!table_cursor_advance(cursor, table))
			table = NULL;
	}
	return false;
}

/* Tells the resync of what the groups and the selection have met. */
static void report_to_resync(struct route_part *part, bool is_caught_up)
{
	struct route_selection *selection = &part->selection;
	struct rib_group_table *groups = &selection->groups;

	/* Waits for the routes' notifications: a daemon often moves them off an object first. */
	if (is_caught_up && groups->has_new_orphans) {
		groups->needs_resync |= rib_groups_have_orphans(groups);
		groups->has_new_orphans = false;
	}
	if (groups->needs_resync)
		resync_want_all(&part->resync);
	groups->needs_resync = false;
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (!selection->starved[family])
			continue;
		selection->starved[family] = false;
		free(part->reserve);
		part->reserve = NULL;
		resync_note_out_of_memory(&part->resync, family);
	}
}

/* Does the work of `state`, in which the turn began, and reports its end. */
static void advance_resync(struct route_part *part, enum resync_state state, bool is_caught_up)
{
	struct resync *resync = &part->resync;

	if (state == RESYNC_DRAINING && is_caught_up) {
		resync_drained(resync);
		begin_dumps(part);
	} else if (state == RESYNC_CATCHING_UP && is_caught_up) {
		resync_caught_up(resync);
		part->sweep_cursor = table_cursor_at(TABLE_ID_MAIN, IPV4);
	} else if (state == RESYNC_SWEEPING && sweep(part)) {
		report_to_resync(part, false);
		resync_swept(resync);
		reach_publish_loaded(&part->selection);
	}
}

static bool has_work(const struct route_part *part)
{
	return resync_is_busy(&part->resync) || part->deletions.suspects.count > 0 ||
	       walk_has_work(&part->walk, &part->selection);
}

bool route_part_step(struct route_part *part)
{
	bool objects_caught_up = follow_objects(part), is_caught_up;
	enum resync_state state = resync_begin_turn(&part->resync);

	is_caught_up = follow_routes(part);
	cached_lengths_follow(&part->selection);
	part->has_marked |=
		walk_step(&part->walk, &part->selection, &part->resync, PREFIXES_PER_STEP);
	advance_resync(part, state, is_caught_up);
	report_to_resync(part, is_caught_up);
	return !objects_caught_up || !is_caught_up || has_work(part);
}

static void read_unannounced(struct route_part *part)
{
	struct path_mtu_list path_mtus;

	read_flow_fields(part);
	if (path_mtus_poll(&part->path_mtu_watch, part->netns, &part->requests, &path_mtus))
		select_path_mtus(&part->selection, path_mtus);
}

/* A service's reply may then find no way through Linux, and so not have its gateway resolved. */
static bool routes_by_port(const struct fib *fib)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct route_rules *rules = fib_rules(fib, family);

		if (rules != NULL && rules->fields & ROUTE_TRANSPORT_BITS)
			return true;
	}
	return false;
}

void route_part_tick(struct route_part *part)
{
	rib_groups_retry(&part->selection.groups);
	rib_groups_mark_neighbors(&part->selection.groups, routes_by_port(part->selection.fib));
	walk_tick(&part->selection);
	resync_tick(&part->resync);
	read_unannounced(part);
}

void route_part_sync(struct route_part *part)
{
	path_mtus_hasten(&part->path_mtu_watch);
	read_unannounced(part);
}

bool route_part_is_settled(const struct route_part *part)
{
	return resync_is_settled(&part->resync) && !has_work(part);
}

void route_part_follow_links(struct route_part *part, struct link_changes changes)
{
	rib_groups_publish_all(&part->selection.groups);
	/* In silence, IPv6 adjusts its routes' own MTUs, and IPv4 revives dead nexthops. */
	if (changes.mtu)
		resync_want(&part->resync, IPV6);
	if (changes.unnumbered_came_up && rib_groups_have_flagged_nexthops(&part->selection.groups))
		resync_want(&part->resync, IPV4);
}

void route_part_follow_neighbor(void *context, struct neighbor_entry *neighbor)
{
	struct route_selection *selection = &((struct route_part *)context)->selection;
	const struct ip_address address = neighbor->address;
	const int ifindex = neighbor->ifindex;

	rib_groups_publish_through(neighbor);
	neighbor_let_go(selection->neighbors, neighbor);
	select_neighbor(selection, &address, ifindex);
}
