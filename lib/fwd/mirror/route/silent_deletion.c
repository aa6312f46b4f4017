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
                  const struct ip_prefix *prefix)
{
	struct route_selection *selection = deletions->selection;

	if (!dependents_add(&deletions->index, &selection->rib, dependency, prefix))
		selection->starved[dependency.family] = true;
}

void silent_deletions_watch(struct silent_deletions *deletions, const struct route_message *decoder,
                            const struct rib_route *route, bool is_held)
{
	const struct ip_prefix *prefix = is_held ? &decoder->prefix : NULL;
	enum ip_family family = decoder->prefix.address.family;

	for (unsigned i = 0; i < decoder->list.count; i++) {
		if (decoder->list.nexthops[i].ifindex != 0)
			watch(deletions, on_interface(family, decoder->list.nexthops[i].ifindex),
			      prefix);
	}
	if (route->has_source)
		watch(deletions, on_source(decoder->source), prefix);
	if (decoder->group.nexthop_id != 0 && (!is_held || route->kind != ROUTE_UNICAST))
		watch(deletions, on_any_object(family), NULL);
}

static bool may_have_routes(const struct silent_deletions *deletions, struct dependents *dependents)
{
	return dependents->are_many || dependents_prune(dependents, &deletions->selection->rib) > 0;
}

/* Resyncs if any route may have this dependency. The dump lists again those that remain. */
static void resync_if_needed(struct silent_deletions *deletions, struct dependency dependency)
{
	struct dependents *dependents = dependents_find(&deletions->index, dependency);

	if (dependents == NULL)
		return;
	if (may_have_routes(deletions, dependents))
		resync_want(deletions->resync, dependency.family);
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
	const struct ip_prefix *prefix;
	int ifindex;
	bool is_removed; /* and not just down */
};

static bool goes_with_interface(struct rib_route *route, const void *context)
{
	const struct interface_loss *loss = context;

	if (route->ifindex != loss->ifindex || (route->outlives_link_down && !loss->is_removed))
		return false;
	resync_note_deletion(loss->resync, loss->prefix, route->in_local_table);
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
	struct interface_loss loss = {deletions->resync, NULL, (int)dependency.id, is_removed};
	struct rib *rib = &deletions->selection->rib;

	if (dependents == NULL)
		return;
	if (dependents->are_many)
		resync_want(deletions->resync, dependency.family);
	for (size_t i = 0; i < dependents->prefixes.count; i++) {
		loss.prefix = &dependents->prefixes.items[i];
		if (has_multipath_through(rib_routes(rib, loss.prefix), loss.ifindex)) {
			resync_want(deletions->resync, dependency.family);
			continue;
		}
		rib_remove_if(rib, loss.prefix, goes_with_interface, &loss);
		select_prefix(deletions->selection, loss.prefix);
	}
	if (is_removed || dependents_prune(dependents, rib) == 0)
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

static void lose_objects(struct silent_deletions *deletions)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		resync_if_needed(deletions, on_any_object(family));
}

static void handle_link(struct silent_deletions *deletions, const struct nlmsghdr *message)
{
	static const struct ip_prefix link_local = {{IPV6, {0xfe, 0x80}}, 64},
				      multicast = {{IPV6, {0xff}}, 8};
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
	/* Joining a VRF takes an interface down for a moment, if it is not down already. */
	for (int family = 0; family < IP_FAMILIES && is_in_vrf(message); family++)
		suspect(deletions, on_interface(family, link->ifi_index));
	/* Linux marks every flag as changed when it announces a new interface. */
	if (!is_removed && (!(link->ifi_change & IFF_UP) || link->ifi_change == ~0u))
		return;
	for (int family = 0; family < IP_FAMILIES; family++) {
		/* Blackholes and their objects hang on the loopback, and not all of them say so. */
		if (link->ifi_index == LOOPBACK_IFINDEX)
			resync_want(deletions->resync, family);
		else
			lose_interface(deletions, on_interface(family, link->ifi_index),
			               is_removed);
	}
	lose_objects(deletions);
	/* The RIB may not hold these two routes of the interface, but a dump counts them. */
	resync_note_deletion(deletions->resync, &link_local, false);
	resync_note_deletion(deletions->resync, &multicast, true);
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
