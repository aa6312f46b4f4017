/*
 * Frees what workers may still be reading, once each has passed a quiescent state.
 *
 * The control thread defers objects as it unlinks them and calls reclaim_poll() between updates.
 * A whole batch then shares one grace period, and nobody waits for it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <rte_rcu_qsbr.h>

typedef void reclaim_function(void *owner, void *object);

struct reclaim_batch {
	struct reclaim_item *items;
	size_t count, room;
};

struct reclaim {
	struct rte_rcu_qsbr *readers;
	struct reclaim_batch open;   /* still growing */
	struct reclaim_batch sealed; /* free once `token` has passed */
	uint64_t token;
};

/* Readers are numbered from 0, and start offline. */
int reclaim_init(struct reclaim *reclaim, unsigned readers);
void reclaim_destroy(struct reclaim *reclaim);

/*
 * `object` must be out of new readers' reach by the next poll.
 * With no `function`, it is free()d.
 */
void reclaim_defer(struct reclaim *reclaim, reclaim_function *function, void *owner, void *object);

/* Frees what has become safe. Returns whether anything is still waiting. */
bool reclaim_poll(struct reclaim *reclaim);

/* Waits until every reader has seen all earlier stores, then frees everything deferred. */
void reclaim_wait(struct reclaim *reclaim);
