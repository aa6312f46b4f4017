#include "fwd/table/hop.h"

#include <stdlib.h>

static const struct adjacency left_to_linux = {.kind = ADJACENCY_SLOW};

void hop_table_init(struct hop_table *table, struct reclaim *reclaim)
{
	static const struct adjacency none = {.kind = ADJACENCY_NONE},
				      blackhole = {.kind = ADJACENCY_BLACKHOLE};

	table->reclaim = reclaim;
	while (table->fresh < HOP_FIRST_TAKEN)
		table->adjacencies[table->fresh++] = &left_to_linux;
	table->adjacencies[HOP_NONE] = table->adjacencies[HOP_REJECT] = &none;
	table->adjacencies[HOP_DEEPER] = &left_to_linux;
	table->adjacencies[HOP_BLACKHOLE] = &blackhole;
}

void hop_table_destroy(struct hop_table *table)
{
	for (unsigned hop = HOP_FIRST_TAKEN; hop < table->fresh; hop++) {
		if (table->adjacencies[hop] != &left_to_linux)
			free((void *)table->adjacencies[hop]);
	}
}

uint16_t hop_take(struct hop_table *table)
{
	if (table->spare_count > 0)
		return table->spare[--table->spare_count];
	if (table->fresh == HOP_DEEPER)
		return HOP_NONE;
	table->adjacencies[table->fresh] = &left_to_linux;
	return table->fresh++;
}

/* Until now a worker may have held the number, and then had the right to its last adjacency. */
static void recycle(void *owner, void *slot)
{
	struct hop_table *table = owner;
	uint16_t hop = (const struct adjacency *_Atomic *)slot - table->adjacencies;
	const struct adjacency *last = atomic_exchange(&table->adjacencies[hop], &left_to_linux);

	if (last != &left_to_linux)
		free((void *)last);
	table->spare[table->spare_count++] = hop;
}

void hop_release(struct hop_table *table, uint16_t hop)
{
	reclaim_defer(table->reclaim, recycle, table, &table->adjacencies[hop]);
}

static void publish(struct hop_table *table, uint16_t hop, const struct adjacency *made)
{
	const struct adjacency *old = hop_adjacency(table, hop);

	atomic_store_explicit(&table->adjacencies[hop], made != NULL ? made : &left_to_linux,
	                      memory_order_release);
	if (old != &left_to_linux)
		reclaim_defer(table->reclaim, NULL, NULL, (void *)old);
}

void hop_set(struct hop_table *table, uint16_t hop, const struct adjacency *adjacency)
{
	struct adjacency *copy;

	if (adjacency_equal(hop_adjacency(table, hop), adjacency))
		return;
	copy = malloc(sizeof(*copy));
	if (copy != NULL) {
		*copy = *adjacency;
		copy->plain_frame = adjacency->vlan == 0 ? adjacency->max_frame : 0;
	}
	publish(table, hop, copy);
}

void hop_set_group(struct hop_table *table, uint16_t hop, const struct group_member *members,
                   unsigned count)
{
	const struct adjacency *old = hop_adjacency(table, hop);

	if (old->kind != ADJACENCY_GROUP || !hop_group_has(group_of(old), members, count))
		publish(table, hop, (const struct adjacency *)hop_group_make(members, count));
}

unsigned hop_count(const struct hop_table *table)
{
	return table->fresh - HOP_FIRST_TAKEN - table->spare_count;
}
