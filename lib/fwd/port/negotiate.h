/* Fits what the operator asked of a port to what its device can do. It touches no device. */
#pragma once

#include <rte_ethdev.h>

#include "fwd/base/error.h"

struct port_request {
	unsigned mtu;
	unsigned rx_queues; /* 0: one for each worker, as far as the device can spread packets */
	unsigned rx_descriptors, tx_descriptors;
	unsigned workers;
	bool is_virtual; /* then a peer, not RSS, may be what spreads packets over queues */
};

struct port_negotiated {
	uint16_t rx_queues, tx_queues;

	/*
	 * There is one more transmit queue, for Linux's frames. BGP and BFD then get out while
	 * transit fills the others.
	 */
	bool has_linux_queue;

	uint16_t rx_descriptors, tx_descriptors;
	uint16_t max_mtu;
	uint32_t top_megabits; /* the highest speed that the device advertises, or 0 */
	uint64_t rx_offloads;
	uint64_t rss_types;    /* 0: no RSS */
	char adjustments[256]; /* where these differ from the request, for the log; or "" */
};

/* Fails only for an MTU that the device cannot carry; all else is adjusted. */
int port_negotiate(const struct port_request *request, const struct rte_eth_dev_info *device,
                   struct port_negotiated *negotiated, struct error *error);

/* For an interface that Linux has given `queues`. */
void port_negotiate_xdp(const struct port_request *request, unsigned queues,
                        struct port_negotiated *negotiated);

/*
 * The fastest that frames may arrive, or 0 if nothing tells. A link can come back at the device's
 * top speed before fwd next looks, so a slower link does not lower it. `link` may be NULL.
 */
uint32_t port_fastest_megabits(const struct port_negotiated *negotiated,
                               const struct rte_eth_link *link);
