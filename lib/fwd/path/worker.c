#include "fwd/path/worker.h"

#include <poll.h>
#include <sys/prctl.h>

#include "fwd/clock.h"
#include "fwd/path/dispatch.h"

static bool serve_queue(struct worker *worker, struct worker_queue *queue)
{
	struct burst *burst = &worker->burst;
	unsigned wanted = RTE_MIN(worker->burst_size, queue->allowance);
	struct ingress ingress;

	burst->count = port_receive(&queue->rx, burst->packets, wanted);
	if (worker->pacer.period != 0)
		queue->allowance = burst->count < wanted ? 0 : queue->allowance - wanted;
	if (burst->count == 0)
		return false;
	counter_add(&worker->counters[queue->port].received, burst->count);

	ingress = atomic_load_explicit(&worker->ingress[queue->port], memory_order_acquire);
	if (likely(ingress.up))
		worker->forward(&worker->forwarder, ingress, burst);
	else
		memset(burst->fates, fate_of_reason(DROP_PORT_DOWN), burst->count);
	dispatch(worker, queue->port);
	return true;
}

static bool linux_has_frames(const struct worker *worker, const struct worker_queue *queue)
{
	return queue->rx.id == 0 &&
	       !frame_queue_is_empty(&worker->exchange->from_linux[queue->port]);
}

void worker_tick(struct worker *worker)
{
	for (unsigned i = 0; i < worker->queue_count; i++)
		worker->queues[i].allowance = worker->queues[i].quota;
}

bool worker_round(struct worker *worker)
{
	bool worked = false;

	for (unsigned i = 0; i < worker->queue_count; i++) {
		struct worker_queue *queue = &worker->queues[i];

		if (likely(port_is_running(queue->rx.port)))
			worked |= serve_queue(worker, queue);
		if (unlikely(linux_has_frames(worker, queue))) {
			dispatch_from_linux(worker, queue->port);
			worked = true;
		}
	}
	return worked;
}

static void nap(struct worker *worker, uint64_t length)
{
	struct timespec timeout = {length / NANOSECONDS_PER_SECOND,
	                           length % NANOSECONDS_PER_SECOND};
	struct pollfd bell = {.fd = worker->bell.fd, .events = POLLIN};
	bool wanted;

	doorbell_arm(&worker->bell);
	wanted = worker->stopping;
	for (unsigned i = 0; i < worker->queue_count; i++)
		wanted |= linux_has_frames(worker, &worker->queues[i]);
	if (!wanted) {
		rte_rcu_qsbr_thread_offline(worker->rcu, worker->index);
		ppoll(&bell, 1, &timeout, NULL);
		rte_rcu_qsbr_thread_online(worker->rcu, worker->index);
	}
	doorbell_disarm(&worker->bell, bell.revents != 0);
}

static void rest(struct worker *worker)
{
	uint64_t length = worker->queue_count > 0 ? pacer_nap(&worker->pacer, clock_now())
	                                          : NANOSECONDS_PER_SECOND;

	if (length > 0)
		nap(worker, length);
}

int worker_run(void *argument)
{
	struct worker *worker = argument;

	/* Linux would otherwise stretch each nap by up to 50 microseconds. */
	prctl(PR_SET_TIMERSLACK, 1);
	rte_rcu_qsbr_thread_online(worker->rcu, worker->index);
	while (!atomic_load_explicit(&worker->stopping, memory_order_relaxed)) {
		if (worker->pacer.period != 0 && pacer_tick(&worker->pacer, clock_now()))
			worker_tick(worker);
		if (worker_round(worker))
			pacer_note_work(&worker->pacer);
		else
			rest(worker);
		rte_rcu_qsbr_quiescent(worker->rcu, worker->index);
	}
	rte_rcu_qsbr_thread_offline(worker->rcu, worker->index);
	return 0;
}
