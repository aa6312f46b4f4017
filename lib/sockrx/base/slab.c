#include "sockrx/base/slab.h"

#include <errno.h>
#include <sys/mman.h>

static size_t mapped_size(const struct slab *slab)
{
	return slab->capacity * (slab->item_size + sizeof(*slab->links));
}

int slab_init(struct slab *slab, size_t item_size, uint32_t limit, uint32_t reserve)
{
	*slab = (struct slab){.item_size = item_size, .limit = limit, .capacity = limit + reserve};
	void *memory = mmap(NULL, mapped_size(slab), PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	slab->items = memory;
	slab->links = slab_item(slab, slab->capacity);
	return 0;
}

void slab_fini(struct slab *slab)
{
	if (slab->items)
		munmap(slab->items, mapped_size(slab));
}

bool quota_take(_Atomic uint32_t *count, uint32_t limit)
{
	uint32_t seen = atomic_load(count);

	while (seen < limit)
		if (atomic_compare_exchange_weak(count, &seen, seen + 1))
			return true;
	return false;
}

static uint64_t next_top(uint64_t top, uint32_t link)
{
	return ((top >> 32) + 1) << 32 | link;
}

void *slab_take(struct slab *slab)
{
	if (!quota_take(&slab->used, slab->capacity))
		return NULL;

	/* The quota guarantees an item, on the free list or among the untouched. */
	for (;;) {
		uint64_t top = atomic_load(&slab->top);
		uint32_t link = (uint32_t)top;

		if (link) {
			uint64_t below = next_top(top, atomic_load(&slab->links[link - 1]));

			if (atomic_compare_exchange_weak(&slab->top, &top, below))
				return slab_item(slab, link - 1);
			continue;
		}
		uint32_t fresh = atomic_load(&slab->touched);

		if (fresh < slab->capacity &&
		    atomic_compare_exchange_weak(&slab->touched, &fresh, fresh + 1))
			return slab_item(slab, fresh);
	}
}

void slab_give(struct slab *slab, void *item)
{
	uint32_t index = slab_index(slab, item);
	uint64_t top = atomic_load(&slab->top);

	do
		atomic_store_explicit(&slab->links[index], (uint32_t)top, memory_order_relaxed);
	while (!atomic_compare_exchange_weak(&slab->top, &top, next_top(top, index + 1)));
	atomic_fetch_sub(&slab->used, 1);
}
