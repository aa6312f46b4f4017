/*
 * A hop is the 16-bit number that a prefix table gives for an address. Some are fixed verdicts.
 * The others lead to an adjacency, so a neighbour's change is one store for any number of routes.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "fwd/bounds.h"
#include "fwd/table/reclaim.h"

enum {
	HOP_NONE, /* no route */
	HOP_LOCAL,
	HOP_BROADCAST,
	HOP_MULTICAST,
	HOP_MARTIAN,
	HOP_BLACKHOLE,
	HOP_REJECT,
	HOP_SLOW, /* only Linux knows the way */
	HOP_UNRESOLVED,
	HOP_FIRST_NEIGHBOR,
	HOP_DEEPER = 0xffff, /* inside a prefix table only */
	HOPS = 0x10000,
};

/* All that the rewrite needs, in one vector. It never changes once workers can reach it. */
struct adjacency {
	_Alignas(16) uint8_t destination[MAC_BYTES];
	uint8_t source[MAC_BYTES];
	uint16_t max_frame; /* the MTU and an Ethernet header; 0 if nothing can be sent */
	uint8_t port;
};

struct hop_table {
	const struct adjacency *_Atomic adjacencies[HOPS];

	/* The rest is the control thread's. */
	struct reclaim *reclaim;
	unsigned fresh; /* the lowest number never handed out */
	unsigned spare_count;
	uint16_t spare[HOPS];
};

static inline const struct adjacency *hop_adjacency(const struct hop_table *table, unsigned hop)
{
	return atomic_load_explicit(&table->adjacencies[hop], memory_order_acquire);
}

/* `table` is zeroed. */
void hop_table_init(struct hop_table *table, struct reclaim *reclaim);

/* Returns a hop through which nothing can be sent yet, or HOP_NONE if all are taken. */
uint16_t hop_take(struct hop_table *table);

/* For a hop that no prefix table gives any more. Its number is reused after a grace period. */
void hop_release(struct hop_table *table, uint16_t hop);

/* Publishes a copy of `adjacency`. With NULL, or without memory, nothing can be sent. */
void hop_set(struct hop_table *table, uint16_t hop, const struct adjacency *adjacency);

unsigned hop_count(const struct hop_table *table);
