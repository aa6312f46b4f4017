/*
 * The tables of one family by Linux's 32-bit table id, made and freed while workers run. Each
 * new table publishes a new hash table. A worker may use a table until its next quiescent state.
 */
#pragma once

#include "fwd/table/table.h"

/* At most half full. An id that finds its slot taken has the next free one. */
struct table_slots {
	uint32_t mask;
	struct table_slot {
		uint32_t id;
		bool is_taken;
		struct table *_Atomic table; /* NULL if it is free, or once removed */
	} slots[];
};

/* A zeroed map is empty. */
struct table_map {
	struct table_slots *_Atomic current;
	unsigned arrays; /* how many of its tables have an IPv4 array */
};

/* The slot that has this id, or else a free one. */
static inline struct table_slot *table_slot_for(struct table_slots *all, uint32_t id)
{
	uint32_t at = (uint64_t)(id * 0x9e3779b1u) * (all->mask + 1) >> 32;

	while (all->slots[at].id != id && all->slots[at].is_taken)
		at = (at + 1) & all->mask;
	return &all->slots[at];
}

/* The table with this id, or NULL. For any thread. */
static inline struct table *table_map_find(const struct table_map *map, uint32_t id)
{
	struct table_slots *all = atomic_load_explicit(&map->current, memory_order_acquire);

	return all != NULL
	               ? atomic_load_explicit(&table_slot_for(all, id)->table, memory_order_acquire)
	               : NULL;
}

/* The table with this id, made empty if there is none. Returns NULL if memory has run out. */
struct table *table_map_add(struct table_map *map, uint32_t id, enum table_kind kind,
                            struct btree_pool *pool);

/* Frees a table, if there is one, after a grace period. It cannot fail. */
void table_map_remove(struct table_map *map, uint32_t id);

/* Frees all tables and the map's own memory after a grace period. */
void table_map_clear(struct table_map *map, struct reclaim *reclaim);
