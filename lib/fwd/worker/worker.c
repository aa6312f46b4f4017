#include "fwd/worker/worker.h"

#include <limits.h>
#include <sys/prctl.h>

#include <rte_cycles.h>

#include "fwd/worker/dispatch.h"
#include "fwd/worker/rest.h"

static unsigned receive(struct worker *worker, struct worker_queue *queue)
{
	struct port_counters *counters = &worker->counters[queue->port];
	unsigned wanted = RTE_MIN((unsigned)worker->polling.burst, queue->allowance);
	unsigned count = port_receive(&queue->rx, worker->burst.packets, wanted);

	/* A visit ends when the quota is spent or the ring is empty. */
	if (worker->pacer.period != 0) {
		counter_add(&counters->quota_hits, count > 0 && count == queue->allowance);
		queue->allowance = count < wanted ? 0 : queue->allowance - count;
	}
	if (count > 0) {
		counter_add(&counters->received, count);
		worker_load_count_burst(&worker->load, count, count == wanted);
	}
	return count;
}

static __rte_always_inline void forward_burst(struct worker *worker, unsigned from)
{
	const struct iface *port = forwarder_enter(&worker->forwarder, from);
	struct burst *burst = &worker->burst;

	if (likely(port != NULL))
		worker->forward(&worker->forwarder, port, burst);
	else
		memset(burst->verdicts, verdict_of_reason(DROP_PORT_DOWN), burst->count);
}

static __rte_noinline void serve_with_samples(struct worker *worker, struct worker_queue *queue,
                                              uint32_t rate)
{
	struct sampler *sampler = &worker->sampler;

	sampler->ring = &worker->shared->sampling.rings[worker->index];
	sampler_take(sampler, &queue->countdown, rate, queue->port, &worker->burst);
	forward_burst(worker, queue->port);
	sampler_note_verdicts(sampler, &worker->burst);
	dispatch_burst(worker, queue->port, &worker->burst);
	sampler_publish(sampler, worker->shared->sampling.bell);
}

static bool serve_queue(struct worker *worker, struct worker_queue *queue)
{
	struct burst *burst = &worker->burst;
	uint32_t rate;

	burst->count = receive(worker, queue);
	if (burst->count == 0)
		return false;
	show(worker, (struct capture_point){.port = queue->port}, burst->packets, burst->count);
	rate = atomic_load_explicit(&worker->shared->sampling.rates[queue->port],
	                            memory_order_acquire);
	if (rate != 0 && sample_is_due(&queue->countdown, rate, burst->count)) {
		serve_with_samples(worker, queue, rate);
		return true;
	}
	forward_burst(worker, queue->port);
	dispatch_burst(worker, queue->port, burst);
	return true;
}

static void keep_pace(struct worker *worker)
{
	struct polling wanted =
		atomic_load_explicit(&worker->shared->polling, memory_order_relaxed);

	if (unlikely(!polling_equal(wanted, worker->polling))) {
		worker->polling = wanted;
		pacer_set(&worker->pacer, wanted);
		for (unsigned i = 0; i < worker->queue_count; i++)
			worker->queues[i].allowance = UINT_MAX;
	}
	if (worker->pacer.period == 0 || !pacer_tick(&worker->pacer, worker->now))
		return;
	for (unsigned i = 0; i < worker->queue_count; i++) {
		struct worker_queue *queue = &worker->queues[i];

		queue->allowance = polling_quota(wanted, queue->rx.port->negotiated.rx_descriptors);
		counter_add(&worker->counters[queue->port].visits, 1);
	}
}

/* Between two bursts, so that the firewall has asked the service about all that it is offered. */
static void adopt_service(struct worker *worker)
{
	const struct local_service *service = worker->service;

	if (service != NULL) {
		worker->forwarder.claim = service->claim;
		worker->forwarder.claim_context = service->context;
	}
}

/* One burst from each queue in turn, so that a flooded port cannot starve a quiet one. */
bool worker_round(struct worker *worker, uint64_t now)
{
	const struct worker_queue *end = worker->queues + worker->queue_count;
	bool worked = false;

	worker->now = now;
	keep_pace(worker);
	adopt_service(worker);
	for (struct worker_queue *queue = worker->queues; queue < end; queue++) {
		if (likely(port_is_running(queue->rx.port)))
			worked |= serve_queue(worker, queue);
		if (unlikely(linux_has_frames(worker, queue))) {
			dispatch_from_linux(worker, queue->port);
			worked = true;
		}
	}
	if (unlikely(worker->hold.phase != HOLD_IDLE))
		worked |= hold_step(worker);
	if (worker->service != NULL)
		worked |= worker->service->poll(worker->service->context, worker->index, now);
	if (unlikely(worker->bulk.frames != 0))
		dispatch_follow_bulk(worker);
	return worked;
}

static uint64_t nanoseconds(const struct worker *worker, uint64_t cycles)
{
	return (unsigned __int128)cycles * worker->nanoseconds_per_cycle >> 32;
}

int worker_run(void *argument)
{
	struct worker *worker = argument;
	uint64_t began = rte_rdtsc();

	/* Ask for exact timers: Linux would stretch each nap by up to 50 microseconds. */
	prctl(PR_SET_TIMERSLACK, 1);
	rte_rcu_qsbr_thread_online(worker->rcu, worker->index);
	while (!atomic_load_explicit(&worker->stopping, memory_order_relaxed)) {
		if (worker_round(worker, nanoseconds(worker, began))) {
			uint64_t ended = rte_rdtsc();

			counter_add(&worker->load.busy_cycles, ended - began);
			began = ended;
			rest_end(worker);
		} else {
			rest(worker);
			began = rte_rdtsc();
		}
		rte_rcu_qsbr_quiescent(worker->rcu, worker->index);
	}
	rte_rcu_qsbr_thread_offline(worker->rcu, worker->index);
	return 0;
}
