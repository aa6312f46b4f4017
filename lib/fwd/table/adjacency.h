/* What a nexthop leads to. It never changes once workers can reach it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "fwd/base/bounds.h"

enum adjacency_kind {
	ADJACENCY_SLOW, /* only Linux knows the way */
	ADJACENCY_NONE,
	ADJACENCY_BLACKHOLE,
	ADJACENCY_UNRESOLVED,  /* the interface is known, but no MAC address on it */
	ADJACENCY_SLOW_EGRESS, /* the interface is known, and Linux must send all that leaves by it
	                        */
	ADJACENCY_NEIGHBOR,
	ADJACENCY_GROUP, /* it is the head of a struct nexthop_group */
};

struct adjacency {
	/* All that a plain rewrite needs, in one vector. */
	_Alignas(16) uint8_t destination[MAC_BYTES];
	uint8_t source[MAC_BYTES];
	uint16_t plain_frame; /* max_frame, if new addresses are all that a frame needs; else 0 */
	uint8_t port;
	uint8_t kind; /* enum adjacency_kind */

	uint16_t max_frame; /* the MTU and an untagged header; 0 if nothing can be sent */
	uint16_t vlan;      /* or 0 */
};

/* Whether `port` and `vlan` tell the way out. */
static inline bool adjacency_has_interface(const struct adjacency *adjacency)
{
	return adjacency->kind >= ADJACENCY_UNRESOLVED && adjacency->kind <= ADJACENCY_NEIGHBOR;
}

static inline bool adjacency_equal(const struct adjacency *a, const struct adjacency *b)
{
	return memcmp(a->destination, b->destination, MAC_BYTES) == 0 &&
	       memcmp(a->source, b->source, MAC_BYTES) == 0 && a->port == b->port &&
	       a->kind == b->kind && a->max_frame == b->max_frame && a->vlan == b->vlan;
}
