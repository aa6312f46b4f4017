#include "provision/difference.h"

#include <string.h>

static bool subnet_has_moved(const struct address *address, const struct provision *other)
{
	const struct ip_address *host = &address->prefix.address;
	const struct address *heir = address_on_link_with(other, "", host);

	return heir != NULL && heir->prefix.length == address->prefix.length &&
	       !address_is_ipv6_link_local(host) &&
	       address_on_link_with(other, address->device, host) == NULL;
}

enum difference difference_of_address(const struct address *address, const struct provision *other)
{
	for (size_t i = 0; i < other->address_count; i++) {
		const struct address *rival = &other->addresses[i];

		if (strcmp(rival->device, address->device) != 0 ||
		    memcmp(&rival->prefix.address, &address->prefix.address,
		           sizeof(struct ip_address)) != 0)
			continue;
		if (rival->prefix.length == address->prefix.length)
			return DIFFERENCE_NONE;
		if (address->prefix.address.family == IPV6)
			return DIFFERENCE_CHANGED;
	}
	return subnet_has_moved(address, other) ? DIFFERENCE_CHANGED : DIFFERENCE_MISSING;
}

enum difference difference_of_neighbor(const struct neighbor *neighbor,
                                       const struct provision *other)
{
	const struct neighbor *rival = provision_find_neighbor(other, neighbor);

	if (rival == NULL)
		return DIFFERENCE_MISSING;
	if (memcmp(rival->mac, neighbor->mac, MAC_BYTES) != 0 || rival->flags != neighbor->flags ||
	    rival->state != neighbor->state)
		return DIFFERENCE_CHANGED;
	return DIFFERENCE_NONE;
}

struct route *route_next_in_place(const struct provision *provision, const struct route *place,
                                  size_t *cursor)
{
	struct route *route;

	do
		route = route_find(provision, &place->prefix, cursor);
	while (route != NULL && (route->stage == STAGE_NEVER || route->metric != place->metric ||
	                         route->spec->table != place->spec->table));
	return route;
}

bool routes_are_equal(const struct route *a, const struct route *b)
{
	const size_t first = offsetof(struct route_spec, table),
		     end = offsetof(struct route_spec, checked);

	return (a->verb == VERB_PREPEND) == (b->verb == VERB_PREPEND) &&
	       memcmp((const char *)a->spec + first, (const char *)b->spec + first, end - first) ==
	               0 &&
	       a->spec->hop_count == b->spec->hop_count &&
	       memcmp(a->spec->hops, b->spec->hops,
	              a->spec->hop_count * sizeof(struct route_hop)) == 0;
}

enum difference difference_of_route(const struct route *route, const struct provision *own,
                                    const struct provision *other, const struct route **counterpart)
{
	size_t own_cursor = 0, other_cursor = 0;
	const struct route *ours = route_next_in_place(own, route, &own_cursor);
	const struct route *theirs = route_next_in_place(other, route, &other_cursor);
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
