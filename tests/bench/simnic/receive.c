/* As on a real NIC, a frame is written a whole lap of the ring before the program reads it. */
#include "queue.h"

static __rte_always_inline void write_frame(struct rte_mbuf *packet, const uint8_t *template,
                                            uint16_t length, const struct flow *flow, uint16_t port,
                                            bool ipv6)
{
	const uint16_t fresh[] = {RTE_PKTMBUF_HEADROOM, 1, 1, port}; /* data_off to port */
	const struct layout at = layout_of(ipv6);
	uint8_t *frame = (uint8_t *)packet->buf_addr + RTE_PKTMBUF_HEADROOM;

	memcpy((char *)packet + offsetof(struct rte_mbuf, data_off), fresh, sizeof(fresh));
	packet->ol_flags = RTE_MBUF_F_RX_RSS_HASH | (ipv6 ? 0 : RTE_MBUF_F_RX_IP_CKSUM_GOOD);
	packet->packet_type = RTE_PTYPE_L2_ETHER | RTE_PTYPE_L4_UDP |
	                      (ipv6 ? RTE_PTYPE_L3_IPV6 : RTE_PTYPE_L3_IPV4);
	packet->pkt_len = length;
	packet->data_len = length;
	packet->hash.rss = flow->seal * 0x01010101u;

	memcpy(frame, template, HEAD);
	memcpy(frame + at.destination, flow->address, at.destination_size);
	if (!ipv6)
		memcpy(frame + L3 + 10, flow->address + 4, 2);
	memcpy(frame + at.tag, (const uint8_t *)flow + offsetof(struct flow, tag), 2);
}

static __rte_always_inline void rearm(struct rx_queue *queue, const enum blend blend)
{
	const struct traffic *traffic = &queue->place.traffic;
	const uint16_t port = queue->place.port;
	const uint8_t(*templates)[HEAD] = traffic->file->templates[port];
	const uint16_t usual_length = frame_length(templates[blend == ONLY_IPV6]);
	const uint32_t flows_per_port = traffic->file->flows_per_port;
	struct ring *ring = &queue->ring;

	while (ring->tail - ring->head + BATCH <= ring->size) {
		struct rte_mbuf **slots = &ring->slots[ring->tail % RING_MAX];
		uint32_t first = port * flows_per_port + (queue->cursor & (flows_per_port - 1));
		const struct flow *flow = &traffic->file->flows[first];

		if (rte_mempool_get_bulk(queue->pool, (void **)slots, BATCH) != 0)
			return;
		for (int i = 0; i < BATCH; i++, flow++) {
			unsigned kind = blend == MIXED ? flow->tag >> TAG_KIND_SHIFT : blend;
			uint16_t length =
				blend == MIXED ? frame_length(templates[kind]) : usual_length;

			write_frame(slots[i], templates[kind], length, flow, port,
			            kind & ONLY_IPV6);
			if (blend == MIXED && kind == TAG_BAD >> TAG_KIND_SHIFT)
				slots[i]->ol_flags =
					RTE_MBUF_F_RX_RSS_HASH | RTE_MBUF_F_RX_IP_CKSUM_BAD;
			if (blend == MIXED && traffic->sources != NULL)
				*rte_pktmbuf_mtod_offset(slots[i], unaligned_uint32_t *, L3 + 12) =
					traffic->sources[first + i];
		}
		queue->cursor += BATCH;
		ring->tail += BATCH;
	}
}

uint16_t simulate_receive(void *rx_queue, struct rte_mbuf **packets, uint16_t wanted)
{
	struct rx_queue *queue = rx_queue;
	struct ring *ring = &queue->ring;
	uint32_t count = RTE_MIN(wanted & ~3u, (uint32_t)BATCH), head = ring->head;

	if (queue->place.traffic.blend == ONLY_IPV4)
		rearm(queue, ONLY_IPV4);
	else if (queue->place.traffic.blend == ONLY_IPV6)
		rearm(queue, ONLY_IPV6);
	else
		rearm(queue, MIXED);

	count = RTE_MIN(count, ring->tail - head);
	if (queue->place.panel->offers[queue->place.port].pps != SATURATE)
		count = arrivals_take(queue, count);
	for (uint32_t i = 0; i < count; i++)
		packets[i] = ring->slots[(head + i) % RING_MAX];
	ring->head += count;
	queue->place.counters->received += count;
	return count;
}
