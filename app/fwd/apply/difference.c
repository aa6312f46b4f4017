#include "apply/difference.h"

#include <string.h>

static bool subnet_has_moved(const struct provision_address *address, const struct provision *other)
{
	const struct ip_address *host = &address->prefix.address;
	const struct provision_address *successor = address_on_link_with(other, "", host);

	return successor != NULL && successor->prefix.length == address->prefix.length &&
	       !address_is_ipv6_link_local(host) &&
	       address_on_link_with(other, address->device, host) == NULL;
}

enum entry_difference difference_of_address(const struct provision_address *address,
                                            const struct provision *other)
{
	for (size_t i = 0; i < other->addresses.count; i++) {
		const struct provision_address *counterpart = &other->addresses.items[i];

		if (strcmp(counterpart->device, address->device) != 0 ||
		    memcmp(&counterpart->prefix.address, &address->prefix.address,
		           sizeof(struct ip_address)) != 0)
			continue;
		if (counterpart->prefix.length == address->prefix.length)
			return DIFFERENCE_NONE;
		if (address->prefix.address.family == IPV6)
			return DIFFERENCE_CHANGED;
	}
	return subnet_has_moved(address, other) ? DIFFERENCE_CHANGED : DIFFERENCE_MISSING;
}

enum entry_difference difference_of_neighbor(const struct provision_neighbor *neighbor,
                                             const struct provision *other)
{
	const struct provision_neighbor *counterpart = provision_find_neighbor(other, neighbor);

	if (counterpart == NULL)
		return DIFFERENCE_MISSING;
	if (memcmp(counterpart->mac, neighbor->mac, MAC_BYTES) != 0 ||
	    counterpart->flags != neighbor->flags || counterpart->state != neighbor->state)
		return DIFFERENCE_CHANGED;
	return DIFFERENCE_NONE;
}

struct provision_route *route_next_in_place(const struct provision *provision,
                                            const struct provision_route *place, size_t *cursor)
{
	struct provision_route *route;

	do
		route = route_find(provision, &place->prefix, cursor);
	while (route != NULL && (route->stage == STAGE_NEVER || route->metric != place->metric ||
	                         route->spec->table != place->spec->table));
	return route;
}

bool routes_are_equal(const struct provision_route *a, const struct provision_route *b)
{
	const size_t first = offsetof(struct route_spec, table),
		     end = offsetof(struct route_spec, checked);

	return (a->verb == VERB_PREPEND) == (b->verb == VERB_PREPEND) &&
	       memcmp((const char *)a->spec + first, (const char *)b->spec + first, end - first) ==
	               0 &&
	       a->spec->nexthop_count == b->spec->nexthop_count &&
	       memcmp(a->spec->nexthops, b->spec->nexthops,
	              a->spec->nexthop_count * sizeof(struct provision_nexthop)) == 0;
}

enum entry_difference difference_of_route(const struct provision_route *route,
                                          const struct provision *own,
                                          const struct provision *other,
                                          const struct provision_route **counterpart)
{
	size_t own_cursor = 0, other_cursor = 0;
	const struct provision_route *ours = route_next_in_place(own, route, &own_cursor);
	const struct provision_route *theirs = route_next_in_place(other, route, &other_cursor);
	unsigned pairs = 0;
	bool same = true;

	*counterpart = theirs;
	if (theirs == NULL)
		return DIFFERENCE_MISSING;
	for (; ours != NULL && theirs != NULL; pairs++) {
		same &= routes_are_equal(ours, theirs);
		if (ours == route)
			*counterpart = theirs;
		ours = route_next_in_place(own, route, &own_cursor);
		theirs = route_next_in_place(other, route, &other_cursor);
	}
	if (ours != NULL || theirs != NULL)
		return DIFFERENCE_REORDERED;
	if (same)
		return DIFFERENCE_NONE;
	return pairs == 1 ? DIFFERENCE_CHANGED : DIFFERENCE_REORDERED;
}
