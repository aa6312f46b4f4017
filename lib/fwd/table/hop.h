/*
 * A hop is the 16-bit number that a prefix table gives for an address. Some are fixed verdicts.
 * The others lead to an adjacency, so a change of neighbour, link or nexthop object is one store
 * for any number of routes.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "fwd/table/hop_group.h"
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
	HOP_FIRST_TAKEN,
	HOP_DEEPER = 0xffff, /* a lookup is not finished; its adjacency sends nothing */
	HOPS = 0x10000,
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

/* Once nothing is left in `reclaim`. */
void hop_table_destroy(struct hop_table *table);

/* Returns a hop whose packets are left to Linux until it is set, or HOP_NONE if all are taken. */
uint16_t hop_take(struct hop_table *table);

/* For a hop that no prefix table gives any more. Its number is reused after a grace period. */
void hop_release(struct hop_table *table, uint16_t hop);

/* These publish a copy, unless it would change nothing. Without memory, Linux gets the packets. */
void hop_set(struct hop_table *table, uint16_t hop, const struct adjacency *adjacency);
void hop_set_group(struct hop_table *table, uint16_t hop, const struct group_member *members,
                   unsigned count);

unsigned hop_count(const struct hop_table *table);
