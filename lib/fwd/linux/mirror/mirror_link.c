/*
 * News of links and settings serves only as a hint to ask for the present state, so a late message
 * can never undo a newer one. It also tells when Linux has deleted routes without saying so.
 */
#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "fwd/linux/mirror/mirror_parts.h"

static bool flushes_routes(const struct mirror *mirror, const struct ifinfomsg *link)
{
	if (link->ifi_change & IFF_UP && !(link->ifi_flags & IFF_UP))
		return true;
	/* A nexthop object goes when its link loses carrier, and takes its routes along. */
	return mirror->routes.saw_nexthop_objects && !(link->ifi_flags & IFF_LOWER_UP);
}

void mirror_link_news(struct mirror *mirror, const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = netlink_header(message, sizeof(*link));
	const struct ifaddrmsg *address = netlink_header(message, sizeof(*address));

	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
		mirror->routes.wanted |= link != NULL && flushes_routes(mirror, link);
		break;
	case RTM_DELADDR:
		mirror->routes.wanted |= address != NULL && address->ifa_family == AF_INET;
		break;
	case RTM_DELLINK:
	case RTM_DELNEXTHOP:
		mirror->routes.wanted = true;
		break;
	case RTM_NEWRULE:
	case RTM_DELRULE:
		mirror->detours_changed = true;
		break;
	case RTM_NEWNEXTHOP:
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
		return "the twin is enslaved to a bridge, bond or VRF";
	if (!settings->forwarding)
		return "forwarding is off";
	if (settings->rp_filter)
		return "rp_filter is on";
	if (settings->proxy_ndp)
		return "proxy_ndp is on";
	if (mirror->routes.untrusted[family])
		return "memory for routes has run out";
	return mirror->detours.causes[family];
}

static void follow_link(struct mirror *mirror, unsigned port, const struct link *link)
{
	struct neighbor_table *neighbors = &mirror->selection.neighbors;
	struct link *old = &mirror->selection.links[port];

	for (int family = 0; family < IP_FAMILIES; family++) {
		if (link_carries_routes(old, family) != link_carries_routes(link, family))
			mirror_routes_reselect(mirror);
	}
	/* IPv6 adjusts its routes' own MTUs in silence. */
	mirror->routes.wanted |= old->exists && old->mtu != link->mtu;
	*old = *link;
	for (size_t at = neighbors->count; at-- > 0;) {
		if (neighbors->sorted[at]->port == port)
			neighbor_changed(neighbors, neighbors->sorted[at]);
	}
}

static bool same_view(const struct twin_view *a, const struct twin_view *b)
{
	return link_equal(&a->link, &b->link) &&
	       memcmp(a->slow_causes, b->slow_causes, sizeof(a->slow_causes)) == 0 &&
	       memcmp(a->plainly_routed, b->plainly_routed, sizeof(a->plainly_routed)) == 0;
}

void mirror_links_refresh(struct mirror *mirror)
{
	mirror->links_changed = false;
	for (unsigned port = 0; port < mirror->port_count; port++) {
		struct twin_view view, *known = &mirror->views[port];

		/* After a failure the last state stands until the next tick. */
		if (link_query(&mirror->sockets[ASK_OF_LINKS], mirror->ifindexes[port],
		               &view.link) != 0)
			continue;
		view.ingress = (struct ingress){
			.port = port, .up = view.link.up, .promiscuous = view.link.promiscuous};
		memcpy(view.ingress.mac, view.link.mac, MAC_BYTES);
		for (int family = 0; family < IP_FAMILIES; family++) {
			view.slow_causes[family] = slow_cause(mirror, &view.link, family);
			view.plainly_routed[family] = !view.link.enslaved &&
			                              !mirror->detours.reroutes[family] &&
			                              !mirror->routes.untrusted[family];
			view.ingress.fast_families |= (view.slow_causes[family] == NULL) << family;
			view.ingress.plainly_routed |= view.plainly_routed[family] << family;
		}
		if (same_view(&view, known))
			continue;
		if (!mirror->client.twin_changed(mirror->client.context, port, &view)) {
			mirror->links_changed = true;
			continue;
		}
		*known = view;
		follow_link(mirror, port, &view.link);
	}
}
