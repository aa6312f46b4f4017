/*
 * Memory for nodes of one cache line: one range of addresses, so that a node is named by an offset
 * of 30 bits. It is backed on demand, in huge pages where Linux has them. For the control thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	NODE_BYTES = 64,
	NODE_POOL_BYTES = 1 << 30,
	HUGE_PAGE_BYTES = 2 << 20,
};

struct node_pool {
	uint8_t *base;
	size_t limit;
	size_t backed;
	size_t carved;
	size_t free_count;
	uint32_t first_free; /* a free node begins with the offset of the next */
};

int node_pool_init(struct node_pool *pool);
void node_pool_destroy(struct node_pool *pool);

/* Makes sure that `count` nodes can be taken. Returns false if memory has run out. */
bool node_pool_reserve(struct node_pool *pool, size_t count);

/* Returns the offset from `base` of a node that was reserved. */
uint32_t node_pool_take(struct node_pool *pool);

/* A reclaim_function. */
void node_pool_give(void *pool, void *node);

/* Zeroed pages aligned for huge ones, which cost memory only once written. NULL on failure. */
void *sparse_map(size_t size, int protection, int advice);
