/* Creating, stopping and destroying a stack. */
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "sockrx/driver/worker_loop.h"
#include "sockrx/tcp/tcp.h"

enum {
	MAX_WORKERS = 1024,
	MAX_LISTENERS = 4096,
	MAX_COUNT = 1 << 24,
	MIN_MBUFS_PER_WORKER = 64,
	MIN_DATA_ROOM = 1280,
	MAX_INBOX = 2048,
	BUCKETS_PER_CONNECTION = 8,
};

#define MIB (UINT64_C(1) << 20)
#define MAX_MEMORY (MIB << 20)

static const char *complete(const struct sockrx_config *given, struct sockrx_config *config)
{
	if (given->size != sizeof(*config))
		return "size is not that of this sockrx: set it with sizeof, and compile again";
	*config = *given;
	config->workers = config->workers ?: 1;
	config->max_listeners = config->max_listeners ?: 64;
	config->max_connections = config->max_connections ?: 16384;
	config->max_half_open = config->max_half_open ?: 1024;
	config->max_mbufs = config->max_mbufs ?: 4096 * config->workers;
	config->receive_memory = config->receive_memory ?: 64 * MIB;
	config->send_memory = config->send_memory ?: 64 * MIB;
	config->keepalive_ns = config->keepalive_ns ?: 60 * SECOND;

	if (!config->pool || !config->output)
		return "packets have no way out: set pool and output";
	if (rte_pktmbuf_data_room_size(config->pool) < RTE_PKTMBUF_HEADROOM + MIN_DATA_ROOM)
		return "the pool's mbufs are too small: give them 1280 bytes beyond the headroom";
	if (config->flags & ~(SOCKRX_NO_LRO | SOCKRX_CHAINED_OUTPUT))
		return "a flag is unknown to this sockrx: clear it, or upgrade";
	if (config->workers > MAX_WORKERS)
		return "there are too many workers: use at most 1024";
	if (config->max_listeners > MAX_LISTENERS)
		return "max_listeners is too high: use at most 4096";
	if (config->max_connections > MAX_COUNT || config->max_half_open > MAX_COUNT ||
	    config->max_mbufs > MAX_COUNT)
		return "max_connections, max_half_open or max_mbufs is too high: use at most 16777216";
	if (config->max_mbufs < MIN_MBUFS_PER_WORKER * config->workers)
		return "max_mbufs is too low: allow at least 64 for each worker";
	if (config->receive_memory < MIB || config->receive_memory > MAX_MEMORY ||
	    config->send_memory < MIB || config->send_memory > MAX_MEMORY)
		return "receive_memory or send_memory is out of range: use 1 MiB to 1 TiB";
	if (config->keepalive_ns < SECOND || config->keepalive_ns > 86400 * SECOND)
		return "keepalive_ns is out of range: use a second to a day, in nanoseconds";
	return NULL;
}

const char *sockrx_config_problem(const struct sockrx_config *config)
{
	struct sockrx_config completed;

	return complete(config, &completed);
}

static bool create_slabs(struct sockrx *stack)
{
	const struct sockrx_config *config = &stack->config;
	uint32_t connections = config->max_connections;

	if (slab_init(&stack->sockets, sizeof(struct sockrx_socket),
	              2 * connections + config->max_half_open, 0) ||
	    slab_init(&stack->receive_pages, SOCKBUF_PAGE, config->receive_memory / SOCKBUF_PAGE,
	              connections) ||
	    slab_init(&stack->send_pages, SOCKBUF_PAGE, config->send_memory / SOCKBUF_PAGE,
	              connections))
		return false;

	/* Every slice holds an mbuf or a page, and a buffer's end blocks may be nearly empty. */
	uint32_t slices =
		config->max_mbufs + stack->receive_pages.capacity + stack->send_pages.capacity;

	return !slab_init(&stack->blocks, sizeof(struct slice_block), slices / BLOCK_SLICES + 1,
	                  2 * 3 * connections);
}

static bool create_tables(struct sockrx *stack)
{
	const struct sockrx_config *config = &stack->config;
	uint32_t buckets = rte_align32pow2(BUCKETS_PER_CONNECTION * config->max_connections +
	                                   config->max_half_open);

	stack->bucket_mask = buckets - 1;
	stack->buckets = calloc(buckets, sizeof(*stack->buckets));
	stack->listeners = calloc_aligned(config->max_listeners * sizeof(*stack->listeners));
	return stack->buckets && stack->listeners;
}

static bool create_workers(struct sockrx *stack)
{
	unsigned count = stack->config.workers;
	uint32_t share = stack->config.max_mbufs / count;

	stack->workers = calloc_aligned(count * sizeof(*stack->workers));
	if (!stack->workers)
		return false;
	for (unsigned i = 0; i < count; i++) {
		struct sockrx_worker *worker = &stack->workers[i];

		worker->stack = stack;
		worker->index = i;
		worker->inbox_limit = count > 1 ? min64(share / 4, MAX_INBOX) : 0;
		worker->mbuf_limit = share - worker->inbox_limit;
		worker->alarms.heap = calloc(stack->sockets.capacity + 1, sizeof(void *));
		worker->listener_mbufs =
			calloc(stack->config.max_listeners, sizeof(*worker->listener_mbufs));
		worker->peer_mbufs = calloc(PEER_SLOTS, sizeof(*worker->peer_mbufs));
		if (!worker->alarms.heap || !worker->listener_mbufs || !worker->peer_mbufs)
			return false;
		sockrx_offer_pool(worker, stack->config.pool);
	}
	return true;
}

int sockrx_create(const struct sockrx_config *config, struct sockrx **stack)
{
	struct sockrx_config completed;

	if (complete(config, &completed))
		return -EINVAL;
	if (sodium_init() < 0)
		return -EIO;
	struct sockrx *made = calloc_aligned(sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->config = completed;
	pthread_mutex_init(&made->lock, NULL);
	randombytes_buf(&made->secrets, sizeof(made->secrets));
	if (!create_slabs(made) || !create_tables(made) || !create_workers(made)) {
		sockrx_destroy(made);
		return -ENOMEM;
	}
	*stack = made;
	return 0;
}

void sockrx_stop(struct sockrx *stack)
{
	struct sockrx_socket *socket;
	struct sockrx_poller *poller;

	pthread_mutex_lock(&stack->lock);
	atomic_store(&stack->stopped, true);
	LIST_FOREACH(socket, &stack->accepted, accepted_link) {
		socket_fail(socket, -ESHUTDOWN);
		socket_wake_waiters(socket);
	}
	for (uint32_t i = 0; i < atomic_load(&stack->listener_slots); i++)
		listener_shut(&stack->listeners[i]);
	for (poller = SLIST_FIRST(&stack->pollers); poller; poller = SLIST_NEXT(poller, link))
		poller_wake(poller);
	pthread_mutex_unlock(&stack->lock);
	for (unsigned i = 0; i < stack->config.workers; i++)
		worker_wake(&stack->workers[i]);
}

void sockrx_destroy(struct sockrx *stack)
{
	if (!stack)
		return;
	for (uint32_t i = 0; i < atomic_load(&stack->sockets.touched); i++)
		tcp_free_buffers(slab_item(&stack->sockets, i));
	for (unsigned i = 0; stack->workers && i < stack->config.workers; i++) {
		worker_drop_inbox(&stack->workers[i]);
		mbuf_batch_free(&stack->workers[i].to_free);
		free(stack->workers[i].alarms.heap);
		free(stack->workers[i].listener_mbufs);
		free(stack->workers[i].peer_mbufs);
	}
	for (uint32_t i = 0; i < atomic_load(&stack->listener_slots); i++) {
		free((void *)stack->listeners[i].config.allow);
		free(stack->listeners[i].worker_counters);
	}
	while (!SLIST_EMPTY(&stack->pollers)) {
		struct sockrx_poller *poller = SLIST_FIRST(&stack->pollers);

		SLIST_REMOVE_HEAD(&stack->pollers, link);
		if (poller->fd >= 0)
			close(poller->fd);
		free(poller);
	}
	slab_fini(&stack->sockets);
	slab_fini(&stack->blocks);
	slab_fini(&stack->receive_pages);
	slab_fini(&stack->send_pages);
	pthread_mutex_destroy(&stack->lock);
	sodium_memzero(&stack->secrets, sizeof(stack->secrets));
	free(stack->workers);
	free(stack->buckets);
	free(stack->listeners);
	free(stack);
}
