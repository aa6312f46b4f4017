/* What a nexthop leads to. Only `plain_frame` changes once workers can reach it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "fwd/table/iface.h"

enum adjacency_kind {
	ADJACENCY_SLOW, /* only Linux knows the way */
	ADJACENCY_NONE,
	ADJACENCY_BLACKHOLE,
	ADJACENCY_VRF,         /* the device of the VRF `vrf`, which looks the packet up again */
	ADJACENCY_UNRESOLVED,  /* the interface is known, but no MAC address on it */
	ADJACENCY_SLOW_EGRESS, /* the interface is known, but Linux must send by it */
	ADJACENCY_NEIGHBOR,
	ADJACENCY_GROUP, /* it is the head of a struct nexthop_group */
};

/* What a route says to the router's own TCP. Zero is unset. */
struct route_metrics {
	uint16_t mtu, advmss;
};

struct adjacency {
	/* All that a plain rewrite needs, in one vector. */
	_Alignas(16) uint8_t destination[MAC_BYTES];
	uint8_t source[MAC_BYTES];
	_Atomic uint16_t plain_frame; /* see adjacency_mark_used() */
	uint8_t port;                 /* a logical one */
	uint8_t kind;                 /* enum adjacency_kind */

	struct route_metrics metrics; /* known even while nothing can be sent */

	uint16_t max_frame; /* the MTU and an untagged header; 0 if nothing can be sent */
	uint16_t vlan;      /* or 0 */
	uint16_t macvlan;   /* likewise */
	uint16_t vrf;
};

/*
 * `plain_frame` is the longest frame that needs nothing but new addresses. It also records that the
 * adjacency is in use, at no cost for each packet. It starts at PLAIN_UNUSED, which no frame fits,
 * so the first packet takes the longer way, and there raises it.
 */
enum {
	PLAIN_UNUSED,
	PLAIN_NEVER, /* in use, but its frames need a tag, counting, or a choice of paths */
};

/* Whether it leaves by a VLAN or macvlan. */
static inline bool adjacency_is_stacked(const struct adjacency *adjacency)
{
	return (adjacency->vlan | adjacency->macvlan) != 0;
}

/* For any thread, on what a nexthop leads to, once a packet has left by it. */
static inline void adjacency_mark_used(const struct adjacency *adjacency)
{
	_Atomic uint16_t *plain_frame = (_Atomic uint16_t *)&adjacency->plain_frame;

	if (__builtin_expect(
		    atomic_load_explicit(plain_frame, memory_order_relaxed) == PLAIN_UNUSED, 0))
		atomic_store_explicit(plain_frame,
		                      adjacency->kind == ADJACENCY_NEIGHBOR &&
		                                      !adjacency_is_stacked(adjacency)
		                              ? adjacency->max_frame
		                              : PLAIN_NEVER,
		                      memory_order_relaxed);
}

static inline unsigned adjacency_plain_frame(const struct adjacency *adjacency)
{
	return atomic_load_explicit(&adjacency->plain_frame, memory_order_relaxed);
}

/* `plain_frame` in the low half, and `port` in the next byte, by one load. */
static inline uint32_t adjacency_plain_word(const struct adjacency *adjacency)
{
	return atomic_load_explicit((const _Atomic uint32_t *)&adjacency->plain_frame,
	                            memory_order_relaxed);
}

/* Whether adjacency_iface_id() tells the way out. */
static inline bool adjacency_has_interface(const struct adjacency *adjacency)
{
	return adjacency->kind >= ADJACENCY_UNRESOLVED && adjacency->kind <= ADJACENCY_NEIGHBOR;
}

static inline uint32_t adjacency_iface_id(const struct adjacency *adjacency)
{
	return adjacency->macvlan != 0 ? (uint32_t)MACVLAN_IDS_START + adjacency->macvlan
	                               : iface_id(adjacency->port, adjacency->vlan);
}

/* The iface that it leaves by, or NULL. */
static inline const struct iface *adjacency_iface(const struct iface_table *ifaces,
                                                  const struct adjacency *adjacency)
{
	return adjacency_has_interface(adjacency) ? iface_at(ifaces, adjacency_iface_id(adjacency))
	                                          : NULL;
}

static inline bool adjacency_equal(const struct adjacency *a, const struct adjacency *b)
{
	return memcmp(a->destination, b->destination, MAC_BYTES) == 0 &&
	       a->metrics.mtu == b->metrics.mtu && a->metrics.advmss == b->metrics.advmss &&
	       memcmp(a->source, b->source, MAC_BYTES) == 0 && a->port == b->port &&
	       a->kind == b->kind && a->max_frame == b->max_frame && a->vlan == b->vlan &&
	       a->macvlan == b->macvlan && a->vrf == b->vrf;
}
