/* Takes each packet to its connection, its listener or its owner. */
#include "sockrx/stack/flows.h"
#include "sockrx/tcp/tcp.h"

enum {
	PREFETCH_AHEAD = 4
};

bool sockrx_owns(const struct sockrx *stack, const struct rte_mbuf *packet)
{
	struct segment segment;

	return atomic_load(&stack->listener_slots) &&
	       segment_parse((struct rte_mbuf *)packet, &segment) != PARSE_FOREIGN &&
	       listener_exists(stack, &segment.flow.local);
}

static bool is_intact(struct sockrx_worker *worker, const struct segment *segment)
{
	if (segment_checksum_is_good(segment))
		return true;
	worker_count(worker, SOCKRX_DROP_CHECKSUM);
	return false;
}

/* Returns false if the segment ended an old connection, and is to start a new one. */
static bool route_segment(struct sockrx_worker *worker, struct segment *segment)
{
	if (worker->recent && flow_equal(&worker->recent->flow, &segment->flow))
		return !is_intact(worker, segment) || tcp_input(worker->recent, segment);

	struct bucket *bucket = flows_bucket(worker->stack, &segment->flow);
	unsigned owner = flows_claim(bucket, worker);
	bool done = true;

	if (owner != worker->index) {
		worker_hand_off(worker, owner, segment);
		return true;
	}
	if (is_intact(worker, segment)) {
		worker->recent = flows_find(bucket, &segment->flow);
		if (worker->recent)
			done = tcp_input(worker->recent, segment);
		else if (segment->too_big_mtu)
			worker_count(worker, SOCKRX_DROP_ICMP);
		else
			tcp_greet(worker, bucket, segment);
	}
	flows_release_if_empty(bucket, worker);
	return done;
}

void worker_receive(struct sockrx_worker *worker, struct rte_mbuf *packet)
{
	struct segment segment;
	enum parse_result result = segment_parse(packet, &segment);

	if (result == PARSE_OK)
		while (!route_segment(worker, &segment))
			;
	else
		worker_count(worker, result == PARSE_FRAGMENT ? SOCKRX_DROP_FRAGMENT
		                                              : SOCKRX_DROP_MALFORMED);
	if (segment.mbuf)
		mbuf_batch_add(&worker->garbage, segment.mbuf);
	if (worker->stack->config.flags & SOCKRX_NO_LRO)
		worker_settle(worker);
}

void sockrx_input(struct sockrx_worker *worker, struct rte_mbuf **packets, unsigned count,
                  uint64_t now_ns)
{
	worker->now = max64(worker->now, now_ns);
	for (unsigned i = 0; i < count; i++) {
		if (i + PREFETCH_AHEAD < count)
			rte_prefetch0(rte_pktmbuf_mtod(packets[i + PREFETCH_AHEAD], void *));
		worker_receive(worker, packets[i]);
	}
	worker_finish(worker);
}
