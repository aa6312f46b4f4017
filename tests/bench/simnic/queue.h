/* A simulated port's queues. Each is used by one thread at a time, as DPDK requires. */
#pragma once

#include <rte_ethdev.h>

#include "traffic.h"

enum {
	RING_MAX = 4096,
	BATCH = 32, /* descriptors re-armed or freed at a time, and the most that a call returns */
};

/* What every queue knows of its place. */
struct place {
	volatile struct panel *panel;
	volatile struct counters *counters;
	struct traffic traffic;
	uint16_t port;
};

struct ring {
	uint32_t size, head, tail;
	struct rte_mbuf *slots[RING_MAX];
};

/* An offer at a finite rate, in TSC cycles, and how far it has got. */
struct arrivals {
	uint64_t edition, start, train, period;
	double packets_per_cycle;
	uint64_t seen;    /* since `start`, missed or not */
	uint32_t waiting; /* in the ring */
	uint64_t times[RING_MAX];
};

struct rx_queue {
	alignas(64) struct place place;
	struct rte_mempool *pool;
	uint32_t cursor;
	uint16_t siblings; /* the port's receive queues */
	struct ring ring;
	struct arrivals arrivals;
};

struct tx_queue {
	alignas(64) struct place place;
	uint32_t until_sample;
	eth_tx_burst_t driver_burst; /* these two only on a port that is watched */
	void *driver_queue;
	struct ring ring;
};

/* In place of a driver's burst functions. */
uint16_t simulate_receive(void *queue, struct rte_mbuf **packets, uint16_t wanted);
uint16_t simulate_transmit(void *queue, struct rte_mbuf **packets, uint16_t count);
uint16_t watch_transmit(void *queue, struct rte_mbuf **packets, uint16_t count);

/*
 * Lets in what has arrived by now, counts what found the ring full as missed, and returns how
 * many packets, up to `most`, may be taken from the ring's head.
 */
uint32_t arrivals_take(struct rx_queue *queue, uint32_t most);

/* Counts the frame's verdict, and its latency if timestamps are on. */
void inspect(const struct place *place, const struct rte_mbuf *packet);
