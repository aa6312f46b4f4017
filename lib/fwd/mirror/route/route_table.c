#include "fwd/mirror/route/route_table.h"

#include <stdlib.h>

/* Linux has no table 0, so the main one can take that place. */
static uint64_t rank_of(uint32_t id, enum ip_family family)
{
	return (uint64_t)(id == TABLE_ID_MAIN ? 0 : id) * IP_FAMILIES + family;
}

/* The index of the first table that does not come before this one. */
static size_t position(const struct route_tables *tables, uint32_t id, enum ip_family family)
{
	size_t low = 0, high = tables->sorted.count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct route_table *table = tables->sorted.items[middle];

		if (rank_of(table->id, table->family) < rank_of(id, family))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct route_table empty_table(uint32_t id, enum ip_family family,
                                      struct resync_scope *scope)
{
	return (struct route_table){.id = id,
	                            .family = family,
	                            .scope = scope,
	                            .suppress_length = SUPPRESSES_NOTHING,
	                            .marked_length = SUPPRESSES_NOTHING};
}

bool route_tables_init(struct route_tables *tables, struct resync *resync)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		tables->main[family] =
			empty_table(TABLE_ID_MAIN, family, &resync->families[family].main);
		if (!array_push(&tables->sorted, &tables->main[family]))
			return false;
	}
	return true;
}

static void destroy(struct route_table *table)
{
	rib_clear(&table->rib, table->family);
	prefix_tree_clear(&table->claimed);
	if (!route_table_is_main(table))
		free(table);
}

void route_tables_destroy(struct route_tables *tables)
{
	for (size_t i = 0; i < tables->sorted.count; i++)
		destroy(tables->sorted.items[i]);
	free(tables->sorted.items);
}

struct route_table *route_table_find(const struct route_tables *tables, uint32_t id,
                                     enum ip_family family)
{
	struct route_table *table;
	size_t at;

	if (id == TABLE_ID_MAIN || id == TABLE_ID_LOCAL)
		return tables->sorted.items[family];
	at = position(tables, id, family);
	table = at < tables->sorted.count ? tables->sorted.items[at] : NULL;
	return table != NULL && table->id == id && table->family == family ? table : NULL;
}

struct route_table *route_table_add(struct route_tables *tables, uint32_t id, enum ip_family family)
{
	struct route_table *table = array_reserve(&tables->sorted) ? malloc(sizeof(*table)) : NULL;
	size_t at = position(tables, id, family);

	if (table == NULL)
		return NULL;
	*table = empty_table(id, family, &table->own_scope);
	for (size_t i = tables->sorted.count++; i > at; i--)
		tables->sorted.items[i] = tables->sorted.items[i - 1];
	tables->sorted.items[at] = table;
	return table;
}

void route_table_remove(struct route_tables *tables, struct route_table *table)
{
	for (size_t i = position(tables, table->id, table->family) + 1; i < tables->sorted.count;
	     i++)
		tables->sorted.items[i - 1] = tables->sorted.items[i];
	tables->sorted.count--;
	destroy(table);
}

struct route_table *route_tables_seek(const struct route_tables *tables,
                                      struct table_cursor *cursor, table_filter *filter)
{
	const enum ip_family family = cursor->prefix.address.family;

	for (size_t at = position(tables, cursor->table, family); at < tables->sorted.count; at++) {
		struct route_table *table = tables->sorted.items[at];

		if (filter != NULL && !filter(table))
			continue;
		if (table->id != cursor->table || table->family != family)
			*cursor = table_cursor_at(table->id, table->family);
		return table;
	}
	return NULL;
}

/* A family past the last ranks as the first family of the next id, even after the highest id. */
void table_cursor_leave(struct table_cursor *cursor)
{
	*cursor = table_cursor_at(cursor->table, cursor->prefix.address.family + 1);
}

bool table_cursor_advance(struct table_cursor *cursor, const struct route_table *table)
{
	if (prefix_tree_next(&table->rib.tree, &cursor->prefix))
		return true;
	table_cursor_leave(cursor);
	return false;
}
