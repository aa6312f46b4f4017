/*
 * One run-to-completion lcore. It alone polls its receive queues and writes its counters. It never
 * allocates memory, and the only lock it takes is one that only other workers can hold.
 */
#pragma once

#include "fwd/path/counters.h"
#include "fwd/path/forward.h"
#include "fwd/path/pacer.h"
#include "fwd/path/punt_exchange.h"
#include "fwd/port/port_io.h"

struct worker_queue {
	struct rx_queue rx;
	uint8_t port;
	unsigned quota;
	unsigned allowance; /* packets left to take at this tick */
};

struct worker {
	/* Shared by all workers. */
	struct port *ports;
	const _Atomic struct ingress *ingress; /* by port */
	struct punt_exchange *exchange;
	struct rte_rcu_qsbr *rcu;
	forward_function *forward;

	unsigned index;
	unsigned lcore;
	unsigned burst_size;
	atomic_bool stopping;
	struct forwarder forwarder;
	struct pacer pacer;
	struct burst burst;
	struct doorbell bell;
	struct port_counters counters[PORTS_MAX];
	atomic_bool hops_used[HOPS];

	/* The worker with a port's first receive queue also sends Linux's frames there. */
	unsigned queue_count;
	struct worker_queue queues[];
};

/* With `hz`, lets each queue give its quota again. */
void worker_tick(struct worker *worker);

/* Visits each queue once. Returns whether there was any work. */
bool worker_round(struct worker *worker);

/* An lcore_function_t for a struct worker. It returns once `stopping` is set and the bell rung. */
int worker_run(void *argument);
