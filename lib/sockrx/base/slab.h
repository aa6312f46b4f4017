/*
 * A lock-free pool of equal items, for any thread: one that is preempted holds nobody up.
 * Memory is mapped at the start but touched only as needed, and the last item freed is used first.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a cache line for each writer */
struct slab {
	char *items;
	_Atomic uint32_t *links;
	size_t item_size;
	uint32_t limit;
	uint32_t capacity; /* the limit and the reserve */

	_Atomic uint64_t top __rte_cache_aligned; /* a tag against ABA, and an index plus one */
	_Atomic uint32_t touched;                 /* items ever handed out; the rest are zero */
	_Atomic uint32_t used;
};

int slab_init(struct slab *slab, size_t item_size, uint32_t limit, uint32_t reserve);
void slab_fini(struct slab *slab);

/* Gives NULL once the reserve is gone too. Keeping to the limit is for the caller. */
void *slab_take(struct slab *slab);
void slab_give(struct slab *slab, void *item);

/* Adds one to `count` unless it has reached `limit`. */
bool quota_take(_Atomic uint32_t *count, uint32_t limit);

static inline void *slab_item(const struct slab *slab, uint32_t index)
{
	return slab->items + index * slab->item_size;
}

static inline uint32_t slab_index(const struct slab *slab, const void *item)
{
	return ((const char *)item - slab->items) / slab->item_size;
}
