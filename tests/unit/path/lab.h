/*
 * A router in memory, and packets for it.
 *
 *   port 0: 198.18.0.1 and 2001:db8::1, where packets arrive
 *   port 1: 198.19.0.0/16 and 2001:db8:100::/40, and one host of each family
 *   port 2: the default routes, with an MTU of 9000
 */
#pragma once

#include "fwd/forward/forward.h"
#include "fwd/packet/headers.h"
#include "support/prefixes.h"

struct lab {
	struct rte_mempool *pool;
	struct fib *fib;
	struct iface iface; /* of port 0 */
	struct forwarder forwarder;
	uint16_t gateway_nexthop, host_nexthop, default_nexthop;
};

/* What is left zero takes the value of a sound transit packet of the family of `to`. */
struct packet_spec {
	const char *to, *from;
	uint8_t ttl, protocol;
	uint16_t source_port,
		destination_port; /* for ICMP, the type is the source port's high byte */
	uint16_t ip_length, frame_length;
	uint16_t fragment; /* IPv4's flags and offset */
	bool options;
};

void lab_open(struct lab *lab);

/* Asserts that every mbuf has come back. */
void lab_close(struct lab *lab);

struct adjacency lab_neighbor(uint8_t port, uint8_t station, unsigned mtu);
uint16_t lab_nexthop(struct lab *lab, struct adjacency adjacency);
/* Gives port 0 a VLAN with the settings of `iface`. */
void lab_vlan(struct lab *lab, uint16_t vlan, struct iface iface);
void lab_route(struct lab *lab, const char *prefix_text, uint16_t nexthop);
struct rte_mbuf *lab_packet(struct lab *lab, struct packet_spec spec);
struct rte_mbuf *lab_copy(struct lab *lab, const struct rte_mbuf *packet);

static inline uint8_t *frame_of(const struct rte_mbuf *packet)
{
	return rte_pktmbuf_mtod(packet, uint8_t *);
}

/* Adds an 802.1Q tag, and returns the packet. */
struct rte_mbuf *with_tag(struct rte_mbuf *packet, uint16_t control);
void set_ipv4_checksum(uint8_t *frame);
