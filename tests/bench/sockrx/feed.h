/*
 * An in-memory stand-in for a NIC and the peer behind it, run by the worker. It sends in-order
 * segments as fast as the window allows, and acknowledges whatever it is sent.
 *
 * A NIC's DMA costs no CPU and leaves packets in memory. So segments are written beforehand into an
 * arena, and the feed only numbers them and points mbufs at them. Without an arena it writes each
 * into its mbuf, as a virtual driver does.
 */
#pragma once

#include <sockrx/driver.h>

#include "packet.h"
#include "trial.h"

enum {
	FEED_BURST = 64,
	FEED_HEADERS = 52,
	FEED_MAX_MTU = 9000
};

struct feed {
	uint8_t model[FEED_MAX_MTU] __rte_cache_aligned;
	const struct trial *trial;
	struct rte_mempool *pool;
	struct sockrx *stack;
	struct peer peer;
	unsigned mss;
	uint16_t partial_sum; /* of the model, whose sequence number is 0 */

	uint8_t *arena;
	size_t stride, slot;

	int64_t next, window_end; /* of the feed's own stream */
	unsigned shift;
	int64_t heard, acked; /* of sockrx's */
};

/* The data room of an mbuf that holds a whole segment. */
unsigned feed_room(const struct trial *trial);

/* Makes a stack and connects to it. The accepted socket is `peer.socket`. */
void feed_connect(struct feed *feed, const struct trial *trial);
void feed_close(struct feed *feed);

/* Gives up to FEED_BURST full segments. */
unsigned feed_segments(struct feed *feed, struct rte_mbuf **mbufs);

/* Gives an ACK if there is anything new to acknowledge. */
unsigned feed_ack(struct feed *feed, struct rte_mbuf **mbufs);

/* One round of the worker. Returns whether it had work. */
bool feed_turn(struct feed *feed, struct rte_mbuf **mbufs, unsigned count, int64_t now);
