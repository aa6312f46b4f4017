#include "rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "eal.h"

enum {
	FIRST_PORT = 20000
};

/* DPDK's own pools synchronise in ways that ThreadSanitizer cannot see. */
struct locked_pool {
	pthread_mutex_t lock;
	unsigned count;
	void *objects[RIG_MBUFS];
};

/* Static, as LeakSanitizer follows no pointer that lies in DPDK's memory. */
static int pool_alloc(struct rte_mempool *pool)
{
	static struct locked_pool store = {.lock = PTHREAD_MUTEX_INITIALIZER};

	pool->pool_data = &store;
	return 0;
}

static int pool_put(struct rte_mempool *pool, void *const *objects, unsigned count)
{
	struct locked_pool *store = pool->pool_data;

	pthread_mutex_lock(&store->lock);
	RTE_VERIFY(store->count + count <= RIG_MBUFS);
	memcpy(store->objects + store->count, objects, count * sizeof(*objects));
	store->count += count;
	pthread_mutex_unlock(&store->lock);
	return 0;
}

static int pool_get(struct rte_mempool *pool, void **objects, unsigned count)
{
	struct locked_pool *store = pool->pool_data;

	pthread_mutex_lock(&store->lock);
	bool enough = count <= store->count;

	if (enough) {
		store->count -= count;
		memcpy(objects, store->objects + store->count, count * sizeof(*objects));
	}
	pthread_mutex_unlock(&store->lock);
	return enough ? 0 : -ENOBUFS;
}

static unsigned pool_count(const struct rte_mempool *pool)
{
	return ((const struct locked_pool *)pool->pool_data)->count;
}

static struct rte_mempool *shared_pool(void)
{
	static const struct rte_mempool_ops ops = {.name = "locked",
	                                           .alloc = pool_alloc,
	                                           .enqueue = pool_put,
	                                           .dequeue = pool_get,
	                                           .get_count = pool_count};
	static struct rte_mempool *pool; /* each rig leaves it full for the next */

	if (pool != NULL)
		return pool;
	if (rte_lcore_count() == 0)
		eal_start();
	rte_mempool_register_ops(&ops);
	pool = rte_pktmbuf_pool_create_by_ops("rig", RIG_MBUFS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
	                                      SOCKET_ID_ANY, ops.name);
	return pool;
}

static void record(void *context, const struct test_packet *packet)
{
	struct tcp_rig *rig = context;

	if (rig->sent_count < RIG_HISTORY)
		rig->sent[rig->sent_count] = *packet;
	rig->sent_count++;
	rig->last = *packet;
}

static void output(void *context, unsigned worker __rte_unused, struct rte_mbuf **mbufs,
                   unsigned count)
{
	struct tcp_rig *rig = context;

	for (unsigned i = 0; i < count; i++) {
		struct peer *peer = &rig->peers[packet_peer_port(mbufs[i]) - FIRST_PORT];
		struct test_packet packet;

		RTE_VERIFY(packet_read(mbufs[i], peer, &packet));
		RTE_VERIFY(mbufs[i]->pkt_len <= rig->mtu);
		if (mbufs[i]->nb_segs > 1)
			rig->chains++;
		rig->hear(rig->hear_context, &packet);
	}
	rte_pktmbuf_free_bulk(mbufs, count);
}

static void wake(void *context, unsigned worker __rte_unused)
{
	struct tcp_rig *rig = context;

	atomic_fetch_add_explicit(&rig->wakes, 1, memory_order_relaxed);
	if (rig->wake)
		rig->wake(rig->hear_context);
}

static unsigned mtu(void *context, unsigned worker __rte_unused,
                    const struct sockrx_address *peer __rte_unused, uint16_t port __rte_unused)
{
	return ((struct tcp_rig *)context)->mtu;
}

struct tcp_rig *rig_start_with(struct sockrx_config config, struct sockrx_listen_config listen)
{
	struct tcp_rig *rig = calloc(1, sizeof(*rig));

	RTE_VERIFY(rig);
	rig->pool = shared_pool();
	rig->workers = config.workers ?: 1;
	rig->mtu = 1500;
	rig->hear = record;
	rig->hear_context = rig;
	config.size = sizeof(config);
	config.pool = rig->pool;
	config.context = rig;
	config.output = output;
	config.wake = wake;
	config.mtu = mtu;
	RTE_VERIFY(sockrx_create(&config, &rig->stack) == 0);
	listen.size = sizeof(listen);
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		listen.address = server_address(ipv6);
		RTE_VERIFY(sockrx_listen(rig->stack, &listen, &rig->listeners[ipv6]) == 0);
	}
	return rig;
}

struct tcp_rig *rig_start(void)
{
	return rig_start_with((struct sockrx_config){0}, (struct sockrx_listen_config){0});
}

static void note_socket(void *context, const struct sockrx_listener *listener __rte_unused,
                        struct sockrx_socket *socket)
{
	struct sockrx_socket ***end = context;

	*(*end)++ = socket;
}

void rig_finish(struct tcp_rig *rig)
{
	struct sockrx_socket *open[RIG_PEERS], **end = open;

	rig->hear = record;
	rig->hear_context = rig;
	sockrx_stop(rig->stack);
	sockrx_list(rig->stack, note_socket, &end);
	while (end > open)
		sockrx_close(*--end);
	rig_poll(rig);
	for (unsigned gauge = 0; gauge < SOCKRX_GAUGES; gauge++)
		RTE_VERIFY(sockrx_gauge(rig->stack, gauge) == 0);
	RTE_VERIFY(rte_mempool_in_use_count(rig->pool) == 0);
	sockrx_destroy(rig->stack);
	free(rig);
}

struct peer *rig_peer(struct tcp_rig *rig, bool ipv6)
{
	struct peer *peer = &rig->peers[rig->peer_count];

	/* Every stream crosses the sequence wrap early on. */
	*peer = (struct peer){
		.ipv6 = ipv6, .port = FIRST_PORT + rig->peer_count++, .isn = UINT32_MAX - 2000};
	return peer;
}

void rig_shake(struct tcp_rig *rig, struct peer *peer, struct test_packet syn)
{
	syn.flags |= SYN;
	syn.at = -1;
	RTE_VERIFY(rig_burst(rig, peer, &syn, 1).flags == (SYN | ACK));
	rig->now += MS / 10;
	say(rig, peer, .timestamps = syn.timestamps, .timestamp = syn.timestamp,
	    .window = syn.window);
}

void rig_accept(struct tcp_rig *rig, struct peer *peer)
{
	RTE_VERIFY(sockrx_accept(rig->listeners[peer->ipv6], 0, &peer->socket) == 0);
	rig_forget(rig);
}

struct peer *rig_connect_from(struct tcp_rig *rig, bool ipv6, uint8_t host)
{
	struct peer *peer = rig_peer(rig, ipv6);

	peer->host = host;
	rig_shake(rig, peer,
	          (struct test_packet){
			  .mss = MSS, .sack_permitted = true, .scale = true, .shift = 4});
	rig_accept(rig, peer);
	return peer;
}

struct peer *rig_connect(struct tcp_rig *rig)
{
	return rig_connect_from(rig, false, 0);
}

struct test_packet rig_poll(struct tcp_rig *rig)
{
	for (bool busy = true; busy;) {
		busy = false;
		for (unsigned i = 0; i < rig->workers; i++)
			busy |= sockrx_poll(sockrx_worker(rig->stack, i), rig->now);
	}
	return rig->last;
}

struct test_packet rig_input(struct tcp_rig *rig, struct rte_mbuf **mbufs, unsigned count)
{
	sockrx_input(sockrx_worker(rig->stack, rig->worker), mbufs, count, rig->now);
	return rig_poll(rig);
}

struct test_packet rig_burst(struct tcp_rig *rig, struct peer *peer,
                             const struct test_packet *packets, unsigned count)
{
	struct rte_mbuf *mbufs[RIG_HISTORY];

	for (unsigned i = 0; i < count; i++)
		mbufs[i] = packet_build(rig->pool, peer, &packets[i]);
	return rig_input(rig, mbufs, count);
}

struct test_packet rig_wait(struct tcp_rig *rig, int64_t nanoseconds)
{
	uint64_t end = rig->now + nanoseconds;

	for (rig_poll(rig); rig->now < end; rig_poll(rig)) {
		rig->now = end;
		for (unsigned i = 0; i < rig->workers; i++)
			rig->now = RTE_MIN(rig->now, sockrx_deadline(sockrx_worker(rig->stack, i)));
	}
	return rig->last;
}

int64_t rig_fill_window(struct tcp_rig *rig, struct peer *peer, int64_t at)
{
	for (;;) {
		say(rig, peer, .at = at, .length = MSS);
		struct test_packet reply = say(rig, peer, .at = at + MSS, .length = MSS);

		if (reply.window == 0 || reply.ack == at)
			return reply.ack;
		at = reply.ack;
	}
}

void rig_forget(struct tcp_rig *rig)
{
	rig->sent_count = 0;
	rig->last = (struct test_packet){0};
}

uint64_t rig_counter(struct tcp_rig *rig, enum sockrx_counter counter)
{
	uint64_t values[SOCKRX_COUNTERS];

	sockrx_counters(rig->stack, values, SOCKRX_COUNTERS);
	return values[counter];
}

void rig_expect_bytes(struct peer *peer, int64_t at, size_t size)
{
	void *buffer = malloc(size + 1);
	ssize_t got = sockrx_recv(peer->socket, buffer, size + 1, SOCKRX_DONTWAIT);
	bool exact = got == (ssize_t)size && pattern_matches(buffer, at, size);

	free(buffer);
	RTE_VERIFY(exact);
}

struct test_packet rig_write(struct tcp_rig *rig, struct peer *peer, int64_t at, size_t size)
{
	void *buffer = malloc(size);

	pattern_fill(buffer, at, size);
	ssize_t sent = sockrx_send(peer->socket, buffer, size, SOCKRX_DONTWAIT);

	free(buffer);
	RTE_VERIFY(sent == (ssize_t)size);
	return rig_poll(rig);
}

ssize_t rig_try_read(struct peer *peer)
{
	char byte;

	return sockrx_recv(peer->socket, &byte, 1, SOCKRX_DONTWAIT);
}
