/* The least that any reader must do: the feed's mbufs cross a ring, are copied, and come back. */
#include <rte_ring.h>

#include "feed.h"
#include "race.h"
#include "sockrx/buffer/copy.h"

enum {
	RING_SIZE = 4096,
	MAX_PIECES = CALL_SIZE / 512
};

struct rings {
	struct feed feed;
	struct rte_ring *full __rte_cache_aligned, *spent;
	unsigned mss;
	atomic_bool stopped;
};

static unsigned free_from(struct rte_ring *ring)
{
	struct rte_mbuf *mbufs[RING_SIZE];
	unsigned count = rte_ring_sc_dequeue_burst(ring, (void **)mbufs, RING_SIZE, NULL);

	rte_pktmbuf_free_bulk(mbufs, count);
	return count;
}

static bool work(void *context, int64_t now __rte_unused)
{
	struct rings *rings = context;
	struct rte_mbuf *mbufs[FEED_BURST];
	unsigned count = feed_segments(&rings->feed, mbufs);

	if (count)
		rte_ring_sp_enqueue_bulk(rings->full, (void **)mbufs, count, NULL);
	rings->feed.window_end += free_from(rings->spent) * rings->mss;
	return count;
}

static int64_t copy_all(void *context)
{
	struct rings *rings = context;
	unsigned mss = rings->mss;
	uint8_t sink[CALL_SIZE] __rte_cache_aligned;
	int64_t bytes = 0;

	while (!rings->stopped) {
		struct rte_mbuf *mbufs[MAX_PIECES];
		struct iovec pieces[MAX_PIECES];
		unsigned count = rte_ring_sc_dequeue_burst(rings->full, (void **)mbufs,
		                                           CALL_SIZE / mss, NULL);

		for (unsigned i = 0; i < count; i++)
			pieces[i] = (struct iovec){
				rte_pktmbuf_mtod_offset(mbufs[i], void *, FEED_HEADERS), mss};
		for (unsigned i = 0; i < count; i++)
			copy_piece(sink + i * mss, pieces + i, pieces + count);
		if (count)
			rte_ring_sp_enqueue_bulk(rings->spent, (void **)mbufs, count, NULL);
		else
			rte_pause();
		bytes += count * mss;
	}
	return bytes;
}

static void stop(void *rings)
{
	((struct rings *)rings)->stopped = true;
}

struct outcome trial_copy(const struct trial *trial)
{
	struct rings rings = {.full = rte_ring_create("full", RING_SIZE, SOCKET_ID_ANY, 0),
	                      .spent = rte_ring_create("spent", RING_SIZE, SOCKET_ID_ANY, 0)};

	RTE_VERIFY(rings.full && rings.spent);
	feed_connect(&rings.feed, trial);
	rings.feed.window_end = trial->buffer;
	rings.mss = rings.feed.mss;
	struct outcome outcome =
		race_run(&(struct bench_race){trial, &rings, work, copy_all, stop});

	free_from(rings.full);
	free_from(rings.spent);
	rte_ring_free(rings.full);
	rte_ring_free(rings.spent);
	feed_close(&rings.feed);
	return outcome;
}
