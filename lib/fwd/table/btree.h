/*
 * B-trees that map every 16-bit key to an entry, and store runs of equal entries as ranges. A node
 * is one cache line, searched by one vector compare.
 *
 * An entry is 32 bits, and one of:
 *   a nexthop    up to 0xffff
 *   a node       BTREE_INNER or BTREE_LEAF, and the node's offset in the pool
 *   a link       the root of another B-tree, which the next 16 bits of an address will search
 * A search goes through nodes and ends at a nexthop or a link. A tree is named by its root entry,
 * which is just a nexthop if all keys give that nexthop.
 *
 * A leaf holds 16 ranges, as its entries can only be nexthops. An inner node holds 10 of any kind,
 * and so also stands at the bottom where there are links. Every node but the root is at least as
 * full as half an inner node, which bounds a search at BTREE_HEIGHT_MAX nodes.
 *
 * A change copies the nodes that it touches and gives a new root, for the caller to publish with
 * one store. Only two things change in a node that workers can reach, each by one store: a link,
 * when the tree behind it gets a new root, and a root's cover.
 *
 * The cover is the nexthop of the shorter prefix around the whole tree, which applies where a
 * search gives NEXTHOP_NONE. It is kept out of the ranges so that changing that prefix costs one
 * store, however much lies under it. The price is that an answer comes from two places, and two
 * changes between the two reads could pair values that never held together. So `version` changes
 * before and after each update that changes a cover, and a lookup that sees it change starts again.
 * No lookup waits for an update to end.
 */
#pragma once

#include <stdatomic.h>

#include "fwd/base/simd.h"
#include "fwd/table/nexthop.h"
#include "fwd/table/node_pool.h"

#define BTREE_INNER (UINT32_C(1) << 31)
#define BTREE_LEAF (UINT32_C(1) << 30)
#define BTREE_TAIL (BTREE_INNER | BTREE_LEAF) /* a root that is not searched: see trie.h */

enum {
	BTREE_KEYS = 1 << 16,
	BTREE_KEY_BIAS = 0x8000, /* XORed into keys, as the CPU compares only signed numbers */
	BTREE_INNER_RANGES = 10,
	BTREE_LEAF_RANGES = 16,
	BTREE_HEIGHT_MAX = 7,
	BTREE_LINK_SHIFT = 2, /* a link is a root without the top bits that would mark it a node */
};

/* `bounds[i]` is the first key past range i. A node that is not full begins with empty ranges. */
struct btree_leaf {
	uint16_t bounds[BTREE_LEAF_RANGES - 1];
	_Atomic uint16_t cover;
	uint16_t nexthops[BTREE_LEAF_RANGES];
};

struct btree_inner {
	uint16_t bounds[BTREE_INNER_RANGES - 1];
	_Atomic uint16_t cover;
	uint32_t height; /* 1 at the bottom */
	_Atomic uint32_t entries[BTREE_INNER_RANGES];
};

/* Ranges in the order of their keys. Each lasts until the next one starts. */
struct range_list {
	unsigned count;
	struct key_range {
		uint32_t start;
		uint32_t entry;
	} ranges[BTREE_KEYS];
};

/* What the B-trees of all tables share. */
struct btree_pool {
	struct node_pool nodes;
	struct reclaim *reclaim;
	struct range_list *lists; /* working space, so that only nodes can run out */
	uint32_t seed; /* of every IPv6 hash, so that a slice is hashed once for all tables */
};

/* The B-trees of one table. */
struct btree_set {
	const uint8_t *nodes;
	_Atomic uint32_t version;

	/* The rest is the control thread's, and off the line that workers read. */
	_Alignas(64) struct btree_pool *pool;
	size_t node_count;
};

int btree_pool_init(struct btree_pool *pool, struct reclaim *reclaim);

/* Once nothing is left in `reclaim`. */
void btree_pool_destroy(struct btree_pool *pool);

/* An empty list for btree_replace(). There is only one in a pool. */
struct range_list *btree_draft(struct btree_set *set);

static inline void range_list_add(struct range_list *list, uint32_t start, uint32_t entry)
{
	if (list->count == 0 || list->ranges[list->count - 1].entry != entry)
		list->ranges[list->count++] = (struct key_range){start, entry};
}

/*
 * Replaces the keys from the start of `draft` to `last`, and gives `*root` the new root, with the
 * old one's cover. Workers must lose the old root before the next reclaim_poll().
 * Returns 0, or -ENOMEM with no change.
 */
int btree_replace(struct btree_set *set, uint32_t *root, struct range_list *draft, unsigned last);

/* Returns the offset of a zeroed node, which the caller has reserved in the pool. */
uint32_t btree_take_node(struct btree_set *set);

/* Frees a tree after a grace period, but not those that it links to. */
void btree_release(struct btree_set *set, uint32_t root);

/* Points the link that `key` already has to `target`. */
void btree_relink(struct btree_set *set, uint32_t root, unsigned key, uint32_t target);

/* Sets a tree's cover. Returns the entry for both: `root`, or `cover` if the tree is empty. */
uint32_t btree_set_cover(struct btree_set *set, uint32_t root, uint16_t cover);

/* Call this before changing anything else that lookups fall back on, such as a default route. */
void btree_begin_cover_change(struct btree_set *set);

/* Call this after each update of the table. */
void btree_end_update(struct btree_set *set);

static inline bool btree_is_node(uint32_t entry)
{
	return entry >= BTREE_LEAF;
}

static inline bool btree_is_nexthop(uint32_t entry)
{
	return entry < NEXTHOPS;
}

static inline uint32_t btree_link_to(uint32_t root)
{
	return btree_is_node(root) ? root >> BTREE_LINK_SHIFT : root;
}

static inline uint32_t btree_follow(uint32_t link)
{
	return link << BTREE_LINK_SHIFT;
}

static inline const void *btree_node(const uint8_t *nodes, uint32_t entry)
{
	return nodes + entry % NODE_POOL_BYTES;
}

static inline _Atomic uint16_t *btree_cover_at(const uint8_t *nodes, uint32_t root)
{
	size_t offset = root >= BTREE_INNER ? offsetof(struct btree_inner, cover)
	                                    : offsetof(struct btree_leaf, cover);

	return (_Atomic uint16_t *)((const char *)btree_node(nodes, root) + offset);
}

static inline uint16_t btree_cover(const uint8_t *nodes, uint32_t root)
{
	return atomic_load_explicit(btree_cover_at(nodes, root), memory_order_acquire);
}

static inline uint32_t btree_version(const struct btree_set *set)
{
	return atomic_load_explicit(&set->version, memory_order_acquire);
}

/* A key in the form that the searches below take: biased, and in both halves. */
static inline uint32_t btree_search_key(unsigned key)
{
	return (key ^ BTREE_KEY_BIAS) * 0x10001;
}

/* Twice the index of the range that holds the key, in a node of `ranges` ranges. */
static __rte_always_inline size_t btree_place(const void *node, unsigned ranges,
                                              uint32_t search_key)
{
	return (unsigned)__builtin_ctz(simd_above_16x16(node, search_key) | 1u << 2 * (ranges - 1));
}

static __rte_always_inline uint32_t btree_step_inner(const uint8_t *nodes, size_t entry,
                                                     uint32_t search_key)
{
	const struct btree_inner *node = (const void *)(nodes + (entry - BTREE_INNER));
	size_t offset = 2 * btree_place(node, BTREE_INNER_RANGES, search_key);

	return atomic_load_explicit(
		(const _Atomic uint32_t *)((const char *)node->entries + offset),
		memory_order_acquire);
}

static __rte_always_inline uint32_t btree_step_leaf(const uint8_t *nodes, size_t entry,
                                                    uint32_t search_key)
{
	const struct btree_leaf *leaf = (const void *)(nodes + (entry - BTREE_LEAF));
	size_t offset = btree_place(leaf, BTREE_LEAF_RANGES, search_key);

	return *(const uint16_t *)((const char *)leaf->nexthops + offset);
}

/* The nexthop or link for `key`. The cover is left to the caller. */
static inline uint32_t btree_find(const uint8_t *nodes, uint32_t entry, unsigned key)
{
	uint32_t search_key = btree_search_key(key);

	while (entry >= BTREE_INNER)
		entry = btree_step_inner(nodes, entry, search_key);
	return entry >= BTREE_LEAF ? btree_step_leaf(nodes, entry, search_key) : entry;
}
