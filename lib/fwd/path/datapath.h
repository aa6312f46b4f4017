/* The workers as a whole: shares the receive queues among them, and starts and stops them. */
#pragma once

#include "fwd/path/worker.h"

struct datapath_settings {
	unsigned worker_count;
	unsigned lcores[WORKERS_MAX];
	unsigned nodes[WORKERS_MAX]; /* the NUMA node of each */
	const struct forward_variant *variant;
	struct polling polling;
	uint32_t punt_rates[PUNT_CLASSES];
};

struct datapath {
	_Atomic struct ingress ingress[PORTS_MAX]; /* written by the control thread */
	struct punt_exchange *exchange;
	struct worker *workers[WORKERS_MAX];
	unsigned worker_count;
	bool started;
};

/* `datapath` is zeroed, the ports are open, and `fib` has a reader for each worker. */
int datapath_init(struct datapath *datapath, const struct datapath_settings *settings,
                  struct port *ports, unsigned port_count, const struct fib *fib,
                  struct error *error);
void datapath_start(struct datapath *datapath);
void datapath_stop(struct datapath *datapath);
void datapath_destroy(struct datapath *datapath);

/* Whether any packet has taken `hop` since the last call. */
bool datapath_hop_was_used(struct datapath *datapath, uint16_t hop);
