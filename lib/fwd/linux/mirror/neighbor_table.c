#include "fwd/linux/mirror/neighbor_table.h"

#include <stdlib.h>
#include <string.h>

#include <rte_ether.h>

static int compare(const struct neighbor *neighbor, const struct ip_address *address, unsigned port)
{
	int order = memcmp(&neighbor->address, address, sizeof(*address));

	return order != 0 ? order : neighbor->port - (int)port;
}

static size_t position(const struct neighbor_table *table, const struct ip_address *address,
                       unsigned port)
{
	size_t low = 0, high = table->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare(table->sorted[middle], address, port) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t neighbor_position(const struct neighbor_table *table, const struct ip_address *address)
{
	return position(table, address, 0);
}

struct neighbor *neighbor_find(const struct neighbor_table *table, const struct ip_address *address,
                               unsigned port)
{
	size_t at = position(table, address, port);

	return at < table->count && compare(table->sorted[at], address, port) == 0
	               ? table->sorted[at]
	               : NULL;
}

struct neighbor *neighbor_intern(struct neighbor_table *table, const struct ip_address *address,
                                 unsigned port)
{
	struct neighbor *neighbor = neighbor_find(table, address, port);
	size_t at;

	if (neighbor != NULL)
		return neighbor;
	if (table->count == table->room) {
		size_t room = 2 * table->room + 16;
		struct neighbor **sorted =
			reallocarray(table->sorted, room, sizeof(struct neighbor *));

		if (sorted == NULL)
			return NULL;
		table->sorted = sorted;
		table->room = room;
	}
	neighbor = malloc(sizeof(*neighbor));
	if (neighbor == NULL)
		return NULL;
	*neighbor = (struct neighbor){.address = *address, .port = port};
	at = position(table, address, port);
	memmove(&table->sorted[at + 1], &table->sorted[at],
	        (table->count++ - at) * sizeof(struct neighbor *));
	table->sorted[at] = neighbor;
	return neighbor;
}

static void publish(struct neighbor_table *table, const struct next_hop *next_hop)
{
	const struct neighbor *neighbor = next_hop->neighbor;
	const struct link *link = &table->links[neighbor->port];
	struct adjacency adjacency = {.port = neighbor->port};
	unsigned mtu = RTE_MIN(link->mtu, link->families[next_hop->family].mtu);

	if (!neighbor->resolved || !link->up || !link->carrier) {
		hop_set(table->hops, next_hop->hop, NULL);
		return;
	}
	if (next_hop->route_mtu != 0)
		mtu = RTE_MIN(mtu, next_hop->route_mtu);
	adjacency.max_frame = RTE_ETHER_HDR_LEN + RTE_MIN(mtu, (unsigned)MTU_MAX);
	memcpy(adjacency.destination, neighbor->mac, MAC_BYTES);
	memcpy(adjacency.source, link->mac, MAC_BYTES);
	hop_set(table->hops, next_hop->hop, &adjacency);
}

static void forget_if_unkept(struct neighbor_table *table, struct neighbor *neighbor)
{
	size_t at;

	if (neighbor->resolved || neighbor->next_hops != NULL)
		return;
	at = position(table, &neighbor->address, neighbor->port);
	memmove(&table->sorted[at], &table->sorted[at + 1],
	        (--table->count - at) * sizeof(struct neighbor *));
	free(neighbor);
}

void neighbor_changed(struct neighbor_table *table, struct neighbor *neighbor)
{
	for (struct next_hop *next_hop = neighbor->next_hops; next_hop != NULL;
	     next_hop = next_hop->next)
		publish(table, next_hop);
	forget_if_unkept(table, neighbor);
}

static struct next_hop *add_next_hop(struct neighbor_table *table, struct neighbor *neighbor,
                                     enum ip_family family, uint16_t route_mtu)
{
	struct next_hop *next_hop = malloc(sizeof(*next_hop));
	uint16_t hop = next_hop != NULL ? hop_take(table->hops) : HOP_NONE;

	if (hop == HOP_NONE) {
		free(next_hop);
		return NULL;
	}
	*next_hop = (struct next_hop){neighbor->next_hops, neighbor, 0, hop, route_mtu, family};
	neighbor->next_hops = table->by_hop[hop] = next_hop;
	publish(table, next_hop);
	return next_hop;
}

uint16_t next_hop_acquire(struct neighbor_table *table, const struct ip_address *address,
                          unsigned port, enum ip_family family, uint16_t route_mtu)
{
	struct neighbor *neighbor = neighbor_intern(table, address, port);
	struct next_hop *next_hop;

	if (neighbor == NULL)
		return HOP_NONE;
	next_hop = neighbor->next_hops;
	while (next_hop != NULL && (next_hop->family != family || next_hop->route_mtu != route_mtu))
		next_hop = next_hop->next;
	if (next_hop == NULL)
		next_hop = add_next_hop(table, neighbor, family, route_mtu);
	if (next_hop == NULL) {
		forget_if_unkept(table, neighbor);
		return HOP_NONE;
	}
	next_hop->uses++;
	return next_hop->hop;
}

void next_hop_release(struct neighbor_table *table, uint16_t hop)
{
	struct next_hop *next_hop = table->by_hop[hop], **link;

	if (next_hop == NULL || --next_hop->uses > 0)
		return;
	for (link = &next_hop->neighbor->next_hops; *link != next_hop;)
		link = &(*link)->next;
	*link = next_hop->next;
	forget_if_unkept(table, next_hop->neighbor);
	table->by_hop[hop] = NULL;
	hop_release(table->hops, hop);
	free(next_hop);
}

void neighbor_table_clear(struct neighbor_table *table)
{
	for (size_t hop = 0; hop < HOPS; hop++)
		free(table->by_hop[hop]);
	for (size_t at = 0; at < table->count; at++)
		free(table->sorted[at]);
	free(table->sorted);
}
