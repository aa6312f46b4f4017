#include "fwd/mirror/gateways.h"

#include "fwd/base/hash.h"
#include "fwd/mirror/listing.h"
#include "fwd/mirror/mirror_parts.h"

struct route_search {
	const struct mirror *mirror;
	const struct departure *departure;
	struct traced_hop hop;
};

static bool was_sent_to(const struct departure *departure, const struct neighbor_entry *neighbor)
{
	return neighbor != NULL && neighbor->resolved && neighbor->ifindex == departure->ifindex &&
	       memcmp(neighbor->mac, departure->mac, MAC_BYTES) == 0;
}

static bool was_sent_to_address(const struct mirror *mirror, const struct departure *departure,
                                const struct ip_address *address)
{
	return was_sent_to(departure,
	                   neighbor_find(&mirror->neighbors.table, address, departure->ifindex));
}

static void search_route(const struct listed_route *route, void *context)
{
	struct route_search *search = context;

	for (unsigned i = 0; i < route->nexthop_count && !search->hop.is_found; i++) {
		const struct listed_nexthop *nexthop = &route->nexthops[i];
		const struct ip_address *address =
			nexthop->has_gateway ? &nexthop->gateway : &search->departure->destination;

		if (nexthop->ifindex == search->departure->ifindex &&
		    was_sent_to_address(search->mirror, search->departure, address))
			search->hop =
				(struct traced_hop){true, *address, true, route->prefix.length};
	}
}

/* Among the neighbours that any table's routes lead to, one of the packet's family by choice. */
static struct cached_gateway search_gateways(const struct neighbor_table *table,
                                             const struct departure *departure)
{
	struct cached_gateway gateway = {.ifindex = departure->ifindex,
	                                 .family = departure->destination.family};

	memcpy(gateway.mac, departure->mac, MAC_BYTES);
	for (size_t i = 0; i < table->sorted.count; i++) {
		const struct neighbor_entry *neighbor = table->sorted.items[i];

		if (LIST_EMPTY(&neighbor->members) || !was_sent_to(departure, neighbor))
			continue;
		gateway.is_found = true;
		gateway.address = neighbor->address;
		if (neighbor->address.family == gateway.family)
			break;
	}
	return gateway;
}

struct traced_hop mirror_trace_hop(const struct mirror *mirror, struct gateway_cache *cache,
                                   const struct departure *departure)
{
	const uint8_t family = departure->destination.family;
	const uint64_t hash = hash_bytes(hash_number(HASH_START + family, departure->ifindex),
	                                 departure->mac, MAC_BYTES);
	struct cached_gateway *cached = &cache->slots[hash % GATEWAY_CACHE_SLOTS];
	struct route_search search = {.mirror = mirror, .departure = departure};

	mirror_match_route(mirror, departure->table, &departure->destination, search_route,
	                   &search);
	if (search.hop.is_found)
		return search.hop;
	/* Another table had the route: an ip rule chose it, or it leaks from a VRF. */
	if (was_sent_to_address(mirror, departure, &departure->destination))
		return (struct traced_hop){.is_found = true, .address = departure->destination};
	if (cached->ifindex != departure->ifindex || cached->family != family ||
	    memcmp(cached->mac, departure->mac, MAC_BYTES) != 0)
		*cached = search_gateways(&mirror->neighbors.table, departure);
	return (struct traced_hop){.is_found = cached->is_found, .address = cached->address};
}

static void note_length(const struct listed_route *route, void *length)
{
	*(unsigned *)length = route->prefix.length;
}

unsigned mirror_prefix_length(const struct mirror *mirror, uint32_t table,
                              const struct ip_address *address)
{
	unsigned length = 0;

	mirror_match_route(mirror, table, address, note_length, &length);
	return length;
}
