/*
 * A shortcut past the first two levels of an IPv6 trie: a hash of an address's first 32 bits.
 *
 * The trie's prefixes are all longer than IPV6_SHORT_BITS, so each spans at most 128 keys. There is
 * a key for each /32 that lies in a prefix of /25 to /32, or has longer ones in it. The key's entry
 * is that prefix's nexthop, or the root of the trie's third level.
 *
 * A key has one bucket of one cache line, and is left out if that is full. Such a bucket gives
 * NEXTHOP_DEEPER for the keys that it lacks, and the lookup starts at the trie's root. Collisions
 * thus cost a walk of the trie at worst, and a random seed keeps others from choosing them.
 * Running out of memory for a larger hash is no error.
 *
 * A slot never changes its key, as a worker that has matched the key may be about to read the
 * entry. Removal leaves the key with NEXTHOP_NONE. When the hash is too full, too empty or has too
 * many such slots, each update copies some keys from the prefix tree into a successor and writes
 * its own change to both, until one store can publish the successor.
 */
#pragma once

#include "fwd/table/trie.h"

enum {
	IPV6_HASH_LEVEL = 2, /* of the trie, at which a lookup goes on */
	IPV6_SHORT_BITS = 24,
	BUCKET_SLOTS = 7,
};

/* Keys are as they lie in a packet. Free slots have key 0, so that owns its bucket's first slot. */
struct hash_bucket {
	_Atomic uint32_t keys[BUCKET_SLOTS + 1];    /* the last only fills the vector */
	_Atomic uint32_t entries[BUCKET_SLOTS + 1]; /* the last is for all other keys */
};

struct bucket_array {
	struct hash_bucket *buckets;
	uint32_t seed;
	unsigned shift; /* 32 less the bits of a bucket's number */

	/* The rest is the control thread's, and off the line that workers read. */
	_Alignas(64) size_t taken; /* slots with a key */
	size_t live;               /* those of them with an entry */
};

struct ipv6_hash {
	struct bucket_array *_Atomic current;

	_Alignas(64) struct bucket_array *successor; /* or NULL */
	struct ip_prefix cursor;                     /* the last prefix copied to it */
	struct reclaim *reclaim;
};

/* `hash` is zeroed. Returns 0 or -ENOMEM. */
int ipv6_hash_init(struct ipv6_hash *hash, uint32_t seed, struct reclaim *reclaim);

/* Frees the buckets after a grace period. */
void ipv6_hash_destroy(struct ipv6_hash *hash);

/* These follow trie_update() and trie_rebuild(), before the next reclaim_poll(). */
void ipv6_hash_update(struct ipv6_hash *hash, struct prefix_tree *tree,
                      const struct ip_prefix *prefix);
void ipv6_hash_rebuild(struct ipv6_hash *hash, struct prefix_tree *tree);

size_t ipv6_hash_bytes(const struct ipv6_hash *hash);

/*
 * Both rounds are needed: with less, about one seed in fifty crowds consecutive /32s into few
 * buckets. The constants are Chris Wellons's lowbias32.
 */
static __rte_always_inline lanes_t bucket_hashes(uint32_t seed, lanes_t keys)
{
	const lanes_t mixed = (keys ^ keys >> 16 ^ seed) * 0x7feb352du;

	return (mixed ^ mixed >> 15) * 0x846ca68bu;
}

/* The offset in bytes of each key's bucket. */
static __rte_always_inline lanes_t bucket_offsets(const struct bucket_array *array, lanes_t keys)
{
	return (bucket_hashes(array->seed, keys) >> array->shift) *
	       (uint32_t)sizeof(struct hash_bucket);
}

static inline struct hash_bucket *bucket_of(const struct bucket_array *array, uint32_t key)
{
	return (void *)((char *)array->buckets + bucket_offsets(array, lanes_of(key))[0]);
}

/* The key's entry. Without one, NEXTHOP_NONE, or NEXTHOP_DEEPER if it may have been left out. */
static __rte_always_inline uint32_t bucket_find(const struct hash_bucket *bucket, uint32_t key)
{
	unsigned equal = simd_equal_32x8((const void *)bucket->keys, key);
	size_t slot = (unsigned)__builtin_ctz(equal | 1u << BUCKET_SLOTS);

	return atomic_load_explicit(&bucket->entries[slot], memory_order_acquire);
}

/* As trie_lookup(), but gives NEXTHOP_DEEPER if only that can tell. */
static inline uint16_t ipv6_hash_lookup(const struct ipv6_hash *hash, const uint8_t *nodes,
                                        const uint8_t *address)
{
	const struct bucket_array *array =
		atomic_load_explicit(&hash->current, memory_order_acquire);
	uint32_t key = *(const loose_uint32_t *)address;

	return trie_descend(nodes, bucket_find(bucket_of(array, key), key), IPV6_HASH_LEVEL,
	                    address, NEXTHOP_NONE);
}
