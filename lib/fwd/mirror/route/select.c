#include "fwd/mirror/route/select.h"

#include <errno.h>

#include "fwd/mirror/route/choice.h"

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

/* Workers also get `local` by itself, for the ip rules that name it. */
int selection_init(struct route_selection *selection, struct fib *fib, struct resync *resync,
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
	for (size_t i = 0; i < RTE_DIM(reserved); i++) {
		if (fib_set(fib, &reserved[i].prefix, reserved[i].nexthop) != 0)
			return -ENOMEM;
	}
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct table *local = fib_add_table(fib, family, TABLE_ID_LOCAL);

		if (local == NULL)
			return -ENOMEM;
		local->is_whole = true;
	}
	return route_tables_init(&selection->tables, resync) ? 0 : -ENOMEM;
}

void selection_destroy(struct route_selection *selection)
{
	route_tables_destroy(&selection->tables);
	rib_group_table_clear(&selection->groups);
	free(selection->path_mtus.sorted.items);
}

bool select_is_reserved(const struct ip_prefix *prefix)
{
	for (size_t i = 0; i < RTE_DIM(reserved); i++) {
		if (ip_prefix_covers(&reserved[i].prefix, prefix))
			return true;
	}
	return false;
}

/* The prefix's entry in struct linkdown_routes. `nexthop` is the one that it is forwarded by. */
static uint16_t linkdown_entry(const struct ip_prefix *prefix, const struct rib_route *first,
                               uint16_t nexthop)
{
	const struct rib_route *best = choice_first_alive(first);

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

static void note_linkdown(struct route_selection *selection, struct route_table *table,
                          const struct ip_prefix *prefix, uint16_t entry)
{
	struct linkdown_routes *routes = &selection->fib->linkdown[table->family];
	uint16_t old;

	if (!route_table_is_main(table)) {
		if (entry != NEXTHOP_NONE)
			routes->are_elsewhere = table->misses_linkdown = true;
		return;
	}
	old = routes->count > 0 ? table_get(&routes->table, prefix) : NEXTHOP_NONE;
	if (entry == old)
		return;
	if ((old == NEXTHOP_NONE && routes->count == LINKDOWN_ROUTES_MAX) ||
	    table_set(&routes->table, prefix, entry) != 0)
		routes->is_incomplete = table->misses_linkdown = true;
	routes->count +=
		(table_get(&routes->table, prefix) != NEXTHOP_NONE) - (old != NEXTHOP_NONE);
	/* Only a walk can find those that were left out, now that there is room for them. */
	if (table->misses_linkdown && entry == NEXTHOP_NONE &&
	    routes->count <= LINKDOWN_ROUTES_MAX / 2)
		select_all_later(selection, table);
}

/*
 * A table has hosts only on the links where it has had a subnet. This filter of those links keeps
 * each of a thousand VRFs from looking up the neighbours of all others.
 */
static void note_link(struct route_table *table, unsigned ifindex)
{
	table->links[ifindex % LINK_FILTER_BITS / 64] |= UINT64_C(1) << ifindex % 64;
}

static bool may_reach_link(const struct route_table *table, unsigned ifindex)
{
	return table->links[ifindex % LINK_FILTER_BITS / 64] >> ifindex % 64 & 1;
}

/* Takes over a use of `nexthop`. Returns the one that the prefix had. */
static uint16_t publish(struct route_selection *selection, uint32_t id,
                        const struct ip_prefix *prefix, uint16_t nexthop)
{
	const uint16_t old = fib_get_in(selection->fib, id, prefix);
	uint16_t unused = old;

	if ((nexthop != old || selection->rebuilding) &&
	    fib_set_in(selection->fib, id, prefix, nexthop) != 0) {
		selection->starved[prefix->address.family] = true;
		if (fib_get_in(selection->fib, id, prefix) != nexthop)
			unused = nexthop;
	}
	rib_group_release_fib_nexthop(&selection->groups, unused);
	return old;
}

/* Whether an entry of the main table may stand for a route in `local`. */
static bool may_be_local(uint16_t nexthop)
{
	return nexthop_is_own(nexthop) || nexthop == NEXTHOP_SLOW;
}

static void select_one(struct route_selection *selection, struct route_table *table,
                       const struct ip_prefix *prefix)
{
	const struct rib_route *first, *best;
	uint16_t old, nexthop;

	if (select_is_reserved(prefix))
		return;
	first = rib_routes(&table->rib, prefix);
	best = choice_first_alive(first);
	if (best != NULL && best->group != NULL && best->group->connected != 0)
		note_link(table, best->group->connected);
	nexthop = choice_nexthop(selection, table, prefix, best);
	note_linkdown(selection, table, prefix, linkdown_entry(prefix, first, nexthop));
	old = publish(selection, table->id, prefix, nexthop);
	if (route_table_is_main(table) && (may_be_local(old) || may_be_local(nexthop)))
		publish(selection, TABLE_ID_LOCAL, prefix, choice_local_nexthop(best));
}

static void update_claim(struct route_selection *selection, struct route_table *table,
                         const struct ip_prefix *prefix)
{
	const struct rib_route *first = rib_routes(&table->rib, prefix);
	union tree_value claim = {.number = first != NULL && first->in_local_table};

	if (claim.number == prefix_tree_get(&table->claimed, prefix).number ||
	    select_is_reserved(prefix))
		return;
	selection->starved[table->family] |= prefix_tree_put(&table->claimed, prefix, claim) != 0;
	prefix_tree_prune(&table->claimed, prefix);
	select_all_later(selection, table);
}

static void select_path_mtus_in(struct route_selection *selection, struct route_table *table,
                                const struct path_mtu_list *list, const struct ip_prefix *prefix)
{
	for (size_t at = path_mtu_position(list, &prefix->address);
	     at < list->sorted.count &&
	     ip_prefix_contains(prefix, &list->sorted.items[at].destination);
	     at++) {
		struct ip_prefix host = ip_host_prefix(&list->sorted.items[at].destination);

		select_one(selection, table, &host);
	}
}

/* Tables share the caches of nexthop objects, so a path MTU counts in all of them. */
void select_path_mtus(struct route_selection *selection, struct path_mtu_list path_mtus)
{
	const struct ip_prefix everything = {.address.family = IPV6};
	struct path_mtu_list old = selection->path_mtus;

	selection->path_mtus = path_mtus;
	for (size_t i = 0; i < selection->tables.sorted.count; i++) {
		struct route_table *table = selection->tables.sorted.items[i];

		if (table->family != IPV6)
			continue;
		select_path_mtus_in(selection, table, &old, &everything);
		select_path_mtus_in(selection, table, &path_mtus, &everything);
	}
	free(old.sorted.items);
}

void select_neighbor(struct route_selection *selection, const struct ip_address *address,
                     int ifindex)
{
	const struct ip_prefix host = ip_host_prefix(address);

	for (size_t i = 0; i < selection->tables.sorted.count; i++) {
		struct route_table *table = selection->tables.sorted.items[i];

		if (table->family == address->family && may_reach_link(table, ifindex))
			select_one(selection, table, &host);
	}
}

void select_prefix(struct route_selection *selection, struct route_table *table,
                   const struct ip_prefix *prefix)
{
	const struct neighbor_table *neighbors = selection->neighbors;

	select_one(selection, table, prefix);
	if (ip_prefix_is_host(prefix))
		return;
	update_claim(selection, table, prefix);
	select_path_mtus_in(selection, table, &selection->path_mtus, prefix);
	for (size_t at = neighbor_position(neighbors, &prefix->address);
	     at < neighbors->sorted.count &&
	     ip_prefix_contains(prefix, &neighbors->sorted.items[at]->address);) {
		const struct neighbor_entry *neighbor = neighbors->sorted.items[at++];
		struct ip_prefix host;

		if (!may_reach_link(table, neighbor->ifindex))
			continue;
		/* Selecting may add or free gateways, so find the place again. */
		host = ip_host_prefix(&neighbor->address);
		select_one(selection, table, &host);
		at = neighbor_position_past(neighbors, &host.address);
	}
}
