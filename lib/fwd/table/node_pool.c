#include "fwd/table/node_pool.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
	HUGE_PAGE = 2 << 20,
	RESERVED = 1 << 30,
};

void *sparse_map(size_t size, int protection)
{
	uint8_t *start = mmap(NULL, size + HUGE_PAGE, protection,
	                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t lead = -(uintptr_t)start % HUGE_PAGE;

	if (start == MAP_FAILED)
		return NULL;
	if (lead > 0)
		munmap(start, lead);
	munmap(start + lead + size, HUGE_PAGE - lead);
	return start + lead;
}

int node_pool_init(struct node_pool *pool)
{
	*pool = (struct node_pool){
		.base = sparse_map(RESERVED, PROT_NONE),
		.limit = RESERVED,
		.carved = NODE_OFFSET_MIN,
	};
	if (pool->base == NULL)
		return -ENOMEM;
	madvise(pool->base, RESERVED, MADV_HUGEPAGE);
	return 0;
}

void node_pool_destroy(struct node_pool *pool)
{
	if (pool->base != NULL)
		munmap(pool->base, RESERVED);
}

static size_t lines_for(size_t size)
{
	return (size + NODE_ALIGNMENT - 1) / NODE_ALIGNMENT;
}

static uint32_t carve(struct node_pool *pool, size_t size)
{
	if (pool->carved + size > pool->limit)
		return 0;
	if (pool->carved + size > pool->backed) {
		if (mprotect(pool->base + pool->backed, HUGE_PAGE, PROT_READ | PROT_WRITE) != 0)
			return 0;
		pool->backed += HUGE_PAGE;
	}
	pool->carved += size;
	return pool->carved - size;
}

uint32_t node_pool_take(struct node_pool *pool, size_t size)
{
	size_t lines = lines_for(size);
	uint32_t offset = pool->free_lists[lines];

	if (offset != 0)
		memcpy(&pool->free_lists[lines], pool->base + offset, sizeof(offset));
	else
		offset = carve(pool, lines * NODE_ALIGNMENT);
	if (offset != 0)
		pool->in_use += lines * NODE_ALIGNMENT;
	return offset;
}

void node_pool_give(struct node_pool *pool, uint32_t offset, size_t size)
{
	size_t lines = lines_for(size);

	memcpy(pool->base + offset, &pool->free_lists[lines], sizeof(offset));
	pool->free_lists[lines] = offset;
	pool->in_use -= lines * NODE_ALIGNMENT;
}
