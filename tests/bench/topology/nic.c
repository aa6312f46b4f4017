#include "nic.h"

#include <stdio.h>

#include "support/random.h"

enum {
	RING = 512,
	BATCH = 32,
	FLOWS = 8192, /* too many for a branch predictor to learn */
	HEAD = 64,
	MBUFS = 8191,
};

struct descriptors {
	uint32_t head, tail;
	struct rte_mbuf *slots[RING];
};

static struct {
	_Alignas(64) uint8_t frames[IP_FAMILIES][FLOWS][HEAD];
	struct descriptors rx[NIC_PORTS], tx[NIC_PORTS];
	void *rx_queues[NIC_PORTS], *tx_queues[NIC_PORTS], *no_callbacks[1];
	uint64_t sent[NIC_PORTS];
	struct rte_mempool *pool;
	enum ip_family family;
	unsigned cursor;
} nic;

static void rearm(struct descriptors *ring)
{
	struct rte_mbuf **slots = &ring->slots[ring->tail % RING];
	uint8_t(*frames)[HEAD] = &nic.frames[nic.family][nic.cursor % FLOWS];

	RTE_VERIFY(rte_mempool_get_bulk(nic.pool, (void **)slots, BATCH) == 0);
	for (unsigned i = 0; i < BATCH; i++) {
		slots[i]->data_off = RTE_PKTMBUF_HEADROOM;
		slots[i]->ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD;
		slots[i]->pkt_len = slots[i]->data_len = HEAD;
		memcpy(frame_of(slots[i]), frames[i], HEAD);
	}
	nic.cursor += BATCH;
	ring->tail += BATCH;
}

static uint16_t receive(void *queue, struct rte_mbuf **packets, uint16_t wanted)
{
	struct descriptors *ring = queue;
	const unsigned count = RTE_MIN(wanted, BATCH);

	while (ring->tail - ring->head + BATCH <= RING)
		rearm(ring);
	for (unsigned i = 0; i < count; i++)
		packets[i] = ring->slots[(ring->head + i) % RING];
	ring->head += count;
	return count;
}

static uint16_t transmit(void *queue, struct rte_mbuf **packets, uint16_t count)
{
	struct descriptors *ring = queue;

	for (; ring->tail - ring->head + count > RING; ring->head += BATCH) {
		struct rte_mbuf **sent = &ring->slots[ring->head % RING];

		for (unsigned i = 0; i < BATCH; i++)
			sent[i] = rte_pktmbuf_prefree_seg(sent[i]);
		rte_mempool_put_bulk(nic.pool, (void **)sent, BATCH);
	}
	for (unsigned i = 0; i < count; i++)
		ring->slots[(ring->tail + i) % RING] = packets[i];
	ring->tail += count;
	nic.sent[ring - nic.tx] += count;
	return count;
}

static void draw_frame(struct lab *lab, struct random *random, enum ip_family family,
                       uint8_t frame[HEAD])
{
	char to[INET6_ADDRSTRLEN], from[INET6_ADDRSTRLEN];
	struct rte_mbuf *packet;

	snprintf(to, sizeof(to), family == IPV4 ? "198.19.%u.%u" : "2001:db8:f%02u::%u",
	         random_below(random, NIC_ROUTES), 2 + random_below(random, 250));
	snprintf(from, sizeof(from), family == IPV4 ? "198.18.%u.%u" : "2001:db8:e%02u::%u",
	         NIC_SOURCES + random_below(random, NIC_SOURCES), 2 + random_below(random, 250));
	packet = lab_packet(lab, (struct packet_spec){to, from, .source_port = random_next(random),
	                                              .ip_length = HEAD - FRAME_IP});
	memcpy(frame, frame_of(packet), HEAD);
	rte_pktmbuf_free(packet);
}

/* Without the flag and hugepages, each mbuf gets a page, and all compete for a few cache sets. */
static struct rte_mempool *create_pool(void)
{
	struct rte_mempool *pool = rte_mempool_create(
		"nic", MBUFS, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE,
		RTE_MEMPOOL_CACHE_MAX_SIZE, sizeof(struct rte_pktmbuf_pool_private),
		rte_pktmbuf_pool_init, NULL, rte_pktmbuf_init, NULL, SOCKET_ID_ANY,
		RTE_MEMPOOL_F_NO_IOVA_CONTIG);

	RTE_VERIFY(pool != NULL);
	return pool;
}

void nic_open(struct lab *lab, struct port ports[NIC_PORTS])
{
	struct random random = random_seeded(1);

	nic.pool = create_pool();
	for (int family = 0; family < IP_FAMILIES; family++) {
		for (unsigned flow = 0; flow < FLOWS; flow++)
			draw_frame(lab, &random, family, nic.frames[family][flow]);
	}
	for (unsigned port = 0; port < NIC_PORTS; port++) {
		nic.rx_queues[port] = &nic.rx[port];
		nic.tx_queues[port] = &nic.tx[port];
		rte_eth_fp_ops[port] =
			(struct rte_eth_fp_ops){.rx_pkt_burst = receive,
		                                .rxq = {&nic.rx_queues[port], nic.no_callbacks},
		                                .tx_pkt_burst = transmit,
		                                .txq = {&nic.tx_queues[port], nic.no_callbacks}};
		ports[port] = (struct port){
			.running = true,
			.ethdev = port,
			.pool = nic.pool,
			.negotiated = {.rx_queues = 1, .tx_queues = 1, .rx_descriptors = RING}};
	}
}

void nic_offer(enum ip_family family)
{
	nic.family = family;
}

uint64_t nic_sent(unsigned port)
{
	return nic.sent[port];
}
