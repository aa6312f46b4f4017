#include "fwd/linux/mirror/select.h"

#include "fwd/log.h"

/* Destinations that Linux never routes like others, whatever its tables say. */
static const struct reserved {
	struct ip_prefix prefix;
	uint16_t hop;
} reserved[] = {
	{{{IPV4, {0}}, 8}, HOP_MARTIAN}, /* RFC 1812 5.3.7 */
	{{{IPV4, {127}}, 8}, HOP_MARTIAN},
	{{{IPV4, {224}}, 4}, HOP_MULTICAST},
	{{{IPV4, {255, 255, 255, 255}}, 32}, HOP_BROADCAST}, /* RFC 1812 5.3.5.1 */
	{{{IPV6, {0}}, 127}, HOP_MARTIAN},                   /* RFC 4291 2.5.2 and 2.5.3 */
	{{{IPV6, {0xfe, 0x80}}, 10}, HOP_LOCAL},             /* RFC 4291 2.5.6 */
	{{{IPV6, {0xff}}, 8}, HOP_MULTICAST},
};

void selection_init(struct selection *selection, struct fib *fib)
{
	selection->fib = fib;
	selection->neighbors.hops = &fib->hops;
	selection->neighbors.links = selection->links;
	for (size_t i = 0; i < RTE_DIM(reserved); i++)
		selection->starved[reserved[i].prefix.address.family] |=
			fib_set(fib, &reserved[i].prefix, reserved[i].hop) != 0;
}

void selection_destroy(struct selection *selection)
{
	rib_clear(&selection->rib);
	neighbor_table_clear(&selection->neighbors);
	for (int family = 0; family < IP_FAMILIES; family++)
		prefix_tree_clear(&selection->claimed[family]);
}

static bool is_reserved(const struct ip_prefix *prefix)
{
	for (size_t i = 0; i < RTE_DIM(reserved); i++) {
		if (ip_prefix_covers(&reserved[i].prefix, prefix))
			return true;
	}
	return false;
}

/* The first route, from `route` on, that Linux would not pass over. */
static const struct route *first_alive(const struct selection *selection, enum ip_family family,
                                       const struct route *route)
{
	while (route != NULL && route_uses_port(route) &&
	       !link_carries_routes(&selection->links[route->port], family))
		route = route->next;
	return route;
}

/* The route that Linux would take for `prefix` itself, or NULL. */
static const struct route *best_route(const struct selection *selection,
                                      const struct ip_prefix *prefix)
{
	static const struct route unknown = {.kind = ROUTE_OTHER};
	enum ip_family family = prefix->address.family;
	const struct route *best =
		first_alive(selection, family, rib_routes(&selection->rib, prefix));
	const struct route *second;

	if (best == NULL || best->in_local_table)
		return best;
	/* Among equals IPv4 takes the first, while IPv6 shares traffic or weighs preferences. */
	second = family == IPV6 ? first_alive(selection, family, best->next) : NULL;
	if (best->doubtful || (second != NULL && route_compare_rank(best, second) == 0))
		return &unknown;
	return best;
}

static bool has_neighbor_at(const struct neighbor_table *neighbors,
                            const struct ip_address *address)
{
	size_t at = neighbor_position(neighbors, address);

	return at < neighbors->count &&
	       memcmp(&neighbors->sorted[at]->address, address, sizeof(*address)) == 0;
}

/* The connected route by which Linux reaches `address` as a resolved neighbour, or NULL. */
static const struct route *route_to_host(const struct selection *selection,
                                         const struct ip_address *address)
{
	const struct route *route = NULL;
	const struct neighbor *neighbor;

	if (!has_neighbor_at(&selection->neighbors, address))
		return NULL;
	for (int length = ip_bits(address->family); route == NULL && length >= 0; length--) {
		struct ip_prefix cover = ip_prefix_of(address, length);

		route = best_route(selection, &cover);
	}
	if (route == NULL || route->kind != ROUTE_CONNECTED)
		return NULL;
	neighbor = neighbor_find(&selection->neighbors, address, route->port);
	return neighbor != NULL && neighbor->resolved ? route : NULL;
}

static uint16_t hop_through(struct selection *selection, enum ip_family family,
                            const struct route *route, const struct ip_address *neighbor)
{
	uint16_t hop =
		next_hop_acquire(&selection->neighbors, neighbor, route->port, family, route->mtu);

	if (hop != HOP_NONE)
		return hop;
	if (!selection->out_of_hops)
		log_warning(
			"no room for more than %u next hops; traffic to others goes through Linux",
			hop_count(&selection->fib->hops));
	selection->out_of_hops = true;
	return HOP_SLOW;
}

/* Returns with one use of the hop. */
static uint16_t choose_hop(struct selection *selection, const struct ip_prefix *prefix)
{
	static const uint16_t fixed[] = {
		[ROUTE_CONNECTED] = HOP_UNRESOLVED, [ROUTE_LOCAL] = HOP_LOCAL,
		[ROUTE_BROADCAST] = HOP_BROADCAST,  [ROUTE_BLACKHOLE] = HOP_BLACKHOLE,
		[ROUTE_REJECT] = HOP_REJECT,        [ROUTE_OTHER] = HOP_SLOW,
	};
	enum ip_family family = prefix->address.family;
	const struct route *route = best_route(selection, prefix), *connected;

	if (route != NULL && route->in_local_table)
		return fixed[route->kind];
	if (prefix_tree_match(&selection->claimed[family], prefix).number != 0)
		return HOP_NONE;
	connected = ip_prefix_is_host(prefix) ? route_to_host(selection, &prefix->address) : NULL;
	if (connected != NULL)
		return hop_through(selection, family, connected, &prefix->address);
	if (route == NULL)
		return HOP_NONE;
	return route->kind == ROUTE_GATEWAY ? hop_through(selection, family, route, &route->gateway)
	                                    : fixed[route->kind];
}

static void select_one(struct selection *selection, const struct ip_prefix *prefix)
{
	bool *starved = &selection->starved[prefix->address.family];
	uint16_t old, hop;

	if (is_reserved(prefix))
		return;
	old = fib_get(selection->fib, prefix);
	hop = choose_hop(selection, prefix);
	if ((hop != old || selection->rebuilding) && fib_set(selection->fib, prefix, hop) != 0) {
		*starved = true;
		if (fib_get(selection->fib, prefix) != hop)
			old = hop;
	}
	next_hop_release(&selection->neighbors, old);
}

static void update_claim(struct selection *selection, const struct ip_prefix *prefix)
{
	struct prefix_tree *claimed = &selection->claimed[prefix->address.family];
	const struct route *first = rib_routes(&selection->rib, prefix);
	union tree_value claim = {.number = first != NULL && first->in_local_table};

	if (claim.number == prefix_tree_get(claimed, prefix).number || is_reserved(prefix))
		return;
	selection->starved[prefix->address.family] |= prefix_tree_put(claimed, prefix, claim) != 0;
	prefix_tree_prune(claimed, prefix);
	selection->claims_changed = true;
}

void select_prefix(struct selection *selection, const struct ip_prefix *prefix)
{
	const struct neighbor_table *neighbors = &selection->neighbors;

	select_one(selection, prefix);
	if (ip_prefix_is_host(prefix))
		return;
	update_claim(selection, prefix);
	for (size_t at = neighbor_position(neighbors, &prefix->address);
	     at < neighbors->count &&
	     ip_prefix_contains(prefix, &neighbors->sorted[at]->address);) {
		struct ip_prefix host = ip_host_prefix(&neighbors->sorted[at]->address);

		/* Selecting may add or free gateways, so find the place again. */
		select_one(selection, &host);
		at = neighbor_position(neighbors, &host.address);
		while (at < neighbors->count &&
		       ip_prefix_contains(&host, &neighbors->sorted[at]->address))
			at++;
	}
}
