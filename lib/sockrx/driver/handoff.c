/* Carries segments from the worker that received them to the one that owns their connection. */
#include "sockrx/driver/worker_loop.h"

/* Queued mbufs are linked through their RSS hash field, which is no longer needed. */
_Static_assert(sizeof(((struct rte_mbuf *)NULL)->hash) >= sizeof(void *), "a link must fit");

static void set_link(struct rte_mbuf *mbuf, void *next)
{
	memcpy(&mbuf->hash, &next, sizeof(next));
}

static struct rte_mbuf *link_of(const struct rte_mbuf *mbuf)
{
	void *next;

	memcpy(&next, &mbuf->hash, sizeof(next));
	return next;
}

void worker_hand_off(struct sockrx_worker *worker, unsigned owner, struct segment *segment)
{
	struct sockrx_worker *to = &worker->stack->workers[owner];
	struct rte_mbuf *packet = segment->mbuf;

	if (atomic_fetch_add(&to->inbox_count, packet->nb_segs) + packet->nb_segs >
	    to->inbox_limit) {
		atomic_fetch_sub(&to->inbox_count, packet->nb_segs);
		worker_count(worker, SOCKRX_DROP_HANDOFF);
		return;
	}
	struct rte_mbuf *newest = atomic_load(&to->inbox);

	do
		set_link(packet, newest);
	while (!atomic_compare_exchange_weak(&to->inbox, &newest, packet));
	segment->mbuf = NULL;
	worker_count(worker, SOCKRX_HANDOFFS);
	if (!newest)
		worker_wake(to);
}

void worker_read_inbox(struct sockrx_worker *worker)
{
	struct rte_mbuf *oldest = NULL, *next;
	unsigned mbufs = 0;

	if (!atomic_load(&worker->inbox))
		return;
	for (struct rte_mbuf *packet = atomic_exchange(&worker->inbox, NULL); packet;
	     packet = next) {
		next = link_of(packet);
		set_link(packet, oldest);
		oldest = packet;
		mbufs += packet->nb_segs;
	}
	while (oldest) {
		struct rte_mbuf *packets[MBUF_BATCH];
		unsigned count = 0;

		for (; oldest && count < MBUF_BATCH; oldest = link_of(oldest))
			packets[count++] = oldest;
		worker_receive(worker, packets, count);
	}
	atomic_fetch_sub(&worker->inbox_count, mbufs);
}

void worker_drop_inbox(struct sockrx_worker *worker)
{
	for (struct rte_mbuf *packet = atomic_load(&worker->inbox), *next; packet; packet = next) {
		next = link_of(packet);
		rte_pktmbuf_free(packet);
	}
}
