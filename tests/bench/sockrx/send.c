/* From a thread that sends a file over and over, through sockrx, to the feed. */
#include "feed.h"
#include "race.h"

struct download {
	struct feed feed;
	uint8_t *file __rte_cache_aligned;
};

static bool work(void *context, int64_t now)
{
	struct feed *feed = &((struct download *)context)->feed;
	struct rte_mbuf *ack;

	return feed_turn(feed, &ack, feed_ack(feed, &ack), now);
}

static int64_t send_all(void *context)
{
	const struct download *download = context;
	const struct trial trial = *download->feed.trial;
	struct sockrx_socket *socket = download->feed.peer.socket;

	for (long at = 0;; at += CALL_SIZE) {
		const uint8_t *data = download->file + at % (trial.arena - trial.arena % CALL_SIZE);
		ssize_t result =
			trial.method == METHOD_SEND_COPY
				? sockrx_send(socket, data, CALL_SIZE, 0)
				: sockrx_send_reference(socket, data, CALL_SIZE, 0, NULL, NULL);

		if (result < 0)
			return at;
	}
}

static void stop(void *download)
{
	sockrx_stop(((struct download *)download)->feed.stack);
}

struct outcome trial_send(const struct trial *trial)
{
	struct download download = {.file = malloc(trial->arena)};

	RTE_VERIFY(download.file);
	memset(download.file, 'x', trial->arena);
	feed_connect(&download.feed, trial);
	struct outcome outcome =
		race_run(&(struct bench_race){trial, &download, work, send_all, stop});

	/* What was only queued does not count. */
	outcome.bytes = download.feed.heard;
	sockrx_counters(download.feed.stack, outcome.counters, SOCKRX_COUNTERS);
	feed_close(&download.feed);
	free(download.file);
	return outcome;
}
