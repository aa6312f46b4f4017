/*
 * The stages alone, on frames in memory: plain, tagged and padded by turns. It needs no VLAN
 * interface, which not every kernel can make. Prints a line of nanoseconds a packet for each round.
 */
#include <stdio.h>

#include "fwd/base/clock.h"
#include "path/lab.h"

enum {
	RING = 2048, /* as many mbufs as two ports keep in use */
	BURST = 64,
	VLAN = 5,
	LAPS = 200,
	HEAD = 64,
};

static struct lab lab;
static struct rte_mbuf *ring[RING];

/* As a driver and its NIC would. */
static void refill(struct burst *burst, unsigned first, const struct rte_mbuf *model)
{
	for (unsigned i = 0; i < BURST; i++) {
		struct rte_mbuf *later = ring[(first + RING / 2 + i) % RING];

		later->data_off = RTE_PKTMBUF_HEADROOM;
		later->ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD;
		later->pkt_len = later->data_len = model->data_len;
		memcpy(frame_of(later), frame_of(model), HEAD);
		burst->packets[i] = ring[(first + i) % RING];
	}
	burst->count = BURST;
}

static double measure(forward_function *forward, const struct rte_mbuf *model)
{
	struct burst burst;
	uint64_t began;

	for (unsigned first = 0; first < RING; first += BURST)
		refill(&burst, first, model);
	began = clock_now();
	for (unsigned first = 0; first < LAPS * RING; first += BURST) {
		refill(&burst, first, model);
		forward(&lab.forwarder, &lab.iface, &burst);
		RTE_VERIFY(burst.verdicts[first / BURST % BURST] == 1);
	}
	return (double)(clock_now() - began) / (LAPS * RING);
}

int main(int argc, char **argv)
{
	forward_function *forward = forward_variant_find(NULL)->forward;
	struct adjacency tagging = lab_neighbor(1, 3, 1500);
	struct rte_mbuf *plain, *tagged, *padded;

	lab_open(&lab);
	tagging.vlan = VLAN;
	lab_vlan(&lab, VLAN, lab.iface);
	lab_route(&lab, "198.19.9.0/24", lab_nexthop(&lab, tagging));
	plain = lab_packet(&lab, (struct packet_spec){.to = "198.19.8.1", .ip_length = 46});
	tagged = with_tag(
		lab_packet(&lab, (struct packet_spec){.to = "198.19.9.1", .ip_length = 46}), VLAN);
	padded = lab_packet(&lab, (struct packet_spec){
					  .to = "198.19.8.1", .ip_length = 40, .frame_length = 60});
	RTE_VERIFY(rte_pktmbuf_alloc_bulk(lab.pool, ring, RING) == 0);
	for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--) {
		printf("%.2f ", measure(forward, plain));
		printf("%.2f ", measure(forward, tagged));
		printf("%.2f\n", measure(forward, padded));
	}
	return 0;
}
