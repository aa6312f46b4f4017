/* Takes each packet to its connection, its listener or its owner. */
#include "sockrx/driver/worker_loop.h"
#include "sockrx/stack/flows.h"
#include "sockrx/tcp/tcp.h"

/* The packets that follow the one in hand. */
struct remainder {
	struct rte_mbuf **packets;
	unsigned count;
};

bool sockrx_owns(const struct sockrx *stack, const struct rte_mbuf *packet)
{
	struct sockrx_address local;

	return atomic_load(&stack->listener_slots) && segment_parse_local(packet, &local) &&
	       listener_exists(stack, &local);
}

static bool checksum_passes(struct sockrx_worker *worker, const struct segment *segment,
                            const struct remainder *rest)
{
	if (segment_checksum_is_good(segment, rest->count ? *rest->packets : NULL))
		return true;
	worker_count(worker, SOCKRX_DROP_CHECKSUM);
	return false;
}

static bool has_lro(const struct sockrx_worker *worker)
{
	return !(worker->stack->config.flags & SOCKRX_NO_LRO);
}

/*
 * Gives a connection the segment, and those of `rest` that continue it: unchecked for the reader to
 * sum, or else merged. Returns as tcp_input does.
 */
static bool input_run(struct sockrx_socket *socket, struct segment *segment, struct remainder *rest)
{
	int deferred = has_lro(socket->worker)
	                       ? tcp_defer(socket, segment, rest->packets, rest->count)
	                       : -1;

	if (deferred >= 0) {
		rest->packets += deferred;
		rest->count -= deferred;
		return true;
	}
	tcp_check_deferred(socket);
	if (has_lro(socket->worker) && tcp_expects(socket, segment)) {
		unsigned taken = segment_merge(segment, rest->packets, rest->count);

		rest->packets += taken;
		rest->count -= taken;
		socket_add(socket, SOCKRX_SEGMENTS_IN, taken);
	}
	return tcp_input(socket, segment);
}

/* Returns false if the segment ended an old connection, and is to start a new one. */
static bool demux_segment(struct sockrx_worker *worker, struct segment *segment,
                          struct remainder *rest)
{
	if (worker->recent && flow_equal(&worker->recent->flow, &segment->flow))
		return !checksum_passes(worker, segment, rest) ||
		       input_run(worker->recent, segment, rest);

	struct bucket *bucket = flows_bucket(worker->stack, &segment->flow);
	unsigned owner = flows_claim(bucket, worker);
	bool done = true;

	if (owner != worker->index) {
		worker_hand_off(worker, owner, segment);
		return true;
	}
	if (checksum_passes(worker, segment, rest)) {
		worker->recent = flows_find(bucket, &segment->flow);
		if (worker->recent)
			done = input_run(worker->recent, segment, rest);
		else if (segment->too_big_mtu)
			worker_count(worker, SOCKRX_DROP_ICMP);
		else
			tcp_listen_input(worker, bucket, segment);
	}
	flows_release_if_empty(bucket, worker);
	return done;
}

static void receive_next(struct sockrx_worker *worker, struct remainder *rest)
{
	struct segment segment;
	enum parse_result result = segment_parse(*rest->packets, &segment);

	rest->packets++;
	rest->count--;
	if (result == PARSE_OK)
		while (!demux_segment(worker, &segment, rest))
			;
	else
		worker_count(worker, result == PARSE_FRAGMENT ? SOCKRX_DROP_FRAGMENT
		                                              : SOCKRX_DROP_MALFORMED);
	if (segment.mbuf)
		mbuf_batch_add(&worker->to_free, segment.mbuf);
	if (!has_lro(worker))
		worker_flush_sockets(worker);
}

void worker_receive(struct sockrx_worker *worker, struct rte_mbuf **packets, unsigned count)
{
	struct remainder rest = {packets, count};

	for (unsigned i = 0; i < count; i++)
		rte_prefetch0(rte_pktmbuf_mtod(packets[i], void *));
	while (rest.count)
		receive_next(worker, &rest);
}

void sockrx_input(struct sockrx_worker *worker, struct rte_mbuf **packets, unsigned count,
                  uint64_t now_ns)
{
	worker->now = max64(worker->now, now_ns);
	for (unsigned at = 0; at < count; at += MBUF_BATCH)
		worker_receive(worker, packets + at, min64(count - at, MBUF_BATCH));
	worker_finish(worker);
}
