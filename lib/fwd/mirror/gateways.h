/*
 * Works back from a forwarded frame to the next hop that it was sent to, as workers know only its
 * MAC. For the control thread.
 */
#pragma once

#include "fwd/mirror/mirror.h"

enum {
	GATEWAY_CACHE_SLOTS = 256
};

/* Spares a search through all neighbours for each frame. Zero it every second or so. */
struct gateway_cache {
	struct cached_gateway {
		int ifindex; /* 0 in an empty slot */
		uint8_t mac[MAC_BYTES];
		uint8_t family; /* of the packets */
		bool is_found;
		struct ip_address address;
	} slots[GATEWAY_CACHE_SLOTS];
};

struct departure {
	int ifindex;
	uint32_t table; /* that of the interface's VRF, or the main one */
	const uint8_t *mac;
	struct ip_address destination;
};

struct traced_hop {
	bool is_found;
	struct ip_address address; /* a gateway, or the destination if that is on the link */
	bool has_route;            /* in that table */
	uint8_t prefix_length;     /* of that route */
};

struct traced_hop mirror_trace_hop(const struct mirror *mirror, struct gateway_cache *cache,
                                   const struct departure *departure);

/* The length of the table's best prefix for the address, or 0. */
unsigned mirror_prefix_length(const struct mirror *mirror, uint32_t table,
                              const struct ip_address *address);
