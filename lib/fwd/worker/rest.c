#include "fwd/worker/rest.h"

#include <poll.h>

#include <rte_interrupts.h>

#include "fwd/base/clock.h"

/* Still bounded, so that a lost interrupt costs a delay and no more. */
#define NAP_ON_INTERRUPTS (20 * NANOSECONDS_PER_MILLISECOND)

void rest_set_interrupts(struct worker *worker, bool on)
{
	for (unsigned i = 0; i < worker->queue_count; i++) {
		const struct worker_queue *queue = &worker->queues[i];

		if (port_is_running(queue->rx.port))
			port_set_interrupt(&worker->ports[queue->port], queue->rx.id, on);
	}
	worker->awaits_interrupts = on;
}

static void take_interrupts(struct worker *worker)
{
	struct rte_epoll_event events[8];
	int count = rte_epoll_wait(worker->interrupts_fd, events, RTE_DIM(events), 0);

	for (int i = 0; i < count; i++)
		((struct worker_queue *)events[i].epdata.data)->has_interrupted = true;
	rest_set_interrupts(worker, false);
}

/* Whether every queue has delivered an interrupt, since some ports never do. */
static bool trusts_interrupts(const struct worker *worker)
{
	bool trusted = worker->awaits_interrupts;

	for (unsigned i = 0; i < worker->queue_count; i++)
		trusted &= worker->queues[i].has_interrupted;
	return trusted;
}

/*
 * Shortens a nap to what the ring of each NIC can bridge, unless that NIC will wake the worker.
 * With `hz`, the operator has chosen the length.
 */
static uint64_t fit_to_rings(const struct worker *worker, uint64_t length)
{
	for (unsigned i = 0; length > 0 && worker->pacer.period == 0 && i < worker->queue_count;
	     i++) {
		const struct worker_queue *queue = &worker->queues[i];
		const struct port *port = queue->rx.port;
		bool will_wake =
			worker->awaits_interrupts && queue->has_interrupted && port->has_interrupts;

		if (!port->is_virtual && !will_wake)
			length = RTE_MIN(length, pacer_bridged_nap(port_fill_nanoseconds(port)));
	}
	return length;
}

/* Called with the bell armed, so work that comes later than this rings it. */
static uint64_t cut_short(const struct worker *worker, uint64_t length)
{
	const struct local_service *service = worker->service;
	uint64_t deadline =
		service != NULL ? service->deadline(service->context, worker->index) : UINT64_MAX;
	bool wanted = worker->stopping || hold_is_due(worker) || deadline <= worker->now ||
	              !polling_equal(worker->shared->polling, worker->polling);

	for (unsigned i = 0; i < worker->queue_count; i++)
		wanted |= linux_has_frames(worker, &worker->queues[i]);
	return wanted ? 0 : RTE_MIN(length, deadline - worker->now);
}

static void nap(struct worker *worker, uint64_t length)
{
	struct pollfd waits[] = {
		{.fd = worker->bell.fd, .events = POLLIN},
		{.fd = worker->awaits_interrupts ? worker->interrupts_fd : -1, .events = POLLIN},
	};

	doorbell_arm(&worker->bell);
	length = cut_short(worker, length);
	if (length > 0) {
		struct timespec timeout = {length / NANOSECONDS_PER_SECOND,
		                           length % NANOSECONDS_PER_SECOND};

		rte_rcu_qsbr_thread_offline(worker->rcu, worker->index);
		ppoll(waits, RTE_DIM(waits), &timeout, NULL);
		rte_rcu_qsbr_thread_online(worker->rcu, worker->index);
	}
	doorbell_disarm(&worker->bell, waits[0].revents != 0);
	if (waits[1].revents != 0)
		take_interrupts(worker);
}

void rest(struct worker *worker)
{
	uint64_t length = pacer_nap(&worker->pacer, worker->now);
	bool is_silent = pacer_is_silent(&worker->pacer, worker->now);

	if (length > 0 && trusts_interrupts(worker))
		length = NAP_ON_INTERRUPTS;
	length = fit_to_rings(worker, length);
	/* One more round follows, for a packet that came just before its interrupt was on. */
	if (is_silent != worker->awaits_interrupts)
		rest_set_interrupts(worker, is_silent);
	else if (worker->queue_count == 0)
		nap(worker, NANOSECONDS_PER_SECOND);
	else if (length > 0)
		nap(worker, length);
}
