/* The descriptor rings, and the driver's vector burst functions. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "model.h"

static struct rte_mbuf *new_buffer(const struct ring *ring)
{
	struct rte_mbuf *buffer = rte_pktmbuf_alloc(ring->pool);

	DEMAND(buffer != NULL, "the pool has run dry, so a receive ring cannot be filled");
	return buffer;
}

void rings_start(struct nic *nic)
{
	for (unsigned queue = 0; queue < nic->rx_count; queue++) {
		struct ring *ring = nic->rx[queue];

		for (unsigned i = 0; i < ring->size; i++)
			ring->slots[i] = new_buffer(ring);
		ring->vector = queue + 1;
		ring->interrupt_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	}
}

static void empty(struct ring *ring)
{
	DEMAND(!ring->in_use, "a port was stopped during a burst");
	rte_pktmbuf_free_bulk(ring->slots, ring->size);
	memset(ring->slots, 0, sizeof(ring->slots));
	ring->filled = ring->emptied = 0;
}

void rings_stop(struct nic *nic)
{
	for (unsigned queue = 0; queue < nic->rx_count; queue++) {
		struct ring *ring = nic->rx[queue];

		empty(ring);
		ring->interrupt_armed = false;
		if (ring->interrupt.status != RTE_EPOLL_INVALID)
			rte_epoll_ctl(ring->interrupt.epfd, EPOLL_CTL_DEL, ring->interrupt_fd,
			              &ring->interrupt);
		close(ring->interrupt_fd);
	}
	for (unsigned queue = 0; queue < nic->tx_count; queue++)
		empty(nic->tx[queue]);
}

struct rte_mbuf *rings_next_buffer(struct ring *ring)
{
	return ring->filled - ring->emptied < ring->size - 1
	               ? ring->slots[ring->filled % ring->size]
	               : NULL;
}

void rings_complete(struct ring *ring)
{
	bool fires = ring->nic->conf.intr_conf.rxq && ring->nic->interrupt_mask >> ring->vector & 1;

	ring->filled++;
	DEMAND(fires || !ring->interrupt_armed,
	       "a worker sleeps on a packet, as the next queue's worker has masked its interrupt");
	if (fires)
		eventfd_write(ring->interrupt_fd, 1);
}

static void enter(struct ring *ring)
{
	DEMAND(ring != NULL && ring->nic->started, "a burst on a queue that is not running");
	DEMAND(!atomic_exchange(&ring->in_use, true), "two threads in one queue at once");
}

uint16_t rings_receive(void *queue, struct rte_mbuf **packets, uint16_t count)
{
	struct ring *ring = queue;
	unsigned most = RTE_MIN(RTE_ALIGN_FLOOR(count, 4), BATCH), taken;

	enter(ring);
	for (taken = 0; taken < most && ring->emptied != ring->filled; taken++) {
		struct rte_mbuf **slot = &ring->slots[ring->emptied % ring->size];

		packets[taken] = *slot;
		*slot = new_buffer(ring);
		ring->emptied++;
	}
	ring->in_use = false;
	return taken;
}

/* An mbuf is freed only when its descriptor is wanted again, a lap later. */
uint16_t rings_transmit(void *queue, struct rte_mbuf **packets, uint16_t count)
{
	struct ring *ring = queue;

	enter(ring);
	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf **slot = &ring->slots[ring->filled++ % ring->size];

		DEMAND(packets[i]->nb_segs == 1, "vector transmit was given a chain");
		DEMAND((packets[i]->ol_flags & RTE_MBUF_F_TX_OFFLOAD_MASK) == 0,
		       "vector transmit ignores the offload that a packet asks for");
		wire_send(ring->nic, packets[i]);
		rte_pktmbuf_free(*slot);
		*slot = packets[i];
	}
	ring->in_use = false;
	return count;
}
