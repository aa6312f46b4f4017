/*
 * Sharing a limited store, such as pages or mbufs, so that nobody can take it all.
 *
 * A quarter of the store is kept in equal parts for the listeners, and the rest goes to whichever
 * asks first. So a listener is sure of its part, whatever the others hold. Of what its listener
 * could have, a peer always leaves a quarter to other peers.
 */
#pragma once

#include <stdatomic.h>

#include "sockrx/base/ranges.h"

/* The counts that one connection adds to. Each may be briefly off, and even below zero. */
struct share {
	_Atomic int32_t *all, *listener, *peer;
	const _Atomic uint32_t *listeners; /* how many are open */
};

static inline int64_t share_count(const _Atomic int32_t *count)
{
	return atomic_load_explicit(count, memory_order_relaxed);
}

static inline int64_t share_common_room(const struct share *share, uint32_t limit)
{
	return limit - limit / 4 - share_count(share->all);
}

/* How many more the connection's listener may take. */
static inline int64_t share_listener_room(const struct share *share, uint32_t limit)
{
	int64_t part = limit / 4 / max64(atomic_load(share->listeners), 1);

	return min64(max64(share_common_room(share, limit), part - share_count(share->listener)),
	             limit - share_count(share->all));
}

/* Whether the connection may take one more. The first test spares most calls a division. */
static inline bool share_allows(const struct share *share, uint32_t limit)
{
	int64_t held = share_count(share->peer);

	return held < 3 * share_common_room(share, limit) ||
	       held < 3 * share_listener_room(share, limit);
}

/*
 * Whether the peer holds half of what it could, or its listener has no room for `wanted` more.
 * Promises should stop then, so that those already made can be kept.
 */
static inline bool share_is_tight(const struct share *share, uint32_t limit, int64_t wanted)
{
	int64_t needed = max64(min64(wanted, limit / 16), 5 * share_count(share->peer) / 3);

	return share_common_room(share, limit) < needed &&
	       share_listener_room(share, limit) < needed;
}

static inline void share_add(const struct share *share, int32_t amount)
{
	atomic_fetch_add(share->all, amount);
	atomic_fetch_add(share->listener, amount);
	atomic_fetch_add(share->peer, amount);
}

/* The same, for counts that only this thread writes. */
static inline void share_add_alone(const struct share *share, int32_t amount)
{
	_Atomic int32_t *const counts[] = {share->all, share->listener, share->peer};

	for (unsigned i = 0; i < sizeof(counts) / sizeof(*counts); i++)
		atomic_store_explicit(counts[i], share_count(counts[i]) + amount,
		                      memory_order_relaxed);
}
