#include "sockrx/stack/flows.h"

struct bucket *flows_bucket(const struct sockrx *stack, const struct tcp_flow *flow)
{
	uint64_t hash = keyed_hash(stack->secrets.table, flow, sizeof(*flow));

	return &stack->buckets[hash & stack->bucket_mask];
}

unsigned flows_claim(struct bucket *bucket, const struct sockrx_worker *worker)
{
	uint32_t owner = atomic_load(&bucket->owner);

	if (!owner && atomic_compare_exchange_strong(&bucket->owner, &owner, worker->index + 1))
		return worker->index;
	return owner - 1;
}

void flows_release_if_empty(struct bucket *bucket, const struct sockrx_worker *worker)
{
	if (atomic_load(&bucket->owner) == worker->index + 1 && !bucket->first)
		atomic_store(&bucket->owner, 0);
}

struct sockrx_socket *flows_find(const struct bucket *bucket, const struct tcp_flow *flow)
{
	struct sockrx_socket *socket = bucket->first;

	while (socket && !flow_equal(&socket->flow, flow))
		socket = socket->next_in_bucket;
	return socket;
}

void flows_insert(struct bucket *bucket, struct sockrx_socket *socket)
{
	socket->bucket = bucket;
	socket->next_in_bucket = bucket->first;
	bucket->first = socket;
}

void flows_remove(struct sockrx_socket *socket)
{
	struct sockrx_socket **link = &socket->bucket->first;

	while (*link != socket)
		link = &(*link)->next_in_bucket;
	*link = socket->next_in_bucket;
	if (socket->worker->recent == socket)
		socket->worker->recent = NULL;
	flows_release_if_empty(socket->bucket, socket->worker);
}
