#include "sockrx/stack/worker.h"

#include "sockrx/stack/connection.h"

void worker_wake(const struct sockrx_worker *worker)
{
	const struct sockrx_config *config = &worker->stack->config;

	if (config->wake)
		config->wake(config->context, worker->index);
}

void worker_request(struct sockrx_socket *socket, enum socket_request request)
{
	struct sockrx_worker *worker = socket->worker;

	if (atomic_fetch_or(&socket->requests, request | REQUEST_UPDATE))
		return;
	struct sockrx_socket *first = atomic_load(&worker->requests);

	do
		socket->next_request = first;
	while (!atomic_compare_exchange_weak(&worker->requests, &first, socket));
	if (!first)
		worker_wake(worker);
}

void worker_mark_dirty(struct sockrx_socket *socket)
{
	if (socket->dirty)
		return;
	socket->dirty = true;
	socket->next_dirty = socket->worker->dirty;
	socket->worker->dirty = socket;
}

void worker_flush_output(struct sockrx_worker *worker)
{
	const struct sockrx_config *config = &worker->stack->config;

	if (worker->output.count)
		config->output(config->context, worker->index, worker->output.mbufs,
		               worker->output.count);
	worker->output.count = 0;
}

void sockrx_offer_pool(struct sockrx_worker *worker, struct rte_mempool *pool)
{
	if (pool == worker->pool ||
	    rte_pktmbuf_data_room_size(pool) <= RTE_PKTMBUF_HEADROOM + worker->packet_room)
		return;
	worker->pool = pool;
	worker->packet_room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
}

struct rte_mbuf *worker_start_packet(struct sockrx_worker *worker, struct segment *segment)
{
	struct rte_mbuf *packet = rte_pktmbuf_alloc(worker->pool);

	if (packet)
		segment_write(segment, packet);
	else
		worker_count(worker, SOCKRX_LIMIT_OUTPUT_POOL);
	return packet;
}

void worker_transmit(struct sockrx_worker *worker, const struct segment *segment,
                     struct rte_mbuf *packet)
{
	segment_seal(segment, packet);
	worker->output.mbufs[worker->output.count++] = packet;
	if (worker->output.count == MBUF_BATCH)
		worker_flush_output(worker);
}
