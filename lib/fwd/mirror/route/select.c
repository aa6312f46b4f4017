#include "fwd/mirror/route/select.h"

/* Destinations that Linux never routes like others, whatever its tables say. */
static const struct reserved {
	struct ip_prefix prefix;
	uint16_t nexthop;
} reserved[] = {
	{{{IPV4, {0}}, 8}, NEXTHOP_MARTIAN}, /* RFC 1812 5.3.7 */
	{{{IPV4, {127}}, 8}, NEXTHOP_MARTIAN},
	{{{IPV4, {224}}, 4}, NEXTHOP_MULTICAST},
	{{{IPV4, {255, 255, 255, 255}}, 32}, NEXTHOP_BROADCAST}, /* RFC 1812 5.3.5.1 */
	{{{IPV6, {0}}, 127}, NEXTHOP_MARTIAN},                   /* RFC 4291 2.5.2 and 2.5.3 */
	{{{IPV6, {0xfe, 0x80}}, 10}, NEXTHOP_LOCAL},             /* RFC 4291 2.5.6 */
	{{{IPV6, {0xff}}, 8}, NEXTHOP_MULTICAST},
};

void selection_init(struct route_selection *selection, struct fib *fib,
                    const struct interface_table *interfaces, struct neighbor_table *neighbors,
                    struct netlink *netlink)
{
	selection->fib = fib;
	selection->interfaces = interfaces;
	selection->neighbors = neighbors;
	selection->groups.nexthops = &fib->nexthops;
	selection->groups.interfaces = interfaces;
	selection->groups.neighbors = neighbors;
	selection->groups.netlink = netlink;
	for (size_t i = 0; i < RTE_DIM(reserved); i++)
		selection->starved[reserved[i].prefix.address.family] |=
			fib_set(fib, &reserved[i].prefix, reserved[i].nexthop) != 0;
}

void selection_destroy(struct route_selection *selection)
{
	rib_clear(&selection->rib);
	rib_group_table_clear(&selection->groups);
	free(selection->path_mtus.sorted.items);
	for (int family = 0; family < IP_FAMILIES; family++)
		prefix_tree_clear(&selection->claimed[family]);
}

bool select_is_reserved(const struct ip_prefix *prefix)
{
	for (size_t i = 0; i < RTE_DIM(reserved); i++) {
		if (ip_prefix_covers(&reserved[i].prefix, prefix))
			return true;
	}
	return false;
}

static bool is_alive(const struct rib_route *route)
{
	return route->group == NULL || route->group->alive;
}

static const struct rib_route *first_alive(const struct rib_route *route)
{
	while (route != NULL && !is_alive(route))
		route = route->next;
	return route;
}

const struct rib_route *select_best(const struct route_selection *selection,
                                    const struct ip_prefix *prefix)
{
	return first_alive(rib_routes(&selection->rib, prefix));
}

const struct rib_route *select_match(const struct route_selection *selection,
                                     const struct ip_address *address, struct ip_prefix *prefix)
{
	struct ip_prefix host = ip_host_prefix(address);
	bool claimed = prefix_tree_match(&selection->claimed[address->family], &host).number != 0;

	for (int length = host.length; length >= 0; length--) {
		const struct rib_route *route;

		*prefix = ip_prefix_of(address, length);
		route = select_best(selection, prefix);
		if (route != NULL && (route->in_local_table || !claimed))
			return route;
	}
	return NULL;
}

/* Among equals IPv4 takes the first, while IPv6 shares traffic or weighs preferences. */
static bool has_rival(enum ip_family family, const struct rib_route *best)
{
	for (const struct rib_route *other = best->next;
	     family == IPV6 && other != NULL && route_compare_rank(other, best) == 0;
	     other = other->next) {
		if (is_alive(other))
			return true;
	}
	return false;
}

/* The group of the IPv6 multipath route that begins at `best`; or NULL if it is not just that. */
static struct rib_group *acquire_siblings(struct route_selection *selection,
                                          const struct rib_route *best)
{
	struct rib_group_spec spec = {.family = IPV6};
	struct nexthop_list list;

	list.count = 0;
	for (const struct rib_route *route = best;
	     route != NULL && route_compare_rank(route, best) == 0; route = route->next) {
		if (!route->may_have_siblings || route->stale || route->group == NULL ||
		    memcmp(&route->group->spec.metrics, &best->group->spec.metrics,
		           sizeof(spec.metrics)) != 0)
			return NULL;
		nexthop_list_add(&list, &route->group->nexthops[0]);
	}
	spec.metrics = best->group->spec.metrics;
	spec.nexthops = list.nexthops;
	spec.nexthop_count = list.count;
	return rib_group_acquire(&selection->groups, &spec);
}

/* The nexthop to a resolved neighbour that Linux reaches by a connected route, or NEXTHOP_NONE. */
static uint16_t nexthop_to_host(struct route_selection *selection, const struct ip_address *address)
{
	const struct neighbor_table *neighbors = selection->neighbors;
	const struct neighbor_entry *neighbor;
	const struct rib_route *route;
	struct ip_prefix subnet;
	struct nexthop nexthop;

	if (neighbor_position(neighbors, address) == neighbor_position_past(neighbors, address))
		return NEXTHOP_NONE;
	route = select_match(selection, address, &subnet);
	if (route == NULL || route->group == NULL || route->group->connected == 0 || route->stale ||
	    has_rival(address->family, route))
		return NEXTHOP_NONE;
	/* nftables' `fib` calls a subnet's first address anycast, and goes by the nexthop for that.
	 */
	if (address->family == IPV6 && subnet.length > 120 && subnet.length < 127 &&
	    memcmp(address->bytes, subnet.address.bytes, IP_ADDRESS_BYTES) == 0)
		return NEXTHOP_NONE;
	neighbor = neighbor_find(neighbors, address, route->group->connected);
	if (neighbor == NULL || !neighbor->resolved)
		return NEXTHOP_NONE;
	nexthop = (struct nexthop){.gateway = *address,
	                           .has_gateway = true,
	                           .ifindex = neighbor->ifindex,
	                           .weight = 1};
	return rib_group_into_fib_nexthop(rib_group_acquire(
		&selection->groups, &(struct rib_group_spec){.metrics = route->group->spec.metrics,
	                                                     .family = address->family,
	                                                     .nexthop_count = 1,
	                                                     .nexthops = &nexthop}));
}

/* `route` is the prefix's best. Returns with one use of the nexthop. */
static uint16_t choose_nexthop(struct route_selection *selection, const struct ip_prefix *prefix,
                               const struct rib_route *route)
{
	static const uint16_t fixed[] = {
		[ROUTE_LOCAL] = NEXTHOP_LOCAL,         [ROUTE_BROADCAST] = NEXTHOP_BROADCAST,
		[ROUTE_BLACKHOLE] = NEXTHOP_BLACKHOLE, [ROUTE_REJECT] = NEXTHOP_REJECT,
		[ROUTE_OTHER] = NEXTHOP_SLOW,
	};
	enum ip_family family = prefix->address.family;
	uint16_t host;

	if (route != NULL && route->in_local_table)
		return fixed[route->kind];
	if (prefix_tree_match(&selection->claimed[family], prefix).number != 0)
		return NEXTHOP_NONE;
	if (route == NULL && family == IPV4 && prefix->length == 0 && selection->has_default_table)
		return NEXTHOP_SLOW;
	host = ip_prefix_is_host(prefix) ? nexthop_to_host(selection, &prefix->address)
	                                 : NEXTHOP_NONE;
	if (host != NEXTHOP_NONE || route == NULL)
		return host;
	if (route->stale)
		return NEXTHOP_SLOW;
	if (has_rival(family, route))
		return rib_group_into_fib_nexthop(acquire_siblings(selection, route));
	return route->kind == ROUTE_UNICAST
	               ? rib_group_into_fib_nexthop(rib_group_hold(route->group))
	               : fixed[route->kind];
}

/*
 * For a host with a path MTU, gives the nexthop of its route with that MTU, so that its larger
 * packets are punted. Otherwise, and for a route that forwards nothing, as choose_nexthop().
 */
static uint16_t choose_with_path_mtu(struct route_selection *selection,
                                     const struct ip_prefix *prefix, const struct rib_route *route)
{
	unsigned mtu = ip_prefix_is_host(prefix)
	                       ? path_mtu_find(&selection->path_mtus, &prefix->address)
	                       : 0;
	uint16_t own = choose_nexthop(selection, prefix, route), routed = own, limited;
	const struct rib_group *group;
	struct rib_group_spec spec;
	struct ip_prefix cover;

	if (mtu == 0)
		return own;
	if (own == NEXTHOP_NONE && select_match(selection, &prefix->address, &cover) != NULL)
		routed = choose_nexthop(selection, &cover, select_best(selection, &cover));
	group = selection->groups.by_fib_nexthop[routed];
	if (group == NULL)
		return own;
	if (group->orphaned)
		return routed;
	spec = group->spec;
	if (spec.metrics.mtu == 0 || spec.metrics.mtu > mtu)
		spec.metrics.mtu = mtu;
	limited = rib_group_into_fib_nexthop(rib_group_acquire(&selection->groups, &spec));
	rib_group_release_fib_nexthop(&selection->groups, routed);
	return limited;
}

/* The prefix's entry in struct linkdown_routes. `nexthop` is the one that it is forwarded by. */
static uint16_t linkdown_entry(const struct ip_prefix *prefix, const struct rib_route *first,
                               uint16_t nexthop)
{
	const struct rib_route *best = first_alive(first);

	/* No lookup takes the dead path of an IPv6 multipath route. */
	if (best == first ||
	    (best != NULL && prefix->address.family == IPV6 && first->may_have_siblings &&
	     best->may_have_siblings && route_compare_rank(first, best) == 0))
		return NEXTHOP_NONE;
	if (best != NULL && nexthop != NEXTHOP_NONE)
		return nexthop;
	/* Without a default route there is no way out, as with a route that rejects. */
	return prefix->length == 0 && nexthop == NEXTHOP_NONE ? NEXTHOP_REJECT : NEXTHOP_SLOW;
}

static void note_linkdown(struct route_selection *selection, const struct ip_prefix *prefix,
                          uint16_t entry)
{
	const enum ip_family family = prefix->address.family;
	struct linkdown_routes *routes = &selection->fib->linkdown[family];
	const uint16_t old = routes->count > 0 ? table_get(&routes->table, prefix) : NEXTHOP_NONE;

	if (entry == old)
		return;
	if ((old == NEXTHOP_NONE && routes->count == LINKDOWN_ROUTES_MAX) ||
	    table_set(&routes->table, prefix, entry) != 0)
		routes->is_incomplete = selection->misses_linkdown[family] = true;
	routes->count +=
		(table_get(&routes->table, prefix) != NEXTHOP_NONE) - (old != NEXTHOP_NONE);
	/* Only a walk can find those that were left out, now that there is room for them. */
	selection->claims_changed |= selection->misses_linkdown[family] && entry == NEXTHOP_NONE &&
	                             routes->count <= LINKDOWN_ROUTES_MAX / 2;
}

static void select_one(struct route_selection *selection, const struct ip_prefix *prefix)
{
	bool *starved = &selection->starved[prefix->address.family];
	const struct rib_route *first;
	uint16_t old, nexthop;

	if (select_is_reserved(prefix))
		return;
	old = fib_get(selection->fib, prefix);
	first = rib_routes(&selection->rib, prefix);
	nexthop = choose_with_path_mtu(selection, prefix, first_alive(first));
	note_linkdown(selection, prefix, linkdown_entry(prefix, first, nexthop));
	if ((nexthop != old || selection->rebuilding) &&
	    fib_set(selection->fib, prefix, nexthop) != 0) {
		*starved = true;
		if (fib_get(selection->fib, prefix) != nexthop)
			old = nexthop;
	}
	rib_group_release_fib_nexthop(&selection->groups, old);
}

static void update_claim(struct route_selection *selection, const struct ip_prefix *prefix)
{
	struct prefix_tree *claimed = &selection->claimed[prefix->address.family];
	const struct rib_route *first = rib_routes(&selection->rib, prefix);
	union tree_value claim = {.number = first != NULL && first->in_local_table};

	if (claim.number == prefix_tree_get(claimed, prefix).number || select_is_reserved(prefix))
		return;
	selection->starved[prefix->address.family] |= prefix_tree_put(claimed, prefix, claim) != 0;
	prefix_tree_prune(claimed, prefix);
	selection->claims_changed = true;
}

static void select_path_mtus_in(struct route_selection *selection, const struct path_mtu_list *list,
                                const struct ip_prefix *prefix)
{
	for (size_t at = path_mtu_position(list, &prefix->address);
	     at < list->sorted.count &&
	     ip_prefix_contains(prefix, &list->sorted.items[at].destination);
	     at++) {
		struct ip_prefix host = ip_host_prefix(&list->sorted.items[at].destination);

		select_one(selection, &host);
	}
}

void select_path_mtus(struct route_selection *selection, struct path_mtu_list path_mtus)
{
	const struct ip_prefix everything = {.address.family = IPV6};
	struct path_mtu_list old = selection->path_mtus;

	selection->path_mtus = path_mtus;
	select_path_mtus_in(selection, &old, &everything);
	select_path_mtus_in(selection, &path_mtus, &everything);
	free(old.sorted.items);
}

void select_prefix(struct route_selection *selection, const struct ip_prefix *prefix)
{
	const struct neighbor_table *neighbors = selection->neighbors;

	select_one(selection, prefix);
	if (ip_prefix_is_host(prefix))
		return;
	update_claim(selection, prefix);
	select_path_mtus_in(selection, &selection->path_mtus, prefix);
	for (size_t at = neighbor_position(neighbors, &prefix->address);
	     at < neighbors->sorted.count &&
	     ip_prefix_contains(prefix, &neighbors->sorted.items[at]->address);) {
		struct ip_prefix host = ip_host_prefix(&neighbors->sorted.items[at]->address);

		/* Selecting may add or free gateways, so find the place again. */
		select_one(selection, &host);
		at = neighbor_position_past(neighbors, &host.address);
	}
}

/* A walk in progress goes on to its end, so that a flapping link cannot keep it from ending. */
void select_work(struct route_selection *selection, unsigned limit)
{
	if (!selection->is_walking && select_has_work(selection)) {
		selection->claims_changed = selection->groups.choices_changed = false;
		selection->is_walking = true;
		memset(selection->misses_linkdown, 0, sizeof(selection->misses_linkdown));
		selection->cursor = (struct ip_prefix){.address.family = IPV4};
	}
	for (; selection->is_walking && limit > 0; limit--) {
		select_prefix(selection, &selection->cursor);
		selection->is_walking = rib_next(&selection->rib, &selection->cursor);
		for (int family = 0; !selection->is_walking && family < IP_FAMILIES; family++)
			selection->fib->linkdown[family].is_incomplete =
				selection->misses_linkdown[family];
	}
}

bool select_has_work(const struct route_selection *selection)
{
	return selection->is_walking || selection->claims_changed ||
	       selection->groups.choices_changed;
}

void select_default_table(struct route_selection *selection, bool has_routes)
{
	if (selection->has_default_table == has_routes)
		return;
	selection->has_default_table = has_routes;
	select_one(selection, &(struct ip_prefix){.address.family = IPV4});
}
