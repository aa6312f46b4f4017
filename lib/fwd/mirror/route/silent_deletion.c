#include "fwd/mirror/route/silent_deletion.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/addresses.h"
#include "fwd/packet/headers.h"

static struct dependency on_interface(enum ip_family family, int ifindex)
{
	return (struct dependency){ON_INTERFACE, family, ifindex};
}

static struct dependency on_source(const void *address)
{
	struct dependency dependency = {.kind = ON_SOURCE, .family = IPV4};

	memcpy(&dependency.id, address, sizeof(dependency.id));
	return dependency;
}

static struct dependency on_any_object(enum ip_family family)
{
	return (struct dependency){.kind = ON_ANY_OBJECT, .family = family};
}

void silent_deletions_reset(struct silent_deletions *deletions)
{
	dependents_clear(&deletions->index);
}

void silent_deletions_destroy(struct silent_deletions *deletions)
{
	dependents_clear(&deletions->index);
	free(deletions->suspects.items);
}

static void watch(struct silent_deletions *deletions, struct dependency dependency,
                  const struct route_table *table, const struct ip_prefix *prefix)
{
	struct route_selection *selection = deletions->selection;

	if (!dependents_add(&deletions->index, &selection->tables, dependency, table->id, prefix))
		selection->starved[dependency.family] = true;
}

void silent_deletions_watch(struct silent_deletions *deletions, const struct route_table *table,
                            const struct route_message *decoder, const struct rib_route *route)
{
	for (unsigned i = 0; i < decoder->list.count; i++) {
		if (decoder->list.nexthops[i].ifindex != 0)
			watch(deletions,
			      on_interface(table->family, decoder->list.nexthops[i].ifindex), table,
			      &decoder->prefix);
	}
	if (route->has_source)
		watch(deletions, on_source(decoder->source), table, &decoder->prefix);
	if (decoder->group.nexthop_id != 0 && route->kind != ROUTE_UNICAST)
		watch(deletions, on_any_object(table->family), table, NULL);
}

static bool may_have_routes(const struct silent_deletions *deletions, struct dependents *dependents)
{
	return dependents_prune(dependents, &deletions->selection->tables) > 0;
}

/* For an entry that is left after pruning. */
static struct route_table *table_at(const struct silent_deletions *deletions,
                                    const struct dependents *dependents, size_t at)
{
	return route_table_find(&deletions->selection->tables, dependents->listed.items[at].table,
	                        dependents->dependency.family);
}

/* Resyncs the tables in which a route may have this dependency. Their dumps list those again. */
static void resync_if_needed(struct silent_deletions *deletions, struct dependency dependency)
{
	struct dependents *dependents = dependents_find(&deletions->index, dependency);

	if (dependents == NULL)
		return;
	for (size_t i = dependents_prune(dependents, &deletions->selection->tables); i-- > 0;)
		resync_want_scope(deletions->resync, table_at(deletions, dependents, i)->scope);
	dependents_remove(&deletions->index, dependents);
}

static void suspect(struct silent_deletions *deletions, struct dependency dependency)
{
	if (dependents_find(&deletions->index, dependency) != NULL &&
	    !array_push(&deletions->suspects, dependency))
		resync_want(deletions->resync, dependency.family);
}

size_t silent_deletions_dismiss(struct silent_deletions *deletions)
{
	struct dependency *suspects = deletions->suspects.items;
	size_t kept = 0;

	for (size_t i = 0; i < deletions->suspects.count; i++) {
		struct dependents *dependents = dependents_find(&deletions->index, suspects[i]);

		if (dependents != NULL && may_have_routes(deletions, dependents))
			suspects[kept++] = suspects[i];
		else if (dependents != NULL)
			dependents_remove(&deletions->index, dependents);
	}
	deletions->suspects.count = kept;
	return kept;
}

void silent_deletions_check(struct silent_deletions *deletions, size_t count)
{
	struct dependency *suspects = deletions->suspects.items;

	if (count == 0)
		return;
	for (size_t i = 0; i < count; i++)
		resync_if_needed(deletions, suspects[i]);
	deletions->suspects.count -= count;
	memmove(suspects, suspects + count, deletions->suspects.count * sizeof(*suspects));
}

/* Whether a route of the prefix has both this interface and other nexthops. */
static bool has_multipath_through(const struct rib_route *first, int ifindex)
{
	for (const struct rib_route *route = first; route != NULL; route = route->next) {
		if (route->ifindex == SEVERAL_INTERFACES)
			return true;
		if (route->ifindex != ifindex || !route->may_have_siblings)
			continue;
		for (const struct rib_route *other = first; other != NULL; other = other->next) {
			if (other != route && other->may_have_siblings &&
			    route_compare_rank(other, route) == 0)
				return true;
		}
	}
	return false;
}

struct interface_loss {
	struct resync *resync;
	const struct route_table *table;
	const struct ip_prefix *prefix;
	int ifindex;
	bool is_removed; /* and not just down */
};

static bool goes_with_interface(struct rib_route *route, const void *context)
{
	const struct interface_loss *loss = context;

	if (route->ifindex != loss->ifindex || (route->outlives_link_down && !loss->is_removed))
		return false;
	resync_note_deletion(loss->resync, loss->table->scope, loss->prefix, route->in_local_table);
	return true;
}

/*
 * Does what fib_sync_down_dev() and fib6_ifdown() do in Linux. Whether a multipath route goes
 * depends on the state of its other nexthops, so for those it asks Linux by a resync.
 */
static void lose_interface(struct silent_deletions *deletions, struct dependency dependency,
                           bool is_removed)
{
	struct dependents *dependents = dependents_find(&deletions->index, dependency);
	struct interface_loss loss = {deletions->resync, NULL, NULL, (int)dependency.id,
	                              is_removed};

	if (dependents == NULL)
		return;
	if (dependents->are_many) {
		resync_if_needed(deletions, dependency);
		return;
	}
	for (size_t i = dependents_prune(dependents, &deletions->selection->tables); i-- > 0;) {
		struct route_table *table = table_at(deletions, dependents, i);

		loss.table = table;
		loss.prefix = &dependents->listed.items[i].prefix;
		if (has_multipath_through(rib_routes(&table->rib, loss.prefix), loss.ifindex)) {
			resync_want_scope(deletions->resync, table->scope);
			continue;
		}
		rib_remove_if(&table->rib, loss.prefix, goes_with_interface, &loss);
		select_prefix(deletions->selection, table, loss.prefix);
	}
	if (is_removed || !may_have_routes(deletions, dependents))
		dependents_remove(&deletions->index, dependents);
}

static bool is_in_vrf(const struct nlmsghdr *message)
{
	const struct nlattr *attributes[IFLA_LINKINFO + 1], *info[IFLA_INFO_SLAVE_KIND + 1];

	netlink_attributes(message, sizeof(struct ifinfomsg), attributes,
	                   MNL_ARRAY_SIZE(attributes));
	netlink_nested(attributes[IFLA_LINKINFO], info, MNL_ARRAY_SIZE(info));
	return netlink_says(info[IFLA_INFO_SLAVE_KIND], "vrf");
}

/*
 * For an interface that is down, as one is for a moment when it joins or leaves a VRF. The routes
 * that would outlive that are then gone too. No message says which VRF it was in before, but routes
 * outside the main table are a sign of one.
 */
static void check_for_vrf_change(struct silent_deletions *deletions, struct dependency dependency,
                                 bool in_vrf)
{
	struct dependents *dependents = dependents_find(&deletions->index, dependency);
	bool may_have_changed = in_vrf;

	if (dependents == NULL)
		return;
	for (size_t i = dependents_prune(dependents, &deletions->selection->tables); i-- > 0;)
		may_have_changed |= dependents->listed.items[i].table != TABLE_ID_MAIN;
	if (may_have_changed)
		resync_if_needed(deletions, dependency);
}

static void lose_objects(struct silent_deletions *deletions)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		resync_if_needed(deletions, on_any_object(family));
}

static void lose_link(struct silent_deletions *deletions, int ifindex, bool is_removed)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		/* Blackholes and their objects hang on the loopback, and not all of them say so. */
		if (ifindex == LOOPBACK_IFINDEX)
			resync_want(deletions->resync, family);
		else
			lose_interface(deletions, on_interface(family, ifindex), is_removed);
	}
	lose_objects(deletions);
	resync_note_lost_link(deletions->resync);
}

static void handle_link(struct silent_deletions *deletions, const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = netlink_header(message, sizeof(*link));
	bool is_removed = message->nlmsg_type == RTM_DELLINK;

	/* A bridge announces its ports under a family of its own. */
	if (link == NULL || link->ifi_family != AF_UNSPEC)
		return;
	if (!is_removed && link->ifi_flags & IFF_UP) {
		if (!(link->ifi_flags & (IFF_RUNNING | IFF_LOWER_UP)))
			lose_objects(deletions);
		return;
	}
	/* Linux marks every flag as changed when it announces a new interface. */
	if (is_removed || (link->ifi_change & IFF_UP && link->ifi_change != ~0u))
		lose_link(deletions, link->ifi_index, is_removed);
	for (int family = 0; family < IP_FAMILIES; family++)
		check_for_vrf_change(deletions, on_interface(family, link->ifi_index),
		                     is_in_vrf(message));
}

static void handle_lost_address(struct silent_deletions *deletions, const struct nlmsghdr *message)
{
	struct interface_address address;

	if (!address_read(message, &address))
		return;
	if (address.own.family == IPV4) {
		suspect(deletions, on_interface(IPV4, address.ifindex));
		suspect(deletions, on_source(address.own.bytes));
	} else if (ipv6_is_link_local(address.own.bytes)) {
		/* This is the sign that IPv6 may have stopped on an interface that stays up. */
		suspect(deletions, on_interface(IPV6, address.ifindex));
	}
}

void silent_deletions_handle(struct silent_deletions *deletions, const struct nlmsghdr *message)
{
	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
	case RTM_DELLINK:
		handle_link(deletions, message);
		break;
	case RTM_DELADDR:
		handle_lost_address(deletions, message);
		break;
	case RTM_DELNEXTHOP:
		lose_objects(deletions);
		break;
	default:
		break;
	}
}
