/* As on a real NIC, a sent mbuf is freed only when its descriptor is needed again. */
#include "queue.h"

static void free_batch(struct rte_mbuf **sent)
{
	struct rte_mempool *pool = sent[0]->pool;
	int count = 0;

	for (int i = 0; i < BATCH; i++) {
		struct rte_mbuf *packet = rte_pktmbuf_prefree_seg(sent[i]);

		if (likely(packet != NULL && packet->pool == pool))
			sent[count++] = packet;
		else if (packet != NULL)
			rte_mempool_put(packet->pool, packet);
	}
	rte_mempool_put_bulk(pool, (void **)sent, count);
}

static __rte_always_inline void sample(struct tx_queue *queue, struct rte_mbuf **packets,
                                       uint16_t count)
{
	for (; queue->until_sample < count; queue->until_sample += queue->place.panel->sample_every)
		inspect(&queue->place, packets[queue->until_sample]);
	queue->until_sample -= count;
}

uint16_t simulate_transmit(void *tx_queue, struct rte_mbuf **packets, uint16_t count)
{
	struct tx_queue *queue = tx_queue;
	struct ring *ring = &queue->ring;
	uint32_t tail = ring->tail;

	count = RTE_MIN((uint32_t)count, ring->size - BATCH);
	while (tail - ring->head + count > ring->size) {
		free_batch(&ring->slots[ring->head % RING_MAX]);
		ring->head += BATCH;
	}
	for (uint32_t i = 0; i < count; i++)
		ring->slots[(tail + i) % RING_MAX] = packets[i];
	ring->tail += count;
	sample(queue, packets, count);
	queue->place.counters->sent += count;
	return count;
}

uint16_t watch_transmit(void *tx_queue, struct rte_mbuf **packets, uint16_t count)
{
	struct tx_queue *queue = tx_queue;

	sample(queue, packets, count);
	count = queue->driver_burst(queue->driver_queue, packets, count);
	queue->place.counters->sent += count;
	return count;
}
