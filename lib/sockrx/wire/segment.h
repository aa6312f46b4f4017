/* A TCP segment in host terms, and its translation from and to packets. */
#pragma once

#include <string.h>

#include <rte_mbuf.h>
#include <rte_tcp.h>

#include "sockrx/socket.h"

enum {
	SACK_BLOCKS = 4,
	TIMESTAMP_SPACE = 12,
	MAX_WINDOW_SHIFT = 14,
	ICMP_HEADER = 8,
};

enum tcp_option {
	OPTION_END = 0,
	OPTION_NOP = 1,
	OPTION_MSS = 2,
	OPTION_WINDOW_SCALE = 3,
	OPTION_SACK_PERMITTED = 4,
	OPTION_SACK = 5,
	OPTION_TIMESTAMPS = 8,
};

/* Has no padding, so that it can be hashed whole. */
struct tcp_flow {
	struct sockrx_address local, peer;
};

/* What a SYN proposes and a SYN-ACK agrees to. */
struct syn_options {
	uint16_t mss; /* 0 if absent */
	uint8_t window_shift;
	bool window_scale, sack;
};

struct segment {
	struct tcp_flow flow;
	uint32_t sequence, ack;
	uint16_t window;
	uint16_t port;
	uint8_t flags;
	uint8_t sack_count;
	bool timestamps;
	struct syn_options offer;
	uint32_t timestamp, echo;
	uint32_t least_isn;   /* for the answer to a SYN that has ended TIME-WAIT, or 0 */
	uint16_t ip_id;       /* if not 0, routers may fragment the IPv4 packet that is written */
	uint32_t too_big_mtu; /* set for an ICMP message, which quotes `flow` and `sequence` */

	struct rte_mbuf *mbuf; /* whoever keeps it sets this to NULL */
	uint32_t transport_at, payload_at, length;
	uint32_t merged; /* the bytes of `length` that later packets brought */

	struct {
		uint32_t start, end;
	} sack[SACK_BLOCKS];
};

enum parse_result {
	PARSE_OK,
	PARSE_FOREIGN,   /* neither TCP nor a "too big" about TCP; `flow` is not set */
	PARSE_MALFORMED, /* from here on, `flow` is set */
	PARSE_FRAGMENT,
};

enum parse_result segment_parse(struct rte_mbuf *packet, struct segment *segment);

/* `next` is the packet that will be checked after this one, or NULL. */
bool segment_checksum_is_good(const struct segment *segment, const struct rte_mbuf *next);

/* Finds only `flow.local`, and fails where segment_parse gives PARSE_FOREIGN. */
bool segment_parse_local(const struct rte_mbuf *packet, struct sockrx_address *local);

/* Whether it is data with headers so plain that other packets can be compared with them. */
bool segment_may_lead(const struct segment *segment);

/* The length of the packet's payload if it continues such a segment, or else 0. */
uint32_t segment_length_if_next(const struct segment *segment, const struct rte_mbuf *packet);

/* Chains on the payloads of the first packets, while they continue it. Returns how many did. */
unsigned segment_merge(struct segment *segment, struct rte_mbuf *const *packets, unsigned count);

/*
 * Puts the headers into an empty mbuf. Once `length` bytes of payload follow, in it or chained to
 * it, segment_seal fills in the checksum.
 */
void segment_write(struct segment *segment, struct rte_mbuf *packet);
void segment_seal(const struct segment *segment, struct rte_mbuf *packet);

/* Compares field by field: a load that spans several of the parser's fresh stores would stall. */
static inline bool address_equal(const struct sockrx_address *a, const struct sockrx_address *b)
{
	if (a->family == AF_INET ? memcmp(a->ip, b->ip, 4) != 0 : memcmp(a->ip, b->ip, 16) != 0)
		return false;
	return a->port == b->port && a->family == b->family;
}

static inline bool flow_equal(const struct tcp_flow *a, const struct tcp_flow *b)
{
	return address_equal(&a->peer, &b->peer) && address_equal(&a->local, &b->local);
}

/* The IP and TCP headers without options. */
static inline unsigned flow_header_size(const struct tcp_flow *flow)
{
	return flow->local.family == AF_INET ? 40 : 60;
}
