#include "fwd/table/node_pool.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

void *sparse_map(size_t size, int protection, int advice)
{
	uint8_t *start = mmap(NULL, size + HUGE_PAGE_BYTES, protection,
	                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t lead = -(uintptr_t)start % HUGE_PAGE_BYTES;

	if (start == MAP_FAILED)
		return NULL;
	if (lead > 0)
		munmap(start, lead);
	munmap(start + lead + size, HUGE_PAGE_BYTES - lead);
	madvise(start + lead, size, advice);
	return start + lead;
}

int node_pool_init(struct node_pool *pool)
{
	*pool = (struct node_pool){
		.base = sparse_map(NODE_POOL_BYTES, PROT_NONE, MADV_HUGEPAGE),
		.limit = NODE_POOL_BYTES,
	};
	return pool->base != NULL ? 0 : -ENOMEM;
}

void node_pool_destroy(struct node_pool *pool)
{
	if (pool->base != NULL)
		munmap(pool->base, NODE_POOL_BYTES);
}

bool node_pool_reserve(struct node_pool *pool, size_t count)
{
	size_t end;

	if (count <= pool->free_count)
		return true;
	end = pool->carved + (count - pool->free_count) * NODE_BYTES;
	if (end > pool->limit)
		return false;
	for (; pool->backed < end; pool->backed += HUGE_PAGE_BYTES) {
		if (mprotect(pool->base + pool->backed, HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE) !=
		    0)
			return false;
	}
	return true;
}

uint32_t node_pool_take(struct node_pool *pool)
{
	uint32_t offset = pool->first_free;

	if (pool->free_count == 0) {
		pool->carved += NODE_BYTES;
		return pool->carved - NODE_BYTES;
	}
	memcpy(&pool->first_free, pool->base + offset, sizeof(offset));
	pool->free_count--;
	return offset;
}

void node_pool_give(void *pool, void *node)
{
	struct node_pool *owner = pool;

	memcpy(node, &owner->first_free, sizeof(owner->first_free));
	owner->first_free = (uint8_t *)node - owner->base;
	owner->free_count++;
}
