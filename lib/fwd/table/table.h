/*
 * One routing table of one family: longest-prefix match from an address to a nexthop.
 *
 * The control thread changes it while workers look up without locks. A lookup gives an answer that
 * held at some moment during it, and what a change replaces waits in `reclaim`.
 *
 * The prefixes themselves are in `tree`, which only the control thread reads. From it each change
 * is compiled into what workers read, which depends on the table's kind:
 *   TABLE_IPV4_ARRAY  ipv4_array.h: one load for most lookups, and up to 32 MiB for any table
 *   TABLE_IPV4_SPARSE the same on small pages, until it is large: about 4 KiB for each route
 *   TABLE_IPV4        trie.h: a few kilobytes for a few dozen routes, and right for any number
 *   TABLE_IPV6        the same trie, with ipv6_hash.h to skip its first 32 bits. Prefixes of /24
 *                     and shorter would span too many keys, and have a tree and trie of their own
 * table_column.h has the lookups for a whole burst.
 */
#pragma once

#include "fwd/table/ipv4_array.h"
#include "fwd/table/ipv6_hash.h"

enum table_kind {
	TABLE_IPV4_ARRAY,
	TABLE_IPV4_SPARSE,
	TABLE_IPV4,
	TABLE_IPV6,
};

struct table {
	enum table_kind kind;
	atomic_bool is_large; /* its lookups miss the cache, so that table_prefetch() pays */
	atomic_bool is_whole; /* of one in a table_map: it has all of Linux's routes */
	struct trie trie, short_trie;
	struct ipv4_array array;
	struct btree_set btrees;
	struct ipv6_hash hash;

	/* The rest is the control thread's. */
	struct prefix_tree tree, short_tree;
	bool is_held;
};

static inline bool table_has_array(const struct table *table)
{
	return table->array.nexthops != NULL;
}

/* Returns 0, or -ENOMEM with nothing to destroy. */
int table_init(struct table *table, enum table_kind kind, struct btree_pool *pool);

/*
 * For a table that is out of new readers' reach, or zeroed. Lookups stay safe for a grace period,
 * as long as the caller keeps `*table` itself.
 */
void table_destroy(struct table *table);

/* The nexthop set for exactly this prefix, or NEXTHOP_NONE. */
uint16_t table_get(const struct table *table, const struct ip_prefix *prefix);

/*
 * Sets a prefix's nexthop; NEXTHOP_NONE removes the prefix.
 *
 * Returns 0, or -ENOMEM if lookups do not follow the change: either it was not taken, which
 * table_get() tells, or the addresses around it now give NEXTHOP_SLOW. A removal is always taken.
 */
int table_set(struct table *table, const struct ip_prefix *prefix, uint16_t nexthop);

/*
 * For loading a table that nobody looks up yet. Between these two calls, lookups may give any
 * nexthop that was ever set. The release builds each node once, and returns as table_set() does.
 */
void table_hold(struct table *table);
int table_release(struct table *table);

/*
 * Moves `cursor` to the next prefix, or returns false. A walk starts from the prefix of length 0,
 * and the table may change between steps.
 */
bool table_next(const struct table *table, struct ip_prefix *cursor);

/* Memory that comes and goes with prefixes, so not counting the IPv4 array. */
size_t table_bytes(const struct table *table);

/* The nexthop for one address of the table's family, as it lies in a packet. For any thread. */
uint16_t table_lookup(const struct table *table, const uint8_t *address);
