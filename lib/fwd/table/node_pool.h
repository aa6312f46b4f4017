/*
 * Memory for trie nodes: one range of addresses, so that a node is named by a 32-bit offset.
 * It is backed on demand, in huge pages where Linux has them. For the control thread.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	NODE_ALIGNMENT = 64,
	NODE_SIZE_MAX = 17 * NODE_ALIGNMENT,
	NODE_OFFSET_MIN = 1 << 16, /* smaller numbers are left free to name nexthops */
};

struct node_pool {
	uint8_t *base;
	size_t limit;
	size_t backed;
	size_t carved;
	size_t in_use;
	uint32_t free_lists[NODE_SIZE_MAX / NODE_ALIGNMENT + 1]; /* by size */
};

int node_pool_init(struct node_pool *pool);
void node_pool_destroy(struct node_pool *pool);

/* Returns an offset from `base`, or 0 if memory has run out. */
uint32_t node_pool_take(struct node_pool *pool, size_t size);
void node_pool_give(struct node_pool *pool, uint32_t offset, size_t size);

/* Zeroed pages aligned for huge ones, which cost memory only once written. NULL on failure. */
void *sparse_map(size_t size, int protection);
