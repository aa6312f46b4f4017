/* Encodes sFlow version 5 datagrams, in XDR. It knows nothing of the router or of sockets. */
#pragma once

#include <stddef.h>

#include "protocol/if_entry.h"

enum {
	/* With its IPv6 and UDP headers, it fits the least MTU that IPv6 allows. */
	DATAGRAM_BYTES = 1280 - 40 - 8,
	DATAGRAM_FRAME_MAX = 128, /* bytes of a sampled frame */
};

/* Why a packet was discarded. Those under 256 are ICMP's codes for "unreachable". */
enum sflow_discard {
	DISCARD_NO_ROUTE = 0,
	DISCARD_UNKNOWN = 256,
	DISCARD_TTL = 257,
	DISCARD_ACL = 258,
	DISCARD_NO_BUFFER = 259,
	DISCARD_RATE_LIMIT = 261,
	DISCARD_TOO_BIG = 262,
	DISCARD_BLACKHOLE = 269,
};

struct sflow_output {
	enum sflow_output_kind {
		OUTPUT_INTERFACE, /* `value` is its ifindex, or 0 if it is unknown */
		OUTPUT_DISCARDED, /* `value` is an enum sflow_discard */
		OUTPUT_ROUTER,    /* it was for the router itself */
	} kind;
	uint32_t value;
};

struct sflow_flow {
	uint32_t sequence, source; /* among the samples of this port's ifindex */
	uint32_t rate, pool, lost;
	uint32_t input; /* an ifindex */
	struct sflow_output output;

	const uint8_t *header;
	unsigned header_length, frame_length; /* without the CRC */

	uint16_t in_vlan, out_vlan; /* or 0 */
	uint8_t in_priority;

	bool has_next_hop;
	struct ip_address next_hop;
	uint8_t source_mask, destination_mask;
};

/* Starts zeroed. */
struct sflow_datagram {
	/* The compact form of a sample has 24 bits for an ifindex. Once one needs more, all get it.
	 */
	bool is_expanded;
	uint32_t count; /* of samples */
	size_t size;    /* of those */
	uint8_t bytes[DATAGRAM_BYTES];
};

struct sflow_origin {
	struct ip_address agent;
	uint32_t sequence;
	uint32_t uptime; /* milliseconds */
};

/* Whether any one more sample will fit. */
bool datagram_has_room(const struct sflow_datagram *datagram);

void datagram_add_flow(struct sflow_datagram *datagram, const struct sflow_flow *flow);
void datagram_add_counters(struct sflow_datagram *datagram, const struct if_entry *entry,
                           uint32_t sequence);

/* Puts the header before the samples, and empties the datagram. The bytes last until it is used. */
const uint8_t *datagram_finish(struct sflow_datagram *datagram, const struct sflow_origin *origin,
                               size_t *size);
