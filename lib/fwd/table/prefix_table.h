/*
 * Longest-prefix match for one family, changed by the control thread while workers look up.
 *
 * The first 24 bits index `direct`, which answers most IPv4 lookups with one 2-byte load. Where
 * longer prefixes exist it says NEXTHOP_DEEPER, and `subtrees` leads on to compressed trie nodes.
 * Both arrays cost memory only where they have been written, and the default route stays out of
 * them.
 *
 * A change rebuilds the nodes between its prefix and `subtrees` and publishes them with one store,
 * so every lookup gives either the old answer or the new. Replaced nodes wait in `reclaim`.
 */
#pragma once

#include <rte_byteorder.h>

#include "fwd/table/nexthop.h"
#include "fwd/table/prefix_tree.h"
#include "fwd/table/trie_node.h"

enum {
	DIRECT_BYTES = 3,
	DIRECT_SLOTS = 1 << 8 * DIRECT_BYTES,
};

struct prefix_table {
	_Atomic uint16_t default_nexthop;
	_Atomic uint16_t *direct;
	_Atomic uint32_t *subtrees;
	const uint8_t *nodes;

	/* The rest is the control thread's, and off the line that workers read. */
	_Alignas(64) struct prefix_tree tree;
	struct node_pool pool;
	struct reclaim *reclaim;
	bool is_held;
};

int prefix_table_init(struct prefix_table *table, struct reclaim *reclaim);
void prefix_table_destroy(struct prefix_table *table);

/* The nexthop set for exactly this prefix, or NEXTHOP_NONE. */
uint16_t prefix_table_get(const struct prefix_table *table, const struct ip_prefix *prefix);

/*
 * Sets a prefix's nexthop; NEXTHOP_NONE removes the prefix.
 *
 * Returns 0, or -ENOMEM if lookups do not follow the change: either it was not taken, which
 * prefix_table_get() tells, or the addresses around it now give NEXTHOP_SLOW.
 */
int prefix_table_set(struct prefix_table *table, const struct ip_prefix *prefix, uint16_t nexthop);

/*
 * For loading a table that nobody looks up yet. Between these two calls, lookups may give any
 * nexthop that was ever set. The release builds each node once, and returns as prefix_table_set()
 * does.
 */
void prefix_table_hold(struct prefix_table *table);
int prefix_table_release(struct prefix_table *table);

/* Memory that comes and goes with prefixes, so not counting the two arrays. */
size_t prefix_table_bytes(const struct prefix_table *table);

static inline uint32_t direct_index(const uint8_t *address)
{
	return __builtin_bswap32(*(const loose_uint32_t *)address) >> 8;
}

static inline const struct trie_node *node_at(const uint8_t *nodes, uint32_t entry)
{
	return (const struct trie_node *)(nodes + entry);
}

/* One lookup. Sixteen bytes must be readable at `address`, whatever its family. */
static inline uint16_t prefix_table_lookup(const struct prefix_table *table, const uint8_t *address)
{
	uint32_t index = direct_index(address);
	uint32_t entry = atomic_load_explicit(&table->direct[index], memory_order_acquire);

	if (entry == NEXTHOP_DEEPER) {
		entry = atomic_load_explicit(&table->subtrees[index], memory_order_acquire);
		while (entry_is_node(entry))
			entry = *trie_node_place(node_at(table->nodes, entry), address);
	}
	return entry != NEXTHOP_NONE
	               ? entry
	               : atomic_load_explicit(&table->default_nexthop, memory_order_acquire);
}
