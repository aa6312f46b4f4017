/*
 * News of links and settings serves only as a hint to ask for the present state, so a late message
 * can never undo a newer one. It also tells when Linux has deleted routes without saying so.
 */
#include <errno.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/link_survey.h"
#include "fwd/linux/mirror/mirror_parts.h"
#include "fwd/linux/mirror/nexthop_object.h"
#include "fwd/log.h"

static void heed_link(struct mirror *mirror, const struct ifinfomsg *link)
{
	struct route_sync *sync = &mirror->routes;

	sync->wanted |= link->ifi_change & IFF_UP && !(link->ifi_flags & IFF_UP);
	if (link->ifi_flags & (IFF_RUNNING | IFF_LOWER_UP) || !sync->saw_nexthop_objects)
		return;
	ways_lose_objects_on(&mirror->selection.ways, link->ifi_index);
	/*
	 * News that still waits may be of routes to such an object, whose id is by now another's.
	 */
	sync->wanted |= netlink_has_news(&mirror->sockets[NEWS_OF_ROUTES]);
}

void mirror_link_news(struct mirror *mirror, const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = netlink_header(message, sizeof(*link));
	const struct ifaddrmsg *address = netlink_header(message, sizeof(*address));

	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
		if (link != NULL)
			heed_link(mirror, link);
		break;
	case RTM_DELADDR:
		mirror->routes.wanted |= address != NULL && address->ifa_family == AF_INET;
		break;
	case RTM_DELLINK:
		mirror->routes.wanted = true;
		break;
	case RTM_NEWRULE:
	case RTM_DELRULE:
		mirror->settings_changed = true;
		break;
	case RTM_NEWNEXTHOP:
	case RTM_DELNEXTHOP:
		mirror->routes.saw_nexthop_objects = true;
		ways_reread_object(&mirror->selection.ways, nexthop_object_id(message));
		return;
	default:
		break;
	}
	mirror->links_changed = true;
}

static const char *slow_cause(const struct mirror *mirror, const struct link *link,
                              enum ip_family family)
{
	const struct link_family *settings = &link->families[family];

	if (link->enslaved)
		return "it is enslaved to a bridge, bond or VRF";
	if (!settings->forwarding)
		return "forwarding is off";
	if (settings->proxy_ndp)
		return "proxy_ndp is on";
	if (mirror->routes.untrusted[family])
		return "memory for routes has run out";
	return detours_cause(&mirror->detours, family, ~mirror->settings.bypass);
}

/* Linux's loose check is strict on an interface without an address. */
static enum rp_filter rp_filter_of(const struct link *link)
{
	if (link->families[IPV4].rp_filter == 0)
		return RP_FILTER_OFF;
	return link->families[IPV4].rp_filter == 1 || !link->numbered ? RP_FILTER_STRICT
	                                                              : RP_FILTER_LOOSE;
}

static struct interface_view view_of(const struct mirror *mirror, const struct link *link,
                                     unsigned port)
{
	/* These may also give the router's own packets another way out. */
	unsigned rerouting = (1 << DETOUR_RULES | 1 << DETOUR_IPSEC) & ~mirror->settings.bypass;
	struct interface_view view = {
		.link = *link,
		.ingress = {.port = port,
	                    .rp_filter = rp_filter_of(link),
	                    .up = link->up,
	                    .promiscuous = link->promiscuous},
	};

	memcpy(view.ingress.mac, link->mac, MAC_BYTES);
	for (int family = 0; family < IP_FAMILIES; family++) {
		bool is_plain = !link->enslaved && !mirror->routes.untrusted[family] &&
		                detours_cause(&mirror->detours, family, rerouting) == NULL;

		view.slow_causes[family] = slow_cause(mirror, link, family);
		view.ingress.fast_families |= (view.slow_causes[family] == NULL) << family;
		view.ingress.plainly_routed |= is_plain << family;
	}
	return view;
}

static bool same_view(const struct interface_view *a, const struct interface_view *b)
{
	return link_equal(&a->link, &b->link) &&
	       memcmp(a->slow_causes, b->slow_causes, sizeof(a->slow_causes)) == 0 &&
	       a->ingress.plainly_routed == b->ingress.plainly_routed;
}

static void announce(const struct interface_view *old, const struct interface_view *view)
{
	for (int family = 0; view->link.exists && family < IP_FAMILIES; family++) {
		const char *cause = view->slow_causes[family];

		if (cause == old->slow_causes[family])
			continue;
		if (cause != NULL)
			log_info("%s: %s transit is left to Linux, because %s", view->link.name,
			         ip_family_name(family), cause);
		else
			log_info("%s: %s transit is back on the fast path", view->link.name,
			         ip_family_name(family));
	}
}

static void set_vlan(struct mirror *mirror, const struct interface_view *view,
                     struct ingress ingress)
{
	mirror->selection.fib->vlans[view->ingress.port][view->link.vlan] = ingress;
}

/* Returns whether the view is new. One that the client refuses is put back as it was. */
static bool follow(struct mirror *mirror, struct interface_view *view)
{
	const struct interface_view unknown = {.link.ifindex = view->link.ifindex};
	const struct interface_view *old =
		interface_find(&mirror->selection.interfaces, view->link.ifindex);
	const struct link *link = &view->link;

	if (old == NULL)
		old = &unknown;
	if (same_view(view, old))
		return false;
	if (link->vlan != 0) {
		set_vlan(mirror, view, view->ingress);
	} else if (!mirror->client.twin_changed(mirror->client.context, view->ingress.port, view)) {
		*view = *old;
		mirror->links_changed = true;
		return false;
	}
	announce(old, view);
	mirror->neighbors_lost |= !old->link.exists;
	/* In silence, IPv6 adjusts its routes' own MTUs, and IPv4 revives paths. */
	mirror->routes.wanted |= old->link.exists && old->link.mtu != link->mtu;
	mirror->routes.wanted |= !link->numbered && link_carries_routes(link, IPV4) &&
	                         !link_carries_routes(&old->link, IPV4) &&
	                         ways_have_flagged_paths(&mirror->selection.ways);
	return true;
}

static unsigned port_of(const struct mirror *mirror, const struct link *link)
{
	int twin = link->vlan != 0 ? link->parent : link->ifindex;
	unsigned port = 0;

	while (mirror->settings.ifindexes[port] != twin)
		port++;
	return port;
}

/* Takes `found` as the table of interfaces. */
static void follow_all(struct mirror *mirror, struct interface_table found)
{
	struct interface_table *known = &mirror->selection.interfaces;
	bool changed = false;

	for (size_t i = 0; i < known->count; i++) {
		if (interface_find(&found, known->sorted[i].link.ifindex) != NULL)
			continue;
		set_vlan(mirror, &known->sorted[i], (struct ingress){0});
		changed = mirror->neighbors_lost = true;
	}
	for (size_t i = 0; i < found.count; i++)
		changed |= follow(mirror, &found.sorted[i]);
	free(known->sorted);
	*known = found;
	if (changed)
		ways_publish_all(&mirror->selection.ways);
}

/* Needs no memory, so that a lack of it can always take transit off the fast path. */
static void review_known(struct mirror *mirror)
{
	struct interface_table *known = &mirror->selection.interfaces;

	for (size_t i = 0; i < known->count; i++) {
		struct interface_view view =
			view_of(mirror, &known->sorted[i].link, known->sorted[i].ingress.port);

		follow(mirror, &view);
		known->sorted[i] = view;
	}
}

void mirror_links_refresh(struct mirror *mirror)
{
	struct link_survey survey;
	struct interface_table found;
	int result = link_survey(&mirror->sockets[ASK_OF_LINKS], mirror->settings.ifindexes,
	                         mirror->settings.port_count, &survey);

	/* After another failure, the links' last state stands until the next tick. */
	mirror->links_changed = result == -EAGAIN;
	if (result != 0) {
		review_known(mirror);
		return;
	}
	found = (struct interface_table){calloc(survey.count, sizeof(*found.sorted)), survey.count};
	if (found.sorted != NULL) {
		for (size_t i = 0; i < found.count; i++)
			found.sorted[i] = view_of(mirror, &survey.links[i],
			                          port_of(mirror, &survey.links[i]));
		qsort(found.sorted, found.count, sizeof(*found.sorted), interface_compare);
		follow_all(mirror, found);
	} else {
		review_known(mirror);
	}
	free(survey.links);
}
