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

struct twig {
	union tree_value value;
	/* A prefix of 1 to 8 bits, written after a leading 1 bit; or TWIG_CHILD plus a byte. */
	uint16_t key;

	/* Of a child, for whoever derives something from it. A change below makes `entry` 0. */
	uint16_t inherited;
	uint32_t entry;
};

enum {
	TWIG_CHILD = 512
};

struct branch {
	struct twig *twigs;
	struct key_set *keys; /* or NULL: finds a twig among many without a search */
	uint16_t count, room;
	uint32_t own_node; /* for whoever derives something from the branch */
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

/* The key of the prefix that is the first `bits` of `byte`. */
static inline unsigned prefix_key(unsigned byte, unsigned bits)
{
	return (0x100 | byte) >> (8 - bits);
}

/* The index of the first twig whose key is at least `key`. */
static inline unsigned branch_position(const struct branch *branch, unsigned key)
{
	unsigned at = 0;

	if (branch->keys != NULL)
		return key_set_rank(branch->keys, key);
	while (at < branch->count && branch->twigs[at].key < key)
		at++;
	return at;
}

/* The values of the next byte that a twig covers: `*first`, and as many as are returned. */
static inline unsigned twig_span(const struct twig *twig, unsigned *first)
{
	unsigned spare_bits = twig->key >= 256 ? 0 : __builtin_clz(twig->key) - 23;

	*first = (twig->key << spare_bits) & 0xff;
	return 1u << spare_bits;
}

/* A zeroed tree is empty. This frees the tree's own memory, not what its values point to. */
void prefix_tree_clear(struct prefix_tree *tree);

union tree_value prefix_tree_get(const struct prefix_tree *tree, const struct ip_prefix *prefix);

/* The value of the longest prefix that covers `prefix`, which may be `prefix` itself. */
union tree_value prefix_tree_match(const struct prefix_tree *tree, const struct ip_prefix *prefix);

/*
 * Adds, changes or removes a value. Only adding can fail, with -ENOMEM and no change.
 * Removal leaves empty branches for prefix_tree_prune(), so that their `own_node` can be freed.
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
