/*
 * An ordered map from the prefixes of one family to values, for the control thread alone.
 *
 * A branch at depth D stands for the first D bytes of an address. It holds, in one sorted array,
 * the prefixes that end within the next byte, shortest first, and then its children.
 */
#pragma once

#include <stddef.h>

#include "fwd/base/ip.h"
#include "fwd/table/key_set.h"

/* All zero means "absent". */
union tree_value {
	uintptr_t number;
	void *pointer;
};

enum {
	BRANCH_BYTES = 256, /* the values that the next byte can have */
	KEY_CHILD = 512,
};

struct branch {
	union tree_value *values; /* `room` of them, and then as many keys */
	struct key_set *key_set;  /* or NULL: finds an entry among many without a search */
	uint16_t count, room;
	uint32_t compiled; /* the owner's, for what it derives from the branch; starts as 0 */
};

struct prefix_tree {
	struct branch root;
	union tree_value everything; /* the value of the prefix of length 0 */
	size_t bytes;
};

/* The depth of the branch that holds a prefix of `length` bits, which is not 0. */
static inline unsigned branch_depth(unsigned length)
{
	return (length - 1) / 8;
}

/* Each is a prefix of 1 to 8 bits, written after a leading 1 bit; or KEY_CHILD plus a byte. */
static inline uint16_t *branch_keys(const struct branch *branch)
{
	return (uint16_t *)&branch->values[branch->room];
}

/* The index of the first entry whose key is at least `key`. */
static inline unsigned branch_position(const struct branch *branch, unsigned key)
{
	unsigned at = 0;

	if (branch->key_set != NULL)
		return key_set_rank(branch->key_set, key);
	while (at < branch->count && branch_keys(branch)[at] < key)
		at++;
	return at;
}

/* The index of the first child whose byte is at least `byte`. The later children follow it. */
static inline unsigned branch_children(const struct branch *branch, unsigned byte)
{
	return branch_position(branch, KEY_CHILD + byte);
}

/* For a walk over bytes in order: the child at index `*at` if it is that of `byte`, or NULL. */
static inline struct branch *branch_take_child(const struct branch *branch, unsigned byte,
                                               unsigned *at)
{
	if (*at == branch->count || branch_keys(branch)[*at] != KEY_CHILD + byte)
		return NULL;
	return branch->values[(*at)++].pointer;
}

/* The child for this value of the next byte, or NULL. */
struct branch *branch_child(const struct branch *branch, unsigned byte);

/*
 * Gives each value of the next byte from `begin` up to `end` the number of the longest prefix in
 * `branch` that covers it, or else `inherited`.
 */
void branch_paint(const struct branch *branch, uint16_t inherited, unsigned begin, unsigned end,
                  uint16_t numbers[BRANCH_BYTES]);

/*
 * If there is just one prefix in and under the branch at `depth`, gives `*only` its length and its
 * bytes from `depth` on, and returns its number. Otherwise returns 0.
 */
uintptr_t branch_only_prefix(const struct branch *branch, unsigned depth, struct ip_prefix *only);

/* A zeroed tree is empty. This frees the tree's own memory, not what its values point to. */
void prefix_tree_clear(struct prefix_tree *tree);

union tree_value prefix_tree_get(const struct prefix_tree *tree, const struct ip_prefix *prefix);

/* The value of the longest prefix that covers `prefix`, which may be `prefix` itself. */
union tree_value prefix_tree_match(const struct prefix_tree *tree, const struct ip_prefix *prefix);

/* The length of that prefix, or 0 if there is none. */
unsigned prefix_tree_match_length(const struct prefix_tree *tree, const struct ip_prefix *prefix);

/*
 * Adds, changes or removes a value. Only adding can fail, with -ENOMEM and no change.
 * Removal leaves empty branches for prefix_tree_prune(), so that the owner can free `compiled`.
 */
int prefix_tree_put(struct prefix_tree *tree, const struct ip_prefix *prefix,
                    union tree_value value);
void prefix_tree_prune(struct prefix_tree *tree, const struct ip_prefix *prefix);

/*
 * Moves `cursor` to the next prefix, or returns false. A walk starts from the prefix of length 0,
 * and the tree may change between steps.
 */
bool prefix_tree_next(const struct prefix_tree *tree, struct ip_prefix *cursor);

/* The branch at `depth` on the way to `address`, or NULL. */
struct branch *prefix_tree_branch(struct prefix_tree *tree, const uint8_t *address, unsigned depth);
