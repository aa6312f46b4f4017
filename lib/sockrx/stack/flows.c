#include "sockrx/stack/flows.h"

static uint64_t hash_of(const struct sockrx *stack, const struct tcp_flow *flow)
{
	return keyed_hash(stack->secrets.table, flow, sizeof(*flow));
}

struct bucket *flows_bucket(const struct sockrx *stack, const struct tcp_flow *flow)
{
	return &stack->buckets[hash_of(stack, flow) & stack->bucket_mask];
}

/*
 * A socket may be freed and reused under the reader. So it is known by its 64 bits of keyed hash,
 * which one load reads whole; and after a removal, which may have led into another list, the search
 * starts again.
 */
bool flows_have(const struct sockrx *stack, const struct tcp_flow *flow)
{
	uint64_t hash = hash_of(stack, flow);
	const struct bucket *bucket = &stack->buckets[hash & stack->bucket_mask];
	uint32_t removals;

	do {
		removals = atomic_load(&bucket->removals);
		for (const struct sockrx_socket *socket = bucket->first;
		     socket && atomic_load(&bucket->removals) == removals;
		     socket = socket->next_in_bucket)
			if (atomic_load(&socket->flow_hash) == hash)
				return true;
	} while (atomic_load(&bucket->removals) != removals);
	return false;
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
	atomic_store_explicit(&socket->flow_hash, hash_of(socket->stack, &socket->flow),
	                      memory_order_release);
	atomic_store_explicit(&socket->next_in_bucket, bucket->first, memory_order_release);
	atomic_store_explicit(&bucket->first, socket, memory_order_release);
}

void flows_remove(struct sockrx_socket *socket)
{
	_Atomic(struct sockrx_socket *) *link = &socket->bucket->first;

	while (*link != socket)
		link = &(*link)->next_in_bucket;
	atomic_store_explicit(link, socket->next_in_bucket, memory_order_release);
	atomic_fetch_add(&socket->bucket->removals, 1);
	if (socket->worker->recent == socket)
		socket->worker->recent = NULL;
	flows_release_if_empty(socket->bucket, socket->worker);
}
