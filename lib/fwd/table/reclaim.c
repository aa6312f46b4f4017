#include "fwd/table/reclaim.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct reclaim_item {
	reclaim_function *function;
	void *owner;
	void *object;
};

int reclaim_init(struct reclaim *reclaim, unsigned readers)
{
	*reclaim = (struct reclaim){
		.readers = aligned_alloc(RTE_CACHE_LINE_SIZE, rte_rcu_qsbr_get_memsize(readers)),
	};
	if (reclaim->readers == NULL)
		return -ENOMEM;
	rte_rcu_qsbr_init(reclaim->readers, readers);
	for (unsigned reader = 0; reader < readers; reader++)
		rte_rcu_qsbr_thread_register(reclaim->readers, reader);
	return 0;
}

void reclaim_destroy(struct reclaim *reclaim)
{
	free(reclaim->open.items);
	free(reclaim->sealed.items);
	free(reclaim->readers);
}

void reclaim_defer(struct reclaim *reclaim, reclaim_function *function, void *owner, void *object)
{
	struct reclaim_batch *batch = &reclaim->open;

	if (batch->count == batch->room) {
		size_t room = batch->room == 0 ? 256 : 2 * batch->room;
		struct reclaim_item *items = reallocarray(batch->items, room, sizeof(*items));

		/* Without memory, leak the object: it may still be linked. */
		if (items == NULL)
			return;
		batch->items = items;
		batch->room = room;
	}
	batch->items[batch->count++] = (struct reclaim_item){function, owner, object};
}

static void release(struct reclaim_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		const struct reclaim_item *item = &batch->items[i];

		if (item->function != NULL)
			item->function(item->owner, item->object);
		else
			free(item->object);
	}
	batch->count = 0;
}

bool reclaim_poll(struct reclaim *reclaim)
{
	if (reclaim->sealed.count > 0) {
		if (!rte_rcu_qsbr_check(reclaim->readers, reclaim->token, false))
			return true;
		release(&reclaim->sealed);
	}
	if (reclaim->open.count > 0) {
		struct reclaim_batch empty = reclaim->sealed;

		reclaim->sealed = reclaim->open;
		reclaim->open = empty;
		reclaim->token = rte_rcu_qsbr_start(reclaim->readers);
	}
	return reclaim->sealed.count > 0;
}

void reclaim_wait(struct reclaim *reclaim)
{
	uint64_t token = rte_rcu_qsbr_start(reclaim->readers);

	/* Sleep rather than spin: a worker may need this very CPU to get on. */
	while (!rte_rcu_qsbr_check(reclaim->readers, token, false))
		usleep(50);
	release(&reclaim->sealed);
	release(&reclaim->open);
}
