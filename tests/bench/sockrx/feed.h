/*
 * An in-memory stand-in for a NIC and the sender behind it. It writes in-order segments into
 * mbufs on the worker's CPU, as fast as the window allows, and reads the ACKs.
 */
#pragma once

#include "packet.h"

enum {
	FEED_BURST = 32,
	FEED_MAX_MTU = 9000
};

struct feed {
	uint8_t model[FEED_MAX_MTU] __rte_cache_aligned;
	struct rte_mempool *pool;
	struct peer peer;
	unsigned mtu, mss;
	bool write_payload, software_checksum;

	int64_t next, edge;
	unsigned shift;
	uint16_t partial_sum; /* of a segment with sequence number 0 */
};

/* The SYN, and once its answer has been heard, the ACK. */
struct rte_mbuf *feed_syn(struct feed *feed);
struct rte_mbuf *feed_ack(struct feed *feed);

unsigned feed_burst(struct feed *feed, struct rte_mbuf **mbufs);

/* sockrx's output callback, whose context is the feed. */
void feed_hear(void *context, unsigned worker, struct rte_mbuf **mbufs, unsigned count);
