/* Receiving and transmitting, for workers, on a port that is running. */
#pragma once

#include <string.h>

#include "fwd/port/port.h"

enum {
	/*
	 * Vector drivers round a request down to a multiple of 4 or 8, so under that get nothing.
	 */
	RX_GRAIN = 8,
	/* They also stop at 32, so only fewer than that shows the ring to be empty. */
	RX_CALL_MAX = 32,
};

struct rx_queue {
	const struct port *port;
	uint16_t id;
	uint16_t spare_count;
	struct rte_mbuf *spare[RX_GRAIN]; /* received to fill a request, and not yet wanted */
};

static inline bool port_is_running(const struct port *port)
{
	return atomic_load_explicit(&port->running, memory_order_acquire);
}

static inline unsigned take_spare(struct rx_queue *queue, struct rte_mbuf **packets,
                                  unsigned wanted)
{
	unsigned count = RTE_MIN(wanted, queue->spare_count);

	queue->spare_count -= count;
	memcpy(packets, queue->spare, count * sizeof(struct rte_mbuf *));
	memmove(queue->spare, &queue->spare[count], queue->spare_count * sizeof(struct rte_mbuf *));
	return count;
}

/* Starts to fetch what a worker will read first, so that it comes while the driver is at work. */
static inline void fetch_first_packets(struct rte_mbuf *const *packets)
{
	for (unsigned i = 0; i < RX_GRAIN; i++) {
		__builtin_prefetch(packets[i]);
		__builtin_prefetch((const uint8_t *)(packets[i] + 1) + RTE_PKTMBUF_HEADROOM);
	}
}

/* Takes up to `wanted` packets, whatever requests the driver likes. Never waits for more. */
static inline unsigned port_receive(struct rx_queue *queue, struct rte_mbuf **packets,
                                    unsigned wanted)
{
	const uint16_t ethdev = queue->port->ethdev, id = queue->id;
	unsigned count;

	if (unlikely(queue->port->xdp != NULL))
		return xdp_socket_receive(queue->port->xdp->sockets[id], packets, wanted);
	count = unlikely(queue->spare_count > 0) ? take_spare(queue, packets, wanted) : 0;
	while (wanted - count >= RX_GRAIN) {
		unsigned asked = RTE_ALIGN_FLOOR(wanted - count, RX_GRAIN);
		unsigned got = rte_eth_rx_burst(ethdev, id, &packets[count], asked);

		count += got;
		if (got < RTE_MIN(asked, (unsigned)RX_CALL_MAX))
			return count;
		if (count == RX_CALL_MAX)
			fetch_first_packets(packets);
	}
	if (unlikely(count < wanted)) {
		queue->spare_count = rte_eth_rx_burst(ethdev, id, queue->spare, RX_GRAIN);
		count += take_spare(queue, &packets[count], wanted - count);
	}
	return count;
}

/*
 * Returns how many packets the port took; the rest are still the caller's. Workers that share a
 * queue take turns, which keeps each one's packets in order. No other thread transmits.
 */
static inline unsigned port_transmit(struct port *port, unsigned worker, struct rte_mbuf **packets,
                                     unsigned count)
{
	unsigned queue, sent;

	if (likely(!port->shares_tx))
		return rte_eth_tx_burst(port->ethdev, worker, packets, count);
	queue = worker % port->negotiated.tx_queues;
	rte_spinlock_lock(&port->tx_locks[queue].spinlock);
	sent = port->xdp != NULL ? xdp_socket_transmit(port->xdp->sockets[queue], packets, count)
	                         : rte_eth_tx_burst(port->ethdev, queue, packets, count);
	rte_spinlock_unlock(&port->tx_locks[queue].spinlock);
	return sent;
}

/* The same for Linux's frames, which only one of the workers sends. */
static inline unsigned port_transmit_for_linux(struct port *port, unsigned worker,
                                               struct rte_mbuf **packets, unsigned count)
{
	if (!port->negotiated.has_linux_queue)
		return port_transmit(port, worker, packets, count);
	return rte_eth_tx_burst(port->ethdev, port->negotiated.tx_queues, packets, count);
}

static inline void port_set_interrupt(struct port *port, unsigned queue, bool on)
{
	if (!port->has_interrupts)
		return;
	rte_spinlock_lock(&port->interrupt_lock);
	if (on)
		rte_eth_dev_rx_intr_enable(port->ethdev, queue);
	else
		rte_eth_dev_rx_intr_disable(port->ethdev, queue);
	rte_spinlock_unlock(&port->interrupt_lock);
}
