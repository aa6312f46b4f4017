#include "fwd/mirror/listing.h"

#include "fwd/mirror/mirror_parts.h"

static const char *name_of(const struct mirror *mirror, int ifindex)
{
	const struct interface_view *view = interface_find(&mirror->links.interfaces, ifindex);

	return view != NULL ? view->link.name : NULL;
}

static struct listed_nexthop describe_member(const struct mirror *mirror,
                                             const struct rib_nexthop *member)
{
	static const char *const states[] = {
		[RIB_NEXTHOP_DEAD] = "down",
		[RIB_NEXTHOP_FOREIGN] = "linux",
		[RIB_NEXTHOP_UNRESOLVED] = "unresolved",
		[RIB_NEXTHOP_READY] = "ready",
	};
	const struct nexthop *nexthop = &member->spec;

	return (struct listed_nexthop){
		.has_gateway = nexthop->has_gateway,
		.gateway = nexthop->gateway,
		.ifindex = nexthop->ifindex,
		.interface = name_of(mirror, nexthop->ifindex),
		.weight = nexthop->weight,
		.state = states[member->group->connected != 0 ? RIB_NEXTHOP_READY
	                                                      : rib_nexthop_state(member)],
	};
}

static const char *kind_of(const struct rib_route *route)
{
	static const char *const kinds[] = {
		[ROUTE_UNICAST] = "unicast",     [ROUTE_LOCAL] = "local",
		[ROUTE_BROADCAST] = "broadcast", [ROUTE_BLACKHOLE] = "blackhole",
		[ROUTE_REJECT] = "reject",       [ROUTE_OTHER] = "other",
	};
	const struct rib_group *group = route->group;

	if (route->stale || (group != NULL && (group->orphaned || group->unread)))
		return kinds[ROUTE_OTHER];
	return kinds[group != NULL && group->member_count == 0 ? ROUTE_BLACKHOLE : route->kind];
}

static bool are_siblings(const struct rib_route *a, const struct rib_route *b)
{
	return a->may_have_siblings && b->may_have_siblings && a->group != NULL &&
	       b->group != NULL && route_compare_rank(a, b) == 0;
}

/* IPv6's siblings are shown as the one route that they make. Returns the route after them. */
static const struct rib_route *describe(const struct mirror *mirror, const struct rib_route *first,
                                        struct listed_route *listed,
                                        struct listed_nexthop *nexthops)
{
	const struct rib_route *best = select_best(&mirror->routes.selection, &listed->prefix),
			       *route = first;

	*listed = (struct listed_route){.prefix = listed->prefix,
	                                .kind = kind_of(first),
	                                .metric = first->metric,
	                                .nexthops = nexthops};
	do {
		const struct rib_group *group = route->group;

		listed->selected |= route == best;
		route = route->next;
		if (group == NULL)
			break;
		listed->nexthop_id = group->spec.nexthop_id;
		listed->mtu = group->spec.metrics.mtu;
		for (unsigned i = 0;
		     i < group->member_count && listed->nexthop_count < GROUP_MEMBERS_MAX; i++)
			nexthops[listed->nexthop_count++] =
				describe_member(mirror, &group->members[i]);
	} while (route != NULL && are_siblings(first, route));
	return route;
}

static void visit_prefix(const struct mirror *mirror, const struct ip_prefix *prefix,
                         bool selected_only, route_visitor *visit, void *context)
{
	struct listed_nexthop nexthops[GROUP_MEMBERS_MAX];
	struct listed_route listed = {.prefix = *prefix};

	for (const struct rib_route *route = rib_routes(&mirror->routes.selection.rib, prefix);
	     route != NULL;) {
		route = describe(mirror, route, &listed, nexthops);
		if (listed.selected || !selected_only)
			visit(&listed, context);
	}
}

bool mirror_list_routes(const struct mirror *mirror, struct route_cursor *cursor, unsigned limit,
                        route_visitor *visit, void *context)
{
	struct ip_prefix *prefix = &cursor->next;

	if (prefix->address.family >= IP_FAMILIES ||
	    prefix->length > ip_bits(prefix->address.family))
		return false;
	*prefix = ip_prefix_of(&prefix->address, prefix->length);
	for (; limit > 0; limit--) {
		visit_prefix(mirror, prefix, false, visit, context);
		if (!rib_next(&mirror->routes.selection.rib, prefix))
			return false;
	}
	return true;
}

bool mirror_match_route(const struct mirror *mirror, const struct ip_address *address,
                        route_visitor *visit, void *context)
{
	struct ip_prefix prefix;

	if (select_match(&mirror->routes.selection, address, &prefix) == NULL)
		return false;
	visit_prefix(mirror, &prefix, true, visit, context);
	return true;
}

bool mirror_list_neighbors(const struct mirror *mirror, struct neighbor_cursor *cursor,
                           unsigned limit, neighbor_visitor *visit, void *context)
{
	const struct neighbor_table *table = &mirror->neighbors.table;
	size_t first = neighbor_position(table, &cursor->next);

	for (size_t at = first; at < table->sorted.count; at++) {
		const struct neighbor_entry *neighbor = table->sorted.items[at];
		struct listed_neighbor listed = {
			.address = neighbor->address,
			.interface = name_of(mirror, neighbor->ifindex),
			.mac = neighbor->resolved ? neighbor->mac : NULL,
			.stale = neighbor->stale,
		};

		/* One address on several interfaces is not split between two calls. */
		if (at - first >= limit && at == neighbor_position(table, &neighbor->address)) {
			cursor->next = neighbor->address;
			return true;
		}
		if (listed.interface != NULL)
			visit(&listed, context);
	}
	return false;
}

const struct interface_table *mirror_interfaces(const struct mirror *mirror)
{
	return &mirror->links.interfaces;
}
