#include "fwd/table/ipv6_hash.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
	LAST_BYTE = 3, /* of a key, and the depth of the branch that decides it */
	KEY_BITS = 32,
	BUCKETS_MIN = 1 << 4,
	BUCKETS_MAX = 1 << 17,
	LOAD_MAX = 3,          /* keys to a bucket, at which one in 150 finds its bucket full */
	WORK_PER_UPDATE = 512, /* keys and prefixes */
};

static size_t bucket_count(const struct bucket_array *array)
{
	return (size_t)1 << (32 - array->shift);
}

static size_t bucket_bytes(const struct bucket_array *array)
{
	return array != NULL ? bucket_count(array) * sizeof(struct hash_bucket) : 0;
}

/* Leaves room for a quarter more keys. */
static size_t buckets_for(size_t keys)
{
	size_t count = BUCKETS_MIN;

	while (count < BUCKETS_MAX && count * LOAD_MAX < keys + keys / 4)
		count *= 2;
	return count;
}

/* Returns NULL if memory has run out. */
static struct bucket_array *make_array(size_t keys, uint32_t seed)
{
	struct bucket_array *array = aligned_alloc(_Alignof(struct bucket_array), sizeof(*array));
	size_t bytes;

	if (array == NULL)
		return NULL;
	*array = (struct bucket_array){
		.seed = seed,
		.shift = 32 - __builtin_ctzl(buckets_for(keys)),
		.taken = 1,
	};
	bytes = bucket_bytes(array);
	if (bytes >= HUGE_PAGE_BYTES)
		array->buckets = sparse_map(bytes, PROT_READ | PROT_WRITE, MADV_HUGEPAGE);
	else if ((array->buckets = aligned_alloc(sizeof(struct hash_bucket), bytes)) != NULL)
		memset(array->buckets, 0, bytes);
	if (array->buckets != NULL)
		return array;
	free(array);
	return NULL;
}

static void free_array(__rte_unused void *owner, void *object)
{
	struct bucket_array *array = object;

	if (bucket_bytes(array) >= HUGE_PAGE_BYTES)
		munmap(array->buckets, bucket_bytes(array));
	else if (array != NULL)
		free(array->buckets);
	free(array);
}

static void put(struct bucket_array *array, uint32_t key, uint32_t entry)
{
	struct hash_bucket *bucket = bucket_of(array, key);
	unsigned slots = simd_equal_32x8((const void *)bucket->keys, key), slot;

	if (slots == 0) {
		if (entry == NEXTHOP_NONE)
			return;
		slots = simd_equal_32x8((const void *)bucket->keys, 0);
		if (bucket == bucket_of(array, 0))
			slots &= ~1u; /* key 0's own slot */
		if (slots == 1u << BUCKET_SLOTS) {
			atomic_store_explicit(&bucket->entries[BUCKET_SLOTS], NEXTHOP_DEEPER,
			                      memory_order_release);
			return;
		}
		array->taken++;
	}
	slot = __builtin_ctz(slots);
	array->live += (entry != NEXTHOP_NONE) - (bucket->entries[slot] != NEXTHOP_NONE);
	atomic_store_explicit(&bucket->entries[slot], entry, memory_order_release);
	atomic_store_explicit(&bucket->keys[slot], key, memory_order_release);
}

static unsigned keys_of(const struct ip_prefix *prefix)
{
	return prefix->length < KEY_BITS ? 1u << (KEY_BITS - prefix->length) : 1;
}

/* Brings the keys that `prefix` spans, or lies in, up to date. */
static void put_prefix(struct bucket_array *array, struct prefix_tree *tree,
                       const struct ip_prefix *prefix)
{
	struct ip_address key = prefix->address;
	unsigned begin = key.bytes[LAST_BYTE], end = begin + keys_of(prefix);
	const struct branch *branch;
	uint16_t nexthops[BRANCH_BYTES];

	if (array == NULL)
		return;
	branch = prefix_tree_branch(tree, key.bytes, LAST_BYTE);
	branch_paint(branch, NEXTHOP_NONE, begin, end, nexthops);
	for (unsigned byte = begin; byte < end; byte++) {
		const struct branch *child = branch_child(branch, byte);

		key.bytes[LAST_BYTE] = byte;
		put(array, *(const loose_uint32_t *)key.bytes,
		    child != NULL && child->compiled != NEXTHOP_NONE ? child->compiled
		                                                     : nexthops[byte]);
	}
}

/* As prefix_tree_next(), but stops only once among the longer prefixes of each /32. */
static bool next_prefix(const struct prefix_tree *tree, struct ip_prefix *cursor)
{
	if (cursor->length > KEY_BITS) {
		memset(&cursor->address.bytes[LAST_BYTE + 1], 0xff,
		       IP_ADDRESS_BYTES - LAST_BYTE - 1);
		cursor->length = ip_bits(IPV6);
	}
	return prefix_tree_next(tree, cursor);
}

static bool needs_successor(const struct bucket_array *array)
{
	size_t buckets = bucket_count(array);

	return (array->live > LOAD_MAX * buckets && buckets < BUCKETS_MAX) ||
	       (array->live < buckets / 2 && buckets > BUCKETS_MIN) ||
	       array->taken - array->live > buckets / 2;
}

static void begin_successor(struct ipv6_hash *hash, size_t keys)
{
	free_array(NULL, hash->successor);
	hash->successor = make_array(keys, hash->current->seed);
	hash->cursor = (struct ip_prefix){.address.family = IPV6};
}

/* Copies one prefix to the successor, or publishes that. Returns the work done. */
static unsigned advance_successor(struct ipv6_hash *hash, struct prefix_tree *tree)
{
	if (next_prefix(tree, &hash->cursor)) {
		put_prefix(hash->successor, tree, &hash->cursor);
		return 1 + keys_of(&hash->cursor);
	}
	reclaim_defer(hash->reclaim, free_array, NULL, hash->current);
	atomic_store_explicit(&hash->current, hash->successor, memory_order_release);
	hash->successor = NULL;
	return 1;
}

int ipv6_hash_init(struct ipv6_hash *hash, uint32_t seed, struct reclaim *reclaim)
{
	hash->reclaim = reclaim;
	hash->current = make_array(0, seed);
	return hash->current != NULL ? 0 : -ENOMEM;
}

void ipv6_hash_destroy(struct ipv6_hash *hash)
{
	if (hash->current != NULL)
		reclaim_defer(hash->reclaim, free_array, NULL, hash->current);
	free_array(NULL, hash->successor);
}

void ipv6_hash_update(struct ipv6_hash *hash, struct prefix_tree *tree,
                      const struct ip_prefix *prefix)
{
	put_prefix(hash->current, tree, prefix);
	put_prefix(hash->successor, tree, prefix);
	for (unsigned work = 0; work < WORK_PER_UPDATE; work += advance_successor(hash, tree)) {
		if (hash->successor == NULL && needs_successor(hash->current))
			begin_successor(hash, hash->current->live);
		if (hash->successor == NULL)
			return;
	}
}

void ipv6_hash_rebuild(struct ipv6_hash *hash, struct prefix_tree *tree)
{
	struct ip_prefix prefix = {.address.family = IPV6};
	size_t keys = 0;

	/* Renew the old keys too: their levels are gone, and there may be no successor. */
	while (next_prefix(tree, &prefix)) {
		put_prefix(hash->current, tree, &prefix);
		keys += keys_of(&prefix);
	}
	begin_successor(hash, keys);
	while (hash->successor != NULL)
		advance_successor(hash, tree);
}

size_t ipv6_hash_bytes(const struct ipv6_hash *hash)
{
	return bucket_bytes(hash->current) + bucket_bytes(hash->successor);
}
