/* The workers as a whole: shares the receive queues among them, and starts and stops them. */
#pragma once

#include "fwd/worker/worker.h"

struct datapath_settings {
	unsigned worker_count;
	unsigned lcores[WORKERS_MAX];
	unsigned nodes[WORKERS_MAX]; /* the NUMA node of each */
	const struct forward_variant *variant;
	struct polling polling;
	uint32_t punt_rates[PUNT_CLASSES];
};

struct datapath {
	struct live_settings live;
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

/* Each worker follows between two rounds, so no packet is in its hands. */
void datapath_set_polling(struct datapath *datapath, struct polling polling);

/* Lets the port's interrupts wake its workers. Needed again after each restart of the port. */
void datapath_watch_port(struct datapath *datapath, const struct port *port);
