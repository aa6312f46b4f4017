/*
 * Longest-prefix match for addresses of either family: a trie with a stride of 16 bits, each of
 * whose levels is a B-tree of ranges. Its size follows the number of prefixes, not what they span.
 *
 * It is compiled from a prefix tree. A level is made from a branch at an even depth together with
 * that branch's children, and the branch keeps the level's root in `compiled`. It holds only the
 * prefixes that end within its 16 bits. Where longer ones exist it links to their level, whose
 * cover is the nexthop that the key would otherwise have given. A lookup answers with the last
 * nexthop or cover on its way that is not NEXTHOP_NONE, or with the default route.
 *
 * So a change rewrites the keys that its prefix spans in one level, at most 32,768, and the covers
 * of the levels directly under them. It never goes deeper, however many prefixes lie there.
 *
 * A deep level with only one prefix in and under it is a tail: one node that compares the rest of
 * the address at once. A host with a random interface id would otherwise take three more levels.
 *
 * A level for which there is no memory gives NEXTHOP_SLOW for all its keys. The next change in or
 * under it tries to compile it whole.
 */
#pragma once

#include "fwd/table/btree.h"
#include "fwd/table/prefix_tree.h"

enum {
	TRIE_STRIDE = 16,
	TRIE_FIRST_TAIL_LEVEL = 3, /* so only links lead to tails, and only in IPv6 */
};

struct trie_tail {
	uint8_t bytes[IP_ADDRESS_BYTES];
	uint16_t nexthop;
	_Atomic uint16_t cover;
	uint8_t mask[IP_ADDRESS_BYTES]; /* the bits of `bytes` that count */
};

struct trie {
	_Atomic uint32_t root;
	_Atomic uint16_t default_nexthop;
};

/* Follows a change of `prefix` in `tree`, which is not pruned yet. Returns 0 or -ENOMEM. */
int trie_update(struct trie *trie, struct btree_set *set, struct prefix_tree *tree,
                const struct ip_prefix *prefix);

/* Follows any number of additions at once. Returns 0 or -ENOMEM. */
int trie_rebuild(struct trie *trie, struct btree_set *set, struct prefix_tree *tree);

/*
 * Brings keys `first` to `last` of one level up to date in `branch->compiled`, for the caller to
 * publish. The level's `stride` is 16 bits, or 8 to end an address. Returns 0 or -ENOMEM.
 */
int trie_compile_level(struct btree_set *set, struct branch *branch, unsigned stride,
                       unsigned first, unsigned last);

/* Frees the levels in and under `branch` after a grace period. */
void trie_release_levels(struct btree_set *set, const struct branch *branch);

static inline unsigned trie_key(const uint8_t *address, unsigned level)
{
	return __builtin_bswap16(*(const loose_uint16_t *)&address[2 * level]);
}

/* The tail's nexthop if `address` is in its prefix, or else NEXTHOP_NONE. */
static inline uint32_t trie_match_tail(const struct trie_tail *tail, const uint8_t *address)
{
	const loose_uint64_t *given = (const void *)address, *wanted = (const void *)tail->bytes;
	const loose_uint64_t *mask = (const void *)tail->mask;
	uint64_t differences =
		((given[0] ^ wanted[0]) & mask[0]) | ((given[1] ^ wanted[1]) & mask[1]);

	return differences == 0 ? tail->nexthop : NEXTHOP_NONE;
}

/* The nexthop for `address` in and under the level that `root` names, or else `fallback`. */
static inline uint16_t trie_descend(const uint8_t *nodes, uint32_t root, unsigned level,
                                    const uint8_t *address, uint16_t fallback)
{
	uint32_t entry = root;

	while (btree_is_node(entry)) {
		fallback = btree_cover(nodes, entry) ?: fallback;
		if (entry >= BTREE_TAIL)
			return trie_match_tail(btree_node(nodes, entry), address) ?: fallback;
		entry = btree_find(nodes, entry, trie_key(address, level++));
		if (!btree_is_nexthop(entry))
			entry = btree_follow(entry);
	}
	return entry ?: fallback;
}

static inline uint16_t trie_lookup(const struct trie *trie, const uint8_t *nodes,
                                   const uint8_t *address)
{
	return trie_descend(nodes, atomic_load_explicit(&trie->root, memory_order_acquire), 0,
	                    address,
	                    atomic_load_explicit(&trie->default_nexthop, memory_order_acquire));
}
