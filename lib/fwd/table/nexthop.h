/*
 * A nexthop is the 16-bit number that a prefix table gives for an address. Some are fixed verdicts.
 * The others lead to an adjacency, so a change of neighbour, link or nexthop object is one store
 * for any number of routes.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "fwd/table/nexthop_group.h"
#include "fwd/table/reclaim.h"

enum {
	NEXTHOP_NONE, /* no route */
	NEXTHOP_LOCAL,
	NEXTHOP_BROADCAST,
	NEXTHOP_MULTICAST,
	NEXTHOP_MARTIAN,
	NEXTHOP_BLACKHOLE,
	NEXTHOP_REJECT,
	NEXTHOP_THROW, /* the next ip rule is tried, as without a route */
	NEXTHOP_SLOW,  /* only Linux knows the way */
	NEXTHOP_FIRST_TAKEN,
	NEXTHOP_DEEPER = 0xffff, /* a lookup is not finished; its adjacency sends nothing */
	NEXTHOPS = 0x10000,
};

struct nexthop_table {
	const struct adjacency *_Atomic adjacencies[NEXTHOPS];
	_Atomic uint8_t lengths[NEXTHOPS]; /* 0, or 1 more than nexthop_set_length() was given */

	/* The rest is the control thread's. */
	struct reclaim *reclaim;
	unsigned fresh; /* the lowest number never handed out */
	unsigned spare_count;
	uint16_t spare[NEXTHOPS];
};

static inline const struct adjacency *nexthop_adjacency(const struct nexthop_table *table,
                                                        unsigned nexthop)
{
	return atomic_load_explicit(&table->adjacencies[nexthop], memory_order_acquire);
}

/* Whether an ip rule with `suppress_prefixlength length` passes over a route with this nexthop. */
static inline bool nexthop_is_suppressed(const struct nexthop_table *table, unsigned nexthop,
                                         unsigned length)
{
	return atomic_load_explicit(&table->lengths[nexthop], memory_order_relaxed) - 1u <= length;
}

/*
 * Says that all routes with a newly taken nexthop have prefixes of this length. Those that a rule
 * may suppress need such a nexthop; any other is never suppressed.
 */
static inline void nexthop_set_length(struct nexthop_table *table, uint16_t nexthop,
                                      unsigned length)
{
	table->lengths[nexthop] = length + 1;
}

/* `table` is zeroed. */
void nexthop_table_init(struct nexthop_table *table, struct reclaim *reclaim);

/* Once nothing is left in `reclaim`. */
void nexthop_table_destroy(struct nexthop_table *table);

/* Returns NEXTHOP_NONE if all are taken. Linux gets the nexthop's packets until it is set. */
uint16_t nexthop_take(struct nexthop_table *table);

/* For a nexthop that no prefix table gives any more. Its number is reused after a grace period. */
void nexthop_release(struct nexthop_table *table, uint16_t nexthop);

/* These publish a copy, unless it would change nothing. Without memory, Linux gets the packets. */
void nexthop_set(struct nexthop_table *table, uint16_t nexthop, const struct adjacency *adjacency);
void nexthop_set_group(struct nexthop_table *table, uint16_t nexthop,
                       const struct group_member *members, unsigned count);

/* Whether any packet has taken `nexthop` since the last call. */
bool nexthop_was_used(struct nexthop_table *table, uint16_t nexthop);

unsigned nexthop_count(const struct nexthop_table *table);
