/*
 * Longest-prefix match for IPv4 in one 2-byte load: the first 24 bits index an array of nexthops.
 *
 * The array holds the prefixes from /9 to /24, so no change writes more than 32,768 slots. Two of
 * its values send a lookup on:
 *   NEXTHOP_DEEPER  There are longer prefixes. `levels` has the root of a B-tree over the
 *                   last byte, whose cover is what the slot would have held.
 *   NEXTHOP_NONE    The answer is in `short_nexthops`: /0 to /8, by the first byte.
 *
 * Both large arrays cost memory only where they have been written. A prefix that spans several
 * slots changes them one by one, so each address changes once, but not all at the same moment.
 */
#pragma once

#include "fwd/table/trie.h"

enum {
	IPV4_ARRAY_BYTES = 3, /* of the address */
	IPV4_ARRAY_SLOTS = 1 << 8 * IPV4_ARRAY_BYTES,
};

struct ipv4_array {
	_Atomic uint16_t *nexthops;
	_Atomic uint32_t *levels;
	_Atomic uint16_t short_nexthops[BRANCH_BYTES];
	bool has_huge_pages;
};

/* `array` is zeroed, and stays so on -ENOMEM. */
int ipv4_array_init(struct ipv4_array *array, bool has_huge_pages);

/* Huge pages spare lookups their TLB misses, but a single route then takes 2 MiB, not 4 KiB. */
void ipv4_array_take_huge_pages(struct ipv4_array *array);

/* Unmaps the arrays after a grace period. */
void ipv4_array_destroy(struct ipv4_array *array, struct reclaim *reclaim);

/* As trie_update() and trie_rebuild(). */
int ipv4_array_update(struct ipv4_array *array, struct btree_set *set, struct prefix_tree *tree,
                      const struct ip_prefix *prefix);
int ipv4_array_rebuild(struct ipv4_array *array, struct btree_set *set, struct prefix_tree *tree);

static inline uint32_t ipv4_array_slot(const uint8_t *address)
{
	return __builtin_bswap32(*(const loose_uint32_t *)address) >> 8;
}

/* For an address whose slot has given NEXTHOP_DEEPER. May give NEXTHOP_NONE. */
static inline uint16_t ipv4_array_deeper(const struct ipv4_array *array, const uint8_t *nodes,
                                         const uint8_t *address)
{
	uint32_t root = atomic_load_explicit(&array->levels[ipv4_array_slot(address)],
	                                     memory_order_acquire);

	if (!btree_is_node(root))
		return root;
	return btree_find(nodes, root, address[IPV4_ARRAY_BYTES]) ?: btree_cover(nodes, root);
}

static inline uint16_t ipv4_array_short(const struct ipv4_array *array, const uint8_t *address)
{
	return atomic_load_explicit(&array->short_nexthops[address[0]], memory_order_acquire);
}

static inline uint16_t ipv4_array_lookup(const struct ipv4_array *array, const uint8_t *nodes,
                                         const uint8_t *address)
{
	uint16_t nexthop = atomic_load_explicit(&array->nexthops[ipv4_array_slot(address)],
	                                        memory_order_acquire);

	if (nexthop == NEXTHOP_DEEPER)
		nexthop = ipv4_array_deeper(array, nodes, address);
	return nexthop ?: ipv4_array_short(array, address);
}
