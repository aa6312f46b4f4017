/*
 * The tables of one family by Linux's 32-bit table id, made and freed while workers run. Each
 * change publishes a new sorted array. A worker may use a table until its next quiescent state.
 */
#pragma once

#include "fwd/table/table.h"

struct table_list {
	size_t count;
	struct table_list_entry {
		uint32_t id;
		struct table *_Atomic table; /* NULL once removed */
	} entries[];
};

/* A zeroed map is empty. */
struct table_map {
	struct table_list *_Atomic list;
};

/* The table with this id, or NULL. For any thread. */
struct table *table_map_find(const struct table_map *map, uint32_t id);

/* The table with this id, made empty if there is none. Returns NULL if memory has run out. */
struct table *table_map_add(struct table_map *map, uint32_t id, enum table_kind kind,
                            struct btree_pool *pool);

/* Frees a table, if there is one, after a grace period. It cannot fail. */
void table_map_remove(struct table_map *map, uint32_t id);

/* Frees all tables and the map's own memory after a grace period. */
void table_map_clear(struct table_map *map, struct reclaim *reclaim);
