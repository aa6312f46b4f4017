#include "fwd/mirror/route/choice.h"

#include "fwd/mirror/route/cached_length.h"

static const uint16_t fixed_nexthops[] = {
	[ROUTE_LOCAL] = NEXTHOP_LOCAL,         [ROUTE_BROADCAST] = NEXTHOP_BROADCAST,
	[ROUTE_BLACKHOLE] = NEXTHOP_BLACKHOLE, [ROUTE_REJECT] = NEXTHOP_REJECT,
	[ROUTE_THROW] = NEXTHOP_THROW,         [ROUTE_OTHER] = NEXTHOP_SLOW,
};

/* A group, of which it has one use, or else a fixed nexthop. */
struct choice {
	struct rib_group *group;
	uint16_t fixed;
	uint8_t length; /* of the route's prefix */
};

/* NULL stands for a group that could not be made. */
static struct choice choice_of_group(struct rib_group *group, unsigned length)
{
	return (struct choice){group, NEXTHOP_SLOW, length};
}

static bool is_alive(const struct rib_route *route)
{
	return route->group == NULL || route->group->alive;
}

const struct rib_route *choice_first_alive(const struct rib_route *route)
{
	while (route != NULL && !is_alive(route))
		route = route->next;
	return route;
}

const struct rib_route *choice_match(const struct route_table *table,
                                     const struct ip_address *address, struct ip_prefix *prefix)
{
	struct ip_prefix host = ip_host_prefix(address);
	bool claimed = prefix_tree_match(&table->claimed, &host).number != 0;

	for (int length = (int)prefix_tree_match_length(&table->rib.tree, &host); length >= 0;
	     length--) {
		const struct rib_route *route;

		*prefix = ip_prefix_of(address, length);
		route = choice_first_alive(rib_routes(&table->rib, prefix));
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

/* Returns false unless `address` is a resolved neighbour that Linux reaches by a connected route.
 */
static bool choose_neighbor(struct route_selection *selection, const struct route_table *table,
                            const struct ip_address *address, struct choice *choice)
{
	const struct neighbor_table *neighbors = selection->neighbors;
	const struct neighbor_entry *neighbor;
	const struct rib_route *route;
	struct rib_group_spec spec;
	struct ip_prefix subnet;
	struct nexthop nexthop;

	if (neighbor_position(neighbors, address) == neighbor_position_past(neighbors, address))
		return false;
	route = choice_match(table, address, &subnet);
	if (route == NULL || route->kind != ROUTE_UNICAST || route->group->connected == 0 ||
	    route->stale || cached_length_may_decide(table, route) ||
	    has_rival(address->family, route))
		return false;
	/* nftables' `fib` calls a subnet's first address anycast, and goes by the nexthop. */
	if (address->family == IPV6 && subnet.length > 120 && subnet.length < 127 &&
	    memcmp(address->bytes, subnet.address.bytes, IP_ADDRESS_BYTES) == 0)
		return false;
	neighbor = neighbor_find(neighbors, address, route->group->connected);
	if (neighbor == NULL || !neighbor->resolved)
		return false;
	nexthop = (struct nexthop){.gateway = *address,
	                           .has_gateway = true,
	                           .ifindex = neighbor->ifindex,
	                           .weight = 1};
	spec = (struct rib_group_spec){.metrics = route->group->spec.metrics,
	                               .family = address->family,
	                               .nexthop_count = 1,
	                               .nexthops = &nexthop};
	*choice = choice_of_group(rib_group_acquire(&selection->groups, &spec), subnet.length);
	return true;
}

uint16_t choice_local_nexthop(const struct rib_route *best)
{
	return best != NULL && best->in_local_table ? fixed_nexthops[best->kind] : NEXTHOP_NONE;
}

static struct choice choose_route(struct route_selection *selection,
                                  const struct route_table *table, const struct ip_prefix *prefix,
                                  const struct rib_route *best)
{
	struct choice choice = {.fixed = NEXTHOP_NONE, .length = prefix->length};

	if (prefix_tree_match(&table->claimed, prefix).number != 0 ||
	    (ip_prefix_is_host(prefix) &&
	     choose_neighbor(selection, table, &prefix->address, &choice)) ||
	    best == NULL)
		return choice;
	if (best->stale || cached_length_may_decide(table, best))
		choice.fixed = NEXTHOP_SLOW;
	else if (has_rival(table->family, best))
		choice = choice_of_group(acquire_siblings(selection, best), prefix->length);
	else if (best->kind == ROUTE_UNICAST)
		choice.group = rib_group_hold(best->group);
	else
		choice.fixed = fixed_nexthops[best->kind];
	return choice;
}

/* Exchanges the choice's group for one that leads alike. An orphan sends nothing, and stays. */
static void vary(struct choice *choice, const struct rib_group_spec *spec)
{
	struct rib_group *group = choice->group;

	if (group->orphaned)
		return;
	*choice = choice_of_group(rib_group_acquire(group->table, spec), choice->length);
	rib_group_release(group);
}

/* Gives a host with a path MTU the nexthop of its route with that MTU, so larger packets are
 * punted. */
static void heed_path_mtu(struct route_selection *selection, const struct route_table *table,
                          const struct ip_address *host, struct choice *choice)
{
	const unsigned mtu = path_mtu_find(&selection->path_mtus, host);
	struct choice routed = *choice;
	const struct rib_route *route;
	struct rib_group_spec spec;
	struct ip_prefix cover;

	if (mtu == 0)
		return;
	if (routed.group == NULL && routed.fixed == NEXTHOP_NONE &&
	    (route = choice_match(table, host, &cover)) != NULL && !route->in_local_table)
		routed = choose_route(selection, table, &cover, route);
	if (routed.group == NULL)
		return;
	*choice = routed;
	/* Linux's cached route has a host's length, but this table may not be the one that has it.
	 */
	if (routed.length <= table->suppress_length) {
		rib_group_release(routed.group);
		*choice = choice_of_group(NULL, routed.length);
		return;
	}
	spec = routed.group->spec;
	if (spec.metrics.mtu == 0 || spec.metrics.mtu > mtu)
		spec.metrics.mtu = mtu;
	vary(choice, &spec);
}

/*
 * A route that a rule may suppress needs a nexthop that knows its length, which a fixed one cannot.
 * That is no matter where the lookup goes on anyway, nor for IPv4's errors, which are final.
 */
static void mark_length(enum ip_family family, struct choice *choice)
{
	const bool is_error = choice->fixed == NEXTHOP_BLACKHOLE || choice->fixed == NEXTHOP_REJECT;
	struct rib_group_spec spec;

	if (choice->group != NULL) {
		spec = choice->group->spec;
		spec.length_mark = choice->length + 1;
		vary(choice, &spec);
	} else if (nexthop_is_own(choice->fixed) || (is_error && family == IPV6)) {
		choice->fixed = NEXTHOP_SLOW;
	}
}

uint16_t choice_nexthop(struct route_selection *selection, const struct route_table *table,
                        const struct ip_prefix *prefix, const struct rib_route *best)
{
	const uint16_t local = choice_local_nexthop(best);
	struct choice choice;

	/* Any other route in `local` hides the main table's, which a rule may still reach. */
	if (local != NEXTHOP_NONE)
		return nexthop_is_own(local) ? local : NEXTHOP_SLOW;
	choice = choose_route(selection, table, prefix, best);
	if (ip_prefix_is_host(prefix))
		heed_path_mtu(selection, table, &prefix->address, &choice);
	if (choice.length <= table->suppress_length)
		mark_length(table->family, &choice);
	return choice.group != NULL ? rib_group_into_fib_nexthop(choice.group) : choice.fixed;
}
