#include "fwd/mirror/listing.h"

#include "fwd/mirror/mirror_parts.h"
#include "fwd/mirror/route/choice.h"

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
		[ROUTE_REJECT] = "reject",       [ROUTE_THROW] = "throw",
		[ROUTE_OTHER] = "other",
	};
	const struct rib_group *group = route->group;

	if (route->stale || route->kind == ROUTE_OTHER ||
	    (group != NULL && (group->orphaned || group->unread)))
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
                                        const struct rib_route *best, struct listed_route *listed,
                                        struct listed_nexthop *nexthops)
{
	const struct rib_route *route = first;

	*listed = (struct listed_route){.table = first->in_local_table ? TABLE_ID_LOCAL
	                                                               : listed->table,
	                                .prefix = listed->prefix,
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

static void visit_prefix(const struct mirror *mirror, const struct route_table *table,
                         const struct ip_prefix *prefix, bool selected_only, route_visitor *visit,
                         void *context)
{
	const struct rib_route *route = rib_routes(&table->rib, prefix),
			       *best = choice_first_alive(route);
	struct listed_nexthop nexthops[GROUP_MEMBERS_MAX];

	while (route != NULL) {
		struct listed_route listed = {.table = table->id, .prefix = *prefix};

		route = describe(mirror, route, best, &listed, nexthops);
		if (listed.selected || !selected_only)
			visit(&listed, context);
	}
}

static const struct route_table *kept_table(const struct mirror *mirror, uint32_t id,
                                            enum ip_family family)
{
	const struct route_table *table =
		route_table_find(&mirror->routes.selection.tables, id, family);

	return table != NULL && !table->is_dropped ? table : NULL;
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
		const enum ip_family family = prefix->address.family;
		const struct route_table *table = kept_table(mirror, cursor->table, family);

		if (table != NULL)
			visit_prefix(mirror, table, prefix, false, visit, context);
		if (table != NULL && prefix_tree_next(&table->rib.tree, prefix))
			continue;
		if (family == IPV6)
			return false;
		*prefix = (struct ip_prefix){.address.family = IPV6};
	}
	return true;
}

bool mirror_keeps_table(const struct mirror *mirror, uint32_t id)
{
	return kept_table(mirror, id, IPV4) != NULL || kept_table(mirror, id, IPV6) != NULL;
}

static bool is_kept(const struct route_table *table)
{
	return !table->is_dropped;
}

bool mirror_next_table(const struct mirror *mirror, uint32_t after, struct listed_table *listed)
{
	struct table_cursor cursor = table_cursor_at(after, IPV6);

	table_cursor_leave(&cursor);
	if (route_tables_seek(&mirror->routes.selection.tables, &cursor, is_kept) == NULL)
		return false;
	*listed = (struct listed_table){.id = cursor.table, .is_loaded = true};
	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct route_table *table = kept_table(mirror, listed->id, family);

		if (table == NULL)
			continue;
		listed->routes[family] = table->rib.route_count;
		listed->is_loaded &= route_table_is_loaded(table);
	}
	return true;
}

const struct interface_view *mirror_vrf_of_table(const struct mirror *mirror, uint32_t table)
{
	const struct interface_table *interfaces = &mirror->links.interfaces;

	for (size_t i = 0; i < interfaces->count; i++) {
		const struct iface *iface = &interfaces->sorted[i].iface;

		if (iface->is_vrf && iface->vrf_table == table)
			return &interfaces->sorted[i];
	}
	return NULL;
}

bool mirror_match_route(const struct mirror *mirror, uint32_t id, const struct ip_address *address,
                        route_visitor *visit, void *context)
{
	const struct route_table *table = kept_table(mirror, id, address->family);
	struct ip_prefix prefix;

	if (table == NULL || choice_match(table, address, &prefix) == NULL)
		return false;
	visit_prefix(mirror, table, &prefix, true, visit, context);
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
