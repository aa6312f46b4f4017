/* The firewall's rig with NAT and flow tables, and packets that are built afresh from tuples. */
#pragma once

#include <rte_tcp.h>

#include "flows/tuples.h"
#include "fwd/table/flow_table.h"
#include "policy/firewall_rig.h"

enum {
	ACK = RTE_TCP_ACK_FLAG,
	RST = RTE_TCP_RST_FLAG,
	OUT = 1,      /* the port of the client and of the server */
	UPLINK = 11,  /* its ifindex */
	PAYLOAD = 12, /* bytes */
};

struct segment_spec {
	uint8_t flags, ttl;
	uint32_t sequence, ack, payload;
	bool has_zero_window;
};

extern size_t forward_chain;

void open_gateway(void);
void close_gateway(void);

/* Opens both flows, as those of an established connection. Returns the original direction. */
struct flow *offload(const struct tuple_pair *pair);

struct rte_mbuf *packet_of(const struct flow_tuple *tuple, struct segment_spec spec);
uint8_t *transport_of(const struct rte_mbuf *packet);
uint8_t *checksum_of(uint8_t *transport, uint8_t protocol);
bool have_same_ip(const struct rte_mbuf *a, const struct rte_mbuf *b);

/* Frees the packet. Unless it was forwarded, it must have kept its bytes. */
verdict_t send_packet(struct rte_mbuf *packet);

#define SEND(tuple, ...) send_packet(packet_of(&(tuple), (struct segment_spec){__VA_ARGS__}))
#define AS(reason) verdict_of_reason(reason)
