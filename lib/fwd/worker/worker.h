/*
 * One run-to-completion lcore. It alone polls its receive queues and writes its counters. It never
 * allocates memory, and the only locks it takes are ones that only other workers can hold,
 * unless a service asks for `receive = generic`.
 */
#pragma once

#include "fwd/forward/forward.h"
#include "fwd/port/counters.h"
#include "fwd/port/port_io.h"
#include "fwd/punt/punt_exchange.h"
#include "fwd/worker/hold.h"
#include "fwd/worker/load.h"
#include "fwd/worker/local.h"
#include "fwd/worker/observer.h"
#include "fwd/worker/pacer.h"
#include "fwd/worker/sampler.h"

/* What the control thread may change while workers run. */
struct live_settings {
	_Alignas(RTE_CACHE_LINE_SIZE) _Atomic struct polling polling;
	struct observer *_Atomic observer; /* or NULL */
	struct sample_settings sampling;
};

struct worker_queue {
	struct rx_queue rx;
	uint8_t port;
	bool has_interrupted; /* so its interrupts are known to arrive */
	unsigned allowance;   /* packets left to take at this tick */
	struct sample_countdown countdown;
};

struct worker {
	/* The same for all workers. */
	struct port *ports;
	const struct live_settings *shared;
	struct punt_exchange *exchange;
	struct rte_rcu_qsbr *rcu;
	forward_function *forward;
	select_function *select;
	reply_function *filter_replies;
	const struct local_service *_Atomic service; /* NULL, or set once, at any time */
	uint64_t nanoseconds_per_cycle;              /* times 2^32 */

	unsigned index;
	unsigned lcore;
	atomic_bool stopping;
	uint64_t now; /* when this round began */
	struct polling polling;
	struct pacer pacer;
	int interrupts_fd; /* an epoll set of its queues */
	bool awaits_interrupts;

	/* Punts of a bulk transfer for which the punt thread has not been woken yet. */
	struct {
		unsigned frames;
		bool has_grown; /* in this round */
	} bulk;

	struct sampler sampler;
	struct hold hold;
	struct forwarder forwarder;
	struct burst burst;
	struct doorbell bell;
	struct worker_load load;
	struct port_counters counters[PORTS_MAX];

	/* The worker with a port's first receive queue also sends Linux's frames there. */
	unsigned queue_count;
	struct worker_queue queues[];
};

static inline bool linux_has_frames(const struct worker *worker, const struct worker_queue *queue)
{
	return queue->rx.id == 0 &&
	       !frame_queue_is_empty(&worker->exchange->from_linux[queue->port]);
}

static inline void show(const struct worker *worker, struct capture_point point,
                        struct rte_mbuf *const *packets, unsigned count)
{
	observe(&worker->shared->observer, worker->index, point, packets, count);
}

/* Visits each queue once, at `now` nanoseconds. Returns whether there was any work. */
bool worker_round(struct worker *worker, uint64_t now);

/* An lcore_function_t for a struct worker. It returns once `stopping` is set and the bell rung. */
int worker_run(void *argument);
