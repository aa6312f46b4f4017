/* As on a real NIC, a frame is written a whole lap of the ring before the program reads it. */
#include <netinet/in.h>

#include "queue.h"

/*
 * What differs between kinds of frame.
 * A table, so that a mixture costs the NIC no wrong guesses.
 */
struct kind {
	uint64_t flags;
	uint32_t packet_type;
	uint16_t length;
	uint8_t destination, rest, tag; /* where the parts of a flow go */
};

static __rte_always_inline struct kind kind_of(const uint8_t *template, unsigned number)
{
	const bool ipv6 = number & ONLY_IPV6, bad = number & TAG_BAD >> TAG_KIND_SHIFT;
	const uint64_t verdict = bad ? RTE_MBUF_F_RX_IP_CKSUM_BAD : RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	const struct layout at = layout_of(ipv6);

	return (struct kind){
		.flags = RTE_MBUF_F_RX_RSS_HASH | (ipv6 ? 0 : verdict),
		.packet_type = RTE_PTYPE_L2_ETHER | RTE_PTYPE_L4_UDP |
	                       (ipv6 ? RTE_PTYPE_L3_IPV6 : RTE_PTYPE_L3_IPV4),
		.length = frame_length(template),
		.destination = at.destination,
		.rest = ipv6 ? at.destination + 4 : L3 + 10,
		.tag = at.tag,
	};
}

/* Returns where its frame goes. */
static __rte_always_inline uint8_t *describe(struct rte_mbuf *packet, const struct kind *kind,
                                             uint32_t hash, uint16_t port)
{
	const uint16_t fresh[] = {RTE_PKTMBUF_HEADROOM, 1, 1, port}; /* data_off to port */
	uint8_t *frame = (uint8_t *)packet->buf_addr + RTE_PKTMBUF_HEADROOM;

	memcpy((char *)packet + offsetof(struct rte_mbuf, data_off), fresh, sizeof(fresh));
	packet->ol_flags = kind->flags;
	packet->packet_type = kind->packet_type;
	packet->pkt_len = kind->length;
	packet->data_len = kind->length;
	packet->hash.rss = hash;
	return frame;
}

static __rte_always_inline void write_frame(struct rte_mbuf *packet, const uint8_t *template,
                                            const struct kind *kind, const struct flow *flow,
                                            uint16_t port)
{
	uint8_t *frame = describe(packet, kind, flow->seal * 0x01010101u, port);

	memcpy(frame, template, HEAD);
	memcpy(frame + kind->destination, flow->address, 4);
	memcpy(frame + kind->rest, flow->address + 4, 2);
	memcpy(frame + kind->tag, (const uint8_t *)flow + offsetof(struct flow, tag), 2);
}

static __rte_always_inline void rearm(struct rx_queue *queue, const enum traffic_mix mix)
{
	const struct traffic *traffic = &queue->place.traffic;
	const uint16_t port = queue->place.port;
	const uint8_t(*templates)[HEAD] = traffic->file->templates[port];
	const struct kind usual = kind_of(templates[mix == ONLY_IPV6], mix == ONLY_IPV6);
	struct kind kinds[KINDS];
	const uint32_t flows_per_port = traffic->file->flows_per_port;
	struct ring *ring = &queue->ring;

	for (unsigned kind = 0; mix == MIXED && kind < KINDS; kind++)
		kinds[kind] = kind_of(templates[kind], kind);
	while (ring->tail - ring->head + BATCH <= ring->size) {
		struct rte_mbuf **slots = &ring->slots[ring->tail % RING_MAX];
		uint32_t first = port * flows_per_port + (queue->cursor & (flows_per_port - 1));
		const struct flow *flow = &traffic->file->flows[first];

		if (rte_mempool_get_bulk(queue->pool, (void **)slots, BATCH) != 0)
			return;
		for (int i = 0; i < BATCH; i++, flow++) {
			unsigned kind = mix == MIXED ? flow->tag >> TAG_KIND_SHIFT : mix;

			write_frame(slots[i], templates[kind], mix == MIXED ? &kinds[kind] : &usual,
			            flow, port);
			if (mix == MIXED && traffic->sources != NULL)
				*rte_pktmbuf_mtod_offset(slots[i], unaligned_uint32_t *, L3 + 12) =
					traffic->sources[first + i];
		}
		queue->cursor += BATCH;
		ring->tail += BATCH;
	}
}

static __rte_always_inline void rearm_whole(struct rx_queue *queue, const bool ipv6)
{
	const struct traffic *traffic = &queue->place.traffic;
	const uint16_t port = queue->place.port;
	const uint32_t per_port = traffic->file->flows_per_port;
	const size_t slot = whole_layout_of(ipv6).slot, protocol = ipv6 ? L3 + 6 : L3 + 9;
	struct kind kind = kind_of(traffic->file->templates[port][0], ipv6);
	const uint32_t lower_layers = kind.packet_type & ~RTE_PTYPE_L4_MASK;
	struct ring *ring = &queue->ring;

	kind.flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	while (ring->tail - ring->head + BATCH <= ring->size) {
		struct rte_mbuf **slots = &ring->slots[ring->tail % RING_MAX];
		uint32_t index = port * per_port + (queue->cursor & (per_port - 1));

		if (rte_mempool_get_bulk(queue->pool, (void **)slots, BATCH) != 0)
			return;
		for (int i = 0; i < BATCH; i++, index++) {
			const uint8_t *whole = traffic->whole_frames + index * slot;
			const bool is_tcp = whole[protocol] == IPPROTO_TCP;

			kind.packet_type =
				lower_layers | (is_tcp ? RTE_PTYPE_L4_TCP : RTE_PTYPE_L4_UDP);
			memcpy(describe(slots[i], &kind, index * 0x9e3779b1u, port), whole, slot);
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

	if (queue->place.traffic.whole_frames != NULL && queue->place.traffic.mix == ONLY_IPV4)
		rearm_whole(queue, false);
	else if (queue->place.traffic.whole_frames != NULL)
		rearm_whole(queue, true);
	else if (queue->place.traffic.mix == ONLY_IPV4)
		rearm(queue, ONLY_IPV4);
	else if (queue->place.traffic.mix == ONLY_IPV6)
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
