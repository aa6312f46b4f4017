/*
 * News of links and settings serves only as a hint to ask for the present state, so a late message
 * can never undo a newer one. It also tells when Linux has deleted routes without saying so.
 */
#include <errno.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/link_survey.h"
#include "fwd/mirror/mirror_parts.h"
#include "fwd/mirror/route/nexthop_object.h"

static void heed_link(struct mirror *mirror, const struct ifinfomsg *link)
{
	struct route_sync *sync = &mirror->routes;

	sync->wanted |= link->ifi_change & IFF_UP && !(link->ifi_flags & IFF_UP);
	if (link->ifi_flags & (IFF_RUNNING | IFF_LOWER_UP) || !sync->saw_nexthop_objects)
		return;
	rib_groups_lose_objects_on(&mirror->selection.groups, link->ifi_index);
	/*
	 * News that still waits may be of routes to such an object, whose id is by now another's.
	 */
	sync->wanted |= netlink_has_news(&mirror->sockets[NEWS_OF_ROUTES]);
}

static bool is_followed(const struct mirror *mirror, int ifindex)
{
	return interface_find(&mirror->selection.interfaces, ifindex) != NULL;
}

/* Linux announces the lower interface whenever another is stacked on it or taken off. */
static bool may_change_stacking(const struct mirror *mirror, const struct nlmsghdr *message,
                                const struct ifinfomsg *link)
{
	const struct nlattr *attributes[IFLA_LINK + 1];

	netlink_attributes(message, sizeof(*link), attributes, MNL_ARRAY_SIZE(attributes));
	return is_followed(mirror, link->ifi_index) ||
	       is_followed(mirror, (int)netlink_u32(attributes[IFLA_LINK], 0));
}

/* Filters in a shared block are announced without an interface. */
static bool may_change_tc(const struct mirror *mirror, const struct nlmsghdr *message)
{
	const struct tcmsg *tc = netlink_header(message, sizeof(*tc));

	return tc != NULL && ((uint32_t)tc->tcm_ifindex == TCM_IFINDEX_MAGIC_BLOCK ||
	                      is_followed(mirror, tc->tcm_ifindex));
}

void mirror_link_news(struct mirror *mirror, const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = netlink_header(message, sizeof(*link));
	const struct ifaddrmsg *address = netlink_header(message, sizeof(*address));

	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
		if (link == NULL)
			return;
		heed_link(mirror, link);
		mirror->stacking_changed |= may_change_stacking(mirror, message, link);
		break;
	case RTM_NEWQDISC:
	case RTM_DELQDISC:
	case RTM_NEWTFILTER:
	case RTM_DELTFILTER:
	case RTM_DELCHAIN:
		if (!may_change_tc(mirror, message))
			return;
		mirror->tc_changed = true;
		break;
	case RTM_NEWADDR:
		mirror->addresses_changed = true;
		break;
	case RTM_DELADDR:
		mirror->addresses_changed = true;
		mirror->routes.wanted |= address != NULL && address->ifa_family == AF_INET;
		break;
	case RTM_DELLINK:
		mirror->routes.wanted = true;
		/* An upper interface that has moved to another namespace is named differently. */
		mirror->stacking_changed |=
			link != NULL && may_change_stacking(mirror, message, link);
		break;
	case RTM_NEWRULE:
	case RTM_DELRULE:
		mirror->settings_changed = true;
		break;
	case RTM_NEWNEXTHOP:
	case RTM_DELNEXTHOP:
		mirror->routes.saw_nexthop_objects = true;
		rib_groups_reread_object(&mirror->selection.groups, nexthop_object_id(message));
		return;
	default:
		break;
	}
	mirror->links_changed = true;
}

static bool same_view(const struct interface_view *a, const struct interface_view *b)
{
	return link_equal(&a->link, &b->link) &&
	       memcmp(a->slow_causes, b->slow_causes, sizeof(a->slow_causes)) == 0 &&
	       cause_equal(&a->slow_egress, &b->slow_egress) &&
	       a->iface.plainly_routed == b->iface.plainly_routed;
}

/* The entry of `table` for the same twin or VLAN. Its ifindex alone may by now be another's. */
static const struct interface_view *counterpart(const struct interface_table *table,
                                                const struct interface_view *view)
{
	const struct interface_view *other = interface_find(table, view->link.ifindex);

	return other != NULL && other->iface.port == view->iface.port &&
	                       other->link.vlan == view->link.vlan
	               ? other
	               : NULL;
}

/* Returns whether the view is new. One that the client refuses is put back as it was. */
static bool follow(struct mirror *mirror, struct interface_view *view)
{
	const struct interface_view unknown = {.link.ifindex = view->link.ifindex,
	                                       .iface.port = view->iface.port};
	const struct interface_view *old =
		counterpart(&mirror->selection.interfaces, view) ?: &unknown;
	const struct link *link = &view->link;

	if (same_view(view, old) &&
	    mirror->selection.fib->ifaces.ifaces[view->iface.port][link->vlan] != NULL)
		return false;
	if ((link->vlan == 0 &&
	     !mirror->client.twin_changed(mirror->client.context, view->iface.port, view)) ||
	    iface_set(&mirror->selection.fib->ifaces, &view->iface) != 0) {
		struct interface_hooks hooks = view->hooks;

		*view = *old;
		view->hooks = hooks;
		mirror->links_changed = true;
		return false;
	}
	mirror_announce_causes(old, view);
	mirror->neighbors_lost |= !old->link.exists;
	/* In silence, IPv6 adjusts its routes' own MTUs, and IPv4 revives nexthops. */
	mirror->routes.wanted |= old->link.exists && old->link.mtu != link->mtu;
	mirror->routes.wanted |= !link->numbered && link_carries_routes(link, IPV4) &&
	                         !link_carries_routes(&old->link, IPV4) &&
	                         rib_groups_have_flagged_nexthops(&mirror->selection.groups);
	return true;
}

static void forget(struct mirror *mirror, const struct interface_view *view)
{
	const struct interface_view gone = {.iface.port = view->iface.port};

	iface_remove(&mirror->selection.fib->ifaces, view->iface.port, view->link.vlan);
	if (view->link.vlan == 0)
		mirror->client.twin_changed(mirror->client.context, view->iface.port, &gone);
	mirror->neighbors_lost = true;
}

/*
 * Takes `found` as the table of interfaces. It may be the present one, and needs no memory then, so
 * that a lack of it can always take transit off the fast path.
 */
static void follow_all(struct mirror *mirror, struct interface_table found)
{
	struct interface_table *known = &mirror->selection.interfaces;
	bool changed = false;

	mirror_hooks_refresh(mirror, &found);
	for (size_t i = 0; i < known->count; i++) {
		if (counterpart(&found, &known->sorted[i]) == NULL) {
			forget(mirror, &known->sorted[i]);
			changed = true;
		}
	}
	for (size_t i = 0; i < found.count; i++) {
		struct interface_view view = mirror_view_of(mirror, &found, &found.sorted[i]);

		changed |= follow(mirror, &view);
		found.sorted[i] = view;
	}
	if (found.sorted != known->sorted)
		free(known->sorted);
	*known = found;
	if (changed)
		rib_groups_publish_all(&mirror->selection.groups);
	mirror_announce_bypassed(mirror);
}

/* Adds a link, with its hooks as last read. */
static void add_found(struct mirror *mirror, struct interface_table *found, const struct link *link,
                      unsigned port)
{
	struct interface_view *view = &found->sorted[found->count++];
	const struct interface_view *old;

	*view = (struct interface_view){.link = *link, .iface.port = port};
	old = counterpart(&mirror->selection.interfaces, view);
	if (old != NULL)
		view->hooks = old->hooks;
	/* Causes name their interface, and a new one has not been looked at. */
	if (old == NULL || strcmp(old->link.name, link->name) != 0)
		mirror->tc_changed = mirror->stacking_changed = true;
}

/* The twins that are still there, and their VLANs. `sorted` is NULL if memory has run out. */
static struct interface_table table_of(struct mirror *mirror, const struct link_survey *survey)
{
	struct interface_table found = {calloc(survey->count, sizeof(*found.sorted)), 0};
	unsigned ports = mirror->settings.port_count;

	for (unsigned port = 0; found.sorted != NULL && port < ports; port++) {
		const struct link *twin = &survey->links[port];

		if (!twin->exists || !mirror->client.is_twin(mirror->client.context, port, twin))
			continue;
		add_found(mirror, &found, twin, port);
		for (size_t i = ports; i < survey->count; i++) {
			if (survey->links[i].parent == twin->ifindex)
				add_found(mirror, &found, &survey->links[i], port);
		}
	}
	if (found.sorted != NULL)
		qsort(found.sorted, found.count, sizeof(*found.sorted), interface_compare);
	return found;
}

void mirror_links_refresh(struct mirror *mirror)
{
	struct interface_table found = {0};
	struct link_survey survey;
	int result = link_survey(&mirror->sockets[ASK_OF_LINKS], mirror->settings.ifindexes,
	                         mirror->settings.port_count, &survey);

	/* After another failure, the links' last state stands until the next tick. */
	mirror->links_changed = result == -EAGAIN;
	if (result == 0) {
		found = table_of(mirror, &survey);
		free(survey.links);
	}
	follow_all(mirror, found.sorted != NULL ? found : mirror->selection.interfaces);
}
