#include "fwd/table/table_map.h"

#include <stdlib.h>

static size_t slot_count(const struct table_slots *all)
{
	return all != NULL ? all->mask + 1 : 0;
}

/* A copy of `old` with one more table, and without the removed ones. NULL on failure. */
static struct table_slots *slots_with(const struct table_slots *old, uint32_t id,
                                      struct table *table)
{
	struct table_slots *all;
	uint32_t count = 1;

	for (size_t at = 0; at < slot_count(old); at++)
		count += old->slots[at].table != NULL;
	count = rte_align32pow2(2 * count);
	all = calloc(1, sizeof(*all) + count * sizeof(*all->slots));
	if (all == NULL)
		return NULL;
	all->mask = count - 1;
	for (size_t at = 0; at < slot_count(old); at++) {
		if (old->slots[at].table != NULL)
			*table_slot_for(all, old->slots[at].id) = old->slots[at];
	}
	*table_slot_for(all, id) = (struct table_slot){id, true, table};
	return all;
}

struct table *table_map_add(struct table_map *map, uint32_t id, enum table_kind kind,
                            struct btree_pool *pool)
{
	struct table *table = table_map_find(map, id);
	struct table_slots *all;

	if (table != NULL)
		return table;
	table = aligned_alloc(_Alignof(struct table), sizeof(*table));
	all = slots_with(map->current, id, table);
	if (table == NULL || all == NULL || table_init(table, kind, pool) != 0) {
		free(table);
		free(all);
		return NULL;
	}
	reclaim_defer(pool->reclaim, NULL, NULL, atomic_exchange(&map->current, all));
	map->arrays += table_has_array(table);
	return table;
}

void table_map_remove(struct table_map *map, uint32_t id)
{
	struct table *table = table_map_find(map, id);

	if (table == NULL)
		return;
	table_slot_for(map->current, id)->table = NULL;
	map->arrays -= table_has_array(table);
	table_destroy(table);
	reclaim_defer(table->btrees.pool->reclaim, NULL, NULL, table);
}

void table_map_clear(struct table_map *map, struct reclaim *reclaim)
{
	const struct table_slots *all = map->current;

	if (all == NULL)
		return;
	for (size_t at = 0; at < slot_count(all); at++) {
		if (all->slots[at].table != NULL)
			table_map_remove(map, all->slots[at].id);
	}
	reclaim_defer(reclaim, NULL, NULL, atomic_exchange(&map->current, NULL));
}
