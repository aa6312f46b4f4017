#include "fwd/mirror/listing.h"

#include "fwd/mirror/mirror_parts.h"

static const char *name_of(const struct mirror *mirror, int ifindex)
{
	const struct interface_view *view = interface_find(&mirror->selection.interfaces, ifindex);

	return view != NULL ? view->link.name : NULL;
}

static struct listed_path describe_member(const struct mirror *mirror, const struct member *member)
{
	static const char *const states[] = {
		[MEMBER_DEAD] = "down",
		[MEMBER_FOREIGN] = "linux",
		[MEMBER_UNRESOLVED] = "unresolved",
		[MEMBER_READY] = "ready",
	};
	const struct path *path = &member->path;

	return (struct listed_path){
		.has_gateway = path->has_gateway,
		.gateway = path->gateway,
		.ifindex = path->ifindex,
		.interface = name_of(mirror, path->ifindex),
		.weight = path->weight,
		.state = states[member->way->connected != 0 ? MEMBER_READY : member_state(member)],
	};
}

static const char *kind_of(const struct route *route)
{
	static const char *const kinds[] = {
		[ROUTE_UNICAST] = "unicast",     [ROUTE_LOCAL] = "local",
		[ROUTE_BROADCAST] = "broadcast", [ROUTE_BLACKHOLE] = "blackhole",
		[ROUTE_REJECT] = "reject",       [ROUTE_OTHER] = "other",
	};
	const struct way *way = route->way;

	if (route->doubtful || (way != NULL && (way->orphaned || way->unread)))
		return kinds[ROUTE_OTHER];
	return kinds[way != NULL && way->member_count == 0 ? ROUTE_BLACKHOLE : route->kind];
}

static bool are_siblings(const struct route *a, const struct route *b)
{
	return a->may_have_siblings && b->may_have_siblings && a->way != NULL && b->way != NULL &&
	       route_compare_rank(a, b) == 0;
}

/* IPv6's siblings are shown as the one route that they make. Returns the route after them. */
static const struct route *describe(const struct mirror *mirror, const struct route *first,
                                    struct listed_route *listed, struct listed_path *paths)
{
	const struct route *best = select_best(&mirror->selection, &listed->prefix), *route = first;

	*listed = (struct listed_route){.prefix = listed->prefix,
	                                .kind = kind_of(first),
	                                .metric = first->metric,
	                                .paths = paths};
	do {
		const struct way *way = route->way;

		listed->selected |= route == best;
		route = route->next;
		if (way == NULL)
			break;
		listed->nexthop_id = way->spec.nexthop_id;
		listed->mtu = way->spec.mtu;
		for (unsigned i = 0;
		     i < way->member_count && listed->path_count < GROUP_MEMBERS_MAX; i++)
			paths[listed->path_count++] = describe_member(mirror, &way->members[i]);
	} while (route != NULL && are_siblings(first, route));
	return route;
}

static void visit_prefix(const struct mirror *mirror, const struct ip_prefix *prefix,
                         bool selected_only, route_visitor *visit, void *context)
{
	struct listed_path paths[GROUP_MEMBERS_MAX];
	struct listed_route listed = {.prefix = *prefix};

	for (const struct route *route = rib_routes(&mirror->selection.rib, prefix);
	     route != NULL;) {
		route = describe(mirror, route, &listed, paths);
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
		if (!rib_next(&mirror->selection.rib, prefix))
			return false;
	}
	return true;
}

bool mirror_match_route(const struct mirror *mirror, const struct ip_address *address,
                        route_visitor *visit, void *context)
{
	struct ip_prefix prefix;

	if (select_match(&mirror->selection, address, &prefix) == NULL)
		return false;
	visit_prefix(mirror, &prefix, true, visit, context);
	return true;
}

bool mirror_list_neighbors(const struct mirror *mirror, struct neighbor_cursor *cursor,
                           unsigned limit, neighbor_visitor *visit, void *context)
{
	const struct neighbor_table *table = &mirror->selection.neighbors;
	size_t first = neighbor_position(table, &cursor->next);

	for (size_t at = first; at < table->count; at++) {
		const struct neighbor *neighbor = table->sorted[at];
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

void mirror_list_vlans(const struct mirror *mirror, interface_visitor *visit, void *context)
{
	const struct interface_table *table = &mirror->selection.interfaces;

	for (size_t i = 0; i < table->count; i++) {
		if (table->sorted[i].link.vlan != 0)
			visit(&table->sorted[i], context);
	}
}
