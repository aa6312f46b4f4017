#include "fwd/table/hop.h"

#include <stdlib.h>
#include <string.h>

static const struct adjacency dead_end;

void hop_table_init(struct hop_table *table, struct reclaim *reclaim)
{
	table->reclaim = reclaim;
	while (table->fresh < HOP_FIRST_NEIGHBOR)
		table->adjacencies[table->fresh++] = &dead_end;
}

uint16_t hop_take(struct hop_table *table)
{
	if (table->spare_count > 0)
		return table->spare[--table->spare_count];
	if (table->fresh == HOP_DEEPER)
		return HOP_NONE;
	table->adjacencies[table->fresh] = &dead_end;
	return table->fresh++;
}

/* Until now a worker may have held the number, and then had the right to its last adjacency. */
static void recycle(void *owner, void *slot)
{
	struct hop_table *table = owner;
	uint16_t hop = (const struct adjacency *_Atomic *)slot - table->adjacencies;
	const struct adjacency *last = atomic_exchange(&table->adjacencies[hop], &dead_end);

	if (last != &dead_end)
		free((void *)last);
	table->spare[table->spare_count++] = hop;
}

void hop_release(struct hop_table *table, uint16_t hop)
{
	reclaim_defer(table->reclaim, recycle, table, &table->adjacencies[hop]);
}

void hop_set(struct hop_table *table, uint16_t hop, const struct adjacency *adjacency)
{
	const struct adjacency *old = hop_adjacency(table, hop);
	struct adjacency *copy = NULL;

	if (adjacency != NULL) {
		if (memcmp(old, adjacency, offsetof(struct adjacency, port) + 1) == 0)
			return;
		copy = malloc(sizeof(*copy));
		if (copy != NULL)
			*copy = *adjacency;
	}
	atomic_store_explicit(&table->adjacencies[hop], copy != NULL ? copy : &dead_end,
	                      memory_order_release);
	if (old != &dead_end)
		reclaim_defer(table->reclaim, NULL, NULL, (void *)old);
}

unsigned hop_count(const struct hop_table *table)
{
	return table->fresh - HOP_FIRST_NEIGHBOR - table->spare_count;
}
