/*
 * The lab with a real worker, on a virtual clock and fake ports that receive as a vector ixgbe
 * does.
 */
#pragma once

#include "fwd/base/clock.h"
#include "fwd/worker/datapath.h"
#include "path/lab.h"

enum {
	PORTS = 3,
	RING = 2048,
	DESCRIPTORS = 256,
	LOCAL_RATE = 100,
};

struct fake_port {
	struct rte_mbuf *arriving[RING], *sent[RING];
	unsigned arrived, taken, sent_count, tx_room;
	void *queues[WORKERS_MAX], *no_callbacks[WORKERS_MAX];
};

struct rig {
	struct lab lab;
	struct fake_port fakes[PORTS];
	struct port ports[PORTS];
	struct datapath_settings settings;
	struct datapath datapath;
	struct worker *worker;
	uint64_t now;
};

/* Criterion runs each test in a process of its own. */
extern struct rig rig;

void rig_open(void);
void rig_close(void);

/* Applies `settings` and `ports`. */
void rig_start(void);

/* Each packet carries its number as its source port. */
void rig_arrive(unsigned port, unsigned count, struct packet_spec spec);

/* Runs rounds, with the clock standing still, until one has no work. Returns how many had. */
unsigned rig_run(void);

/* Frees what the port has sent, and returns how much that was. */
unsigned rig_collect(unsigned port);

/* Empties a punt queue, and returns how many frames it had. */
unsigned rig_drain(enum punt_class class);
