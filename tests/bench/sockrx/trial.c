#include "trial.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include <rte_ring.h>
#include <sockrx/driver.h>
#include <sockrx/stats.h>

enum {
	READ_SIZE = 65536,
	RING_SIZE = 2048,
	PREFETCH_BYTES = 512
};

#define SECOND INT64_C(1000000000)

struct run {
	const struct trial *trial;
	struct sockrx_socket *socket;
	struct rte_ring *full, *spent;
	uint8_t *sink;
	atomic_bool finished;
	int64_t bytes, reading_ns;
	struct feed feed __rte_cache_aligned;
};

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static int64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static void pin(pthread_t thread, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	RTE_VERIFY(pthread_setaffinity_np(thread, sizeof(set), &set) == 0);
}

/* A reader that spins is timed around its reads, and one that sleeps by its CPU time. */
static void *read_socket(void *context)
{
	struct run *run = context;
	bool sleeps = run->trial->reader_sleeps;
	int64_t bytes = 0, reading_ns = 0;

	for (;;) {
		while (!sleeps && !sockrx_get(run->socket, SOCKRX_UNREAD_BYTES) && !run->finished)
			rte_pause();
		int64_t start = now_ns();
		ssize_t size = sockrx_recv(run->socket, run->sink, READ_SIZE, 0);

		if (size <= 0)
			break;
		reading_ns += now_ns() - start;
		bytes += size;
	}
	run->bytes = bytes;
	run->reading_ns = sleeps ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : reading_ns;
	return NULL;
}

/* The least that any reader must do, with the same prefetching as sockrx. */
static void *read_ring(void *context)
{
	struct run *run = context;
	unsigned mtu = run->trial->mtu, mss = run->feed.mss;
	struct rte_mbuf *mbufs[READ_SIZE / 512];
	int64_t bytes = 0;

	while (!run->finished) {
		unsigned count =
			rte_ring_sc_dequeue_burst(run->full, (void **)mbufs, READ_SIZE / mss, NULL);

		for (unsigned i = 0; i < count; i++) {
			for (unsigned at = 0; i + 1 < count && at < PREFETCH_BYTES;
			     at += RTE_CACHE_LINE_SIZE)
				rte_prefetch0(rte_pktmbuf_mtod_offset(mbufs[i + 1], void *,
				                                      mtu - mss + at));
			memcpy(run->sink + i * mss,
			       rte_pktmbuf_mtod_offset(mbufs[i], void *, mtu - mss), mss);
		}
		if (count)
			rte_ring_sp_enqueue_bulk(run->spent, (void **)mbufs, count, NULL);
		else
			rte_pause();
		bytes += count * mss;
	}
	run->bytes = bytes;
	return NULL;
}

static unsigned free_from(struct rte_ring *ring)
{
	struct rte_mbuf *mbufs[RING_SIZE];
	unsigned count = rte_ring_sc_dequeue_burst(ring, (void **)mbufs, RING_SIZE, NULL);

	rte_pktmbuf_free_bulk(mbufs, count);
	return count;
}

static void feed_ring(struct run *run, int64_t end)
{
	struct rte_mbuf *mbufs[FEED_BURST];
	struct feed *feed = &run->feed;

	for (feed->edge = run->trial->buffer; now_ns() < end;) {
		unsigned count = feed_burst(feed, mbufs);

		if (count)
			rte_ring_sp_enqueue_bulk(run->full, (void **)mbufs, count, NULL);
		feed->edge += free_from(run->spent) * feed->mss;
	}
}

static void feed_stack(struct run *run, struct sockrx_worker *worker, int64_t end)
{
	struct rte_mbuf *mbufs[FEED_BURST];

	for (int64_t now; (now = now_ns()) < end;) {
		unsigned count = feed_burst(&run->feed, mbufs);

		if (count)
			sockrx_input(worker, mbufs, count, now);
		sockrx_poll(worker, now);
	}
}

static unsigned route_mtu(void *feed, unsigned worker __rte_unused,
                          const struct sockrx_address *peer __rte_unused,
                          uint16_t port __rte_unused)
{
	return ((const struct feed *)feed)->mtu;
}

static struct sockrx *connect_feed(struct run *run)
{
	const struct trial *trial = run->trial;
	struct sockrx_config config = {.size = sizeof(config),
	                               .pool = run->feed.pool,
	                               .context = &run->feed,
	                               .output = feed_hear,
	                               .mtu = route_mtu,
	                               .flags = trial->no_lro ? SOCKRX_NO_LRO : 0};
	struct sockrx_listen_config listen = {
		.size = sizeof(listen),
		.address = server_address(false),
		.rcvbuf = trial->buffer,
		.receive = trial->method == METHOD_GENERIC ? SOCKRX_GENERIC : SOCKRX_STREAM};
	struct sockrx_listener *listener;
	struct sockrx *stack;

	RTE_VERIFY(!sockrx_create(&config, &stack) && !sockrx_listen(stack, &listen, &listener));
	sockrx_input(sockrx_worker(stack, 0), (struct rte_mbuf *[]){feed_syn(&run->feed)}, 1,
	             now_ns());
	sockrx_input(sockrx_worker(stack, 0), (struct rte_mbuf *[]){feed_ack(&run->feed)}, 1,
	             now_ns());
	RTE_VERIFY(sockrx_accept(listener, 0, &run->socket) == 0);
	return stack;
}

static void transfer(struct run *run, struct sockrx *stack)
{
	bool bare = run->trial->method == METHOD_BARE_COPY;
	int64_t end = now_ns() + run->trial->seconds * SECOND;
	pthread_t reader;

	pin(pthread_self(), run->trial->reader_cpu);
	RTE_VERIFY(pthread_create(&reader, NULL, bare ? read_ring : read_socket, run) == 0);
	pin(pthread_self(), run->trial->worker_cpu);
	if (bare)
		feed_ring(run, end);
	else
		feed_stack(run, sockrx_worker(stack, 0), end);
	run->finished = true;
	sockrx_stop(stack);
	pthread_join(reader, NULL);
}

struct outcome trial_run(const struct trial *trial, struct rte_mempool *pool)
{
	struct run run = {.trial = trial,
	                  .full = rte_ring_create("full", RING_SIZE, SOCKET_ID_ANY, 0),
	                  .spent = rte_ring_create("spent", RING_SIZE, SOCKET_ID_ANY, 0),
	                  .sink = aligned_alloc(RTE_CACHE_LINE_SIZE, READ_SIZE),
	                  .feed = {.pool = pool,
	                           .mtu = trial->mtu,
	                           .write_payload = trial->write_payload,
	                           .software_checksum = trial->software_checksum}};
	uint64_t counters[SOCKRX_COUNTERS];

	RTE_VERIFY(run.full && run.spent && run.sink);
	struct sockrx *stack = connect_feed(&run);
	int64_t start = now_ns();

	transfer(&run, stack);
	struct outcome outcome = {.gigabits_per_second = 8.0 * run.bytes / (now_ns() - start),
	                          .reader_ns_per_byte = (double)run.reading_ns / run.bytes};

	sockrx_counters(stack, counters, SOCKRX_COUNTERS);
	RTE_VERIFY(trial->method == METHOD_BARE_COPY || run.bytes == run.feed.next);
	outcome.locks_per_read =
		counters[SOCKRX_READ_LOCKS] / RTE_MAX(counters[SOCKRX_READS] * 1.0, 1);
	sockrx_destroy(stack);
	free_from(run.full);
	free_from(run.spent);
	rte_ring_free(run.full);
	rte_ring_free(run.spent);
	free(run.sink);
	return outcome;
}
