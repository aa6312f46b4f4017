#include "fwd/table/nexthop.h"

#include <stdlib.h>

static const struct adjacency left_to_linux = {.kind = ADJACENCY_SLOW};

void nexthop_table_init(struct nexthop_table *table, struct reclaim *reclaim)
{
	static const struct adjacency none = {.kind = ADJACENCY_NONE},
				      blackhole = {.kind = ADJACENCY_BLACKHOLE};

	table->reclaim = reclaim;
	while (table->fresh < NEXTHOP_FIRST_TAKEN)
		table->adjacencies[table->fresh++] = &left_to_linux;
	table->adjacencies[NEXTHOP_NONE] = table->adjacencies[NEXTHOP_REJECT] = &none;
	table->adjacencies[NEXTHOP_THROW] = &none;
	table->adjacencies[NEXTHOP_DEEPER] = &left_to_linux;
	table->adjacencies[NEXTHOP_BLACKHOLE] = &blackhole;
}

void nexthop_table_destroy(struct nexthop_table *table)
{
	for (unsigned nexthop = NEXTHOP_FIRST_TAKEN; nexthop < table->fresh; nexthop++) {
		if (table->adjacencies[nexthop] != &left_to_linux)
			free((void *)table->adjacencies[nexthop]);
	}
}

uint16_t nexthop_take(struct nexthop_table *table)
{
	if (table->spare_count > 0)
		return table->spare[--table->spare_count];
	if (table->fresh == NEXTHOP_DEEPER)
		return NEXTHOP_NONE;
	table->adjacencies[table->fresh] = &left_to_linux;
	return table->fresh++;
}

/* Until now a worker may have held the number, and then had the right to its last adjacency. */
static void recycle(void *owner, void *slot)
{
	struct nexthop_table *table = owner;
	uint16_t nexthop = (const struct adjacency *_Atomic *)slot - table->adjacencies;
	const struct adjacency *last =
		atomic_exchange(&table->adjacencies[nexthop], &left_to_linux);

	if (last != &left_to_linux)
		free((void *)last);
	table->lengths[nexthop] = 0;
	table->spare[table->spare_count++] = nexthop;
}

void nexthop_release(struct nexthop_table *table, uint16_t nexthop)
{
	reclaim_defer(table->reclaim, recycle, table, &table->adjacencies[nexthop]);
}

static void publish(struct nexthop_table *table, uint16_t nexthop, const struct adjacency *made)
{
	const struct adjacency *old = nexthop_adjacency(table, nexthop);

	if (made != NULL && adjacency_plain_frame(old) != PLAIN_UNUSED)
		adjacency_mark_used(made);
	atomic_store_explicit(&table->adjacencies[nexthop], made != NULL ? made : &left_to_linux,
	                      memory_order_release);
	if (old != &left_to_linux)
		reclaim_defer(table->reclaim, NULL, NULL, (void *)old);
}

void nexthop_set(struct nexthop_table *table, uint16_t nexthop, const struct adjacency *adjacency)
{
	struct adjacency *copy;

	if (adjacency_equal(nexthop_adjacency(table, nexthop), adjacency))
		return;
	copy = malloc(sizeof(*copy));
	if (copy != NULL) {
		*copy = *adjacency;
		copy->plain_frame = PLAIN_UNUSED;
	}
	publish(table, nexthop, copy);
}

void nexthop_set_group(struct nexthop_table *table, uint16_t nexthop,
                       const struct group_member *members, unsigned count)
{
	const struct adjacency *old = nexthop_adjacency(table, nexthop);

	if (old->kind != ADJACENCY_GROUP || !nexthop_group_has(group_of(old), members, count))
		publish(table, nexthop,
		        (const struct adjacency *)nexthop_group_make(members, count));
}

bool nexthop_was_used(struct nexthop_table *table, uint16_t nexthop)
{
	struct adjacency *adjacency = (struct adjacency *)nexthop_adjacency(table, nexthop);

	/* The fixed adjacencies are read-only, and never marked. */
	if (adjacency_plain_frame(adjacency) == PLAIN_UNUSED)
		return false;
	adjacency->plain_frame = PLAIN_UNUSED;
	return true;
}

unsigned nexthop_count(const struct nexthop_table *table)
{
	return table->fresh - NEXTHOP_FIRST_TAKEN - table->spare_count;
}
