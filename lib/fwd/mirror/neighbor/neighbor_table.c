#include "fwd/mirror/neighbor/neighbor_table.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* `ifindex` is wider than a neighbour's, so that it can be below or above them all. */
static int compare(const struct neighbor_entry *neighbor, const struct ip_address *address,
                   long ifindex)
{
	int order = memcmp(&neighbor->address, address, sizeof(*address));

	return order != 0 ? order : (neighbor->ifindex > ifindex) - (neighbor->ifindex < ifindex);
}

static size_t position(const struct neighbor_table *table, const struct ip_address *address,
                       long ifindex)
{
	size_t low = 0, high = table->sorted.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare(table->sorted.items[middle], address, ifindex) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t neighbor_position(const struct neighbor_table *table, const struct ip_address *address)
{
	return position(table, address, LONG_MIN);
}

size_t neighbor_position_past(const struct neighbor_table *table, const struct ip_address *address)
{
	return position(table, address, LONG_MAX);
}

size_t neighbor_position_after(const struct neighbor_table *table, const struct neighbor_entry *key)
{
	return position(table, &key->address, key->ifindex + 1L);
}

struct neighbor_entry *neighbor_find(const struct neighbor_table *table,
                                     const struct ip_address *address, int ifindex)
{
	size_t at = position(table, address, ifindex);

	return at < table->sorted.count && compare(table->sorted.items[at], address, ifindex) == 0
	               ? table->sorted.items[at]
	               : NULL;
}

struct neighbor_entry *neighbor_intern(struct neighbor_table *table,
                                       const struct ip_address *address, int ifindex)
{
	struct neighbor_entry *neighbor = neighbor_find(table, address, ifindex);
	size_t at;

	if (neighbor != NULL)
		return neighbor;
	if (!array_reserve(&table->sorted))
		return NULL;
	neighbor = malloc(sizeof(*neighbor));
	if (neighbor == NULL)
		return NULL;
	*neighbor = (struct neighbor_entry){.address = *address, .ifindex = ifindex};
	at = position(table, address, ifindex);
	memmove(&table->sorted.items[at + 1], &table->sorted.items[at],
	        (table->sorted.count++ - at) * sizeof(struct neighbor_entry *));
	table->sorted.items[at] = neighbor;
	return neighbor;
}

void neighbor_let_go(struct neighbor_table *table, struct neighbor_entry *neighbor)
{
	size_t at;

	if (neighbor->resolved || !LIST_EMPTY(&neighbor->members))
		return;
	at = position(table, &neighbor->address, neighbor->ifindex);
	memmove(&table->sorted.items[at], &table->sorted.items[at + 1],
	        (--table->sorted.count - at) * sizeof(struct neighbor_entry *));
	free(neighbor);
}

void neighbor_table_clear(struct neighbor_table *table)
{
	for (size_t at = 0; at < table->sorted.count; at++)
		free(table->sorted.items[at]);
	free(table->sorted.items);
}
