/* From the feed, through sockrx, to a thread that reads. */
#include "feed.h"
#include "race.h"

static bool work(void *feed, int64_t now)
{
	struct rte_mbuf *mbufs[FEED_BURST];

	return feed_turn(feed, mbufs, feed_segments(feed, mbufs), now);
}

static int64_t read_all(void *context)
{
	struct sockrx_socket *socket = ((const struct feed *)context)->peer.socket;
	uint8_t sink[CALL_SIZE] __rte_cache_aligned;
	int64_t bytes = 0;

	for (ssize_t size; (size = sockrx_recv(socket, sink, sizeof(sink), 0)) > 0;)
		bytes += size;
	return bytes;
}

static void stop(void *feed)
{
	sockrx_stop(((struct feed *)feed)->stack);
}

struct outcome trial_receive(const struct trial *trial)
{
	struct feed feed;

	feed_connect(&feed, trial);
	struct outcome outcome = race_run(&(struct bench_race){trial, &feed, work, read_all, stop});

	RTE_VERIFY(outcome.bytes == feed.next);
	sockrx_counters(feed.stack, outcome.counters, SOCKRX_COUNTERS);
	feed_close(&feed);
	return outcome;
}
