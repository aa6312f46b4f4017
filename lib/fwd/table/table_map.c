#include "fwd/table/table_map.h"

#include <stdlib.h>

static int compare_ids(const void *left, const void *right)
{
	const struct table_list_entry *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static struct table_list_entry *find(const struct table_map *map, uint32_t id)
{
	struct table_list *list = atomic_load_explicit(&map->list, memory_order_acquire);
	struct table_list_entry wanted = {.id = id};

	if (list == NULL)
		return NULL;
	return bsearch(&wanted, list->entries, list->count, sizeof(wanted), compare_ids);
}

struct table *table_map_find(const struct table_map *map, uint32_t id)
{
	const struct table_list_entry *entry = find(map, id);

	return entry != NULL ? atomic_load_explicit(&entry->table, memory_order_acquire) : NULL;
}

/* A copy of `old` with one more table, and without the removed ones. NULL on failure. */
static struct table_list *list_with(const struct table_list *old, uint32_t id, struct table *table)
{
	size_t count = old != NULL ? old->count : 0, at;
	struct table_list *list = malloc(sizeof(*list) + (count + 1) * sizeof(*list->entries));

	if (list == NULL)
		return NULL;
	list->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (old->entries[i].table != NULL)
			list->entries[list->count++] = old->entries[i];
	}
	for (at = list->count++; at > 0 && list->entries[at - 1].id > id; at--)
		list->entries[at] = list->entries[at - 1];
	list->entries[at] = (struct table_list_entry){id, table};
	return list;
}

struct table *table_map_add(struct table_map *map, uint32_t id, enum table_kind kind,
                            struct btree_pool *pool)
{
	struct table *table = table_map_find(map, id);
	struct table_list *list;

	if (table != NULL)
		return table;
	table = aligned_alloc(_Alignof(struct table), sizeof(*table));
	list = list_with(map->list, id, table);
	if (table == NULL || list == NULL || table_init(table, kind, pool) != 0) {
		free(table);
		free(list);
		return NULL;
	}
	reclaim_defer(pool->reclaim, NULL, NULL, atomic_exchange(&map->list, list));
	return table;
}

void table_map_remove(struct table_map *map, uint32_t id)
{
	struct table_list_entry *entry = find(map, id);
	struct table *table = entry != NULL ? atomic_exchange(&entry->table, NULL) : NULL;

	if (table == NULL)
		return;
	table_destroy(table);
	reclaim_defer(table->btrees.pool->reclaim, NULL, NULL, table);
}

void table_map_clear(struct table_map *map, struct reclaim *reclaim)
{
	const struct table_list *list = map->list;

	if (list == NULL)
		return;
	for (size_t i = 0; i < list->count; i++)
		table_map_remove(map, list->entries[i].id);
	reclaim_defer(reclaim, NULL, NULL, atomic_exchange(&map->list, NULL));
}
