#include "fwd/table/prefix_tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
	FEW_TWIGS = 8
};

/* The key under which the branch at `depth` holds `prefix`, or the child that leads to it. */
static unsigned key_at(const struct ip_prefix *prefix, unsigned depth)
{
	unsigned byte = prefix->address.bytes[depth], bits = prefix->length - 8 * depth;

	return bits > 8 ? TWIG_CHILD + byte : prefix_key(byte, bits);
}

static inline struct twig *find(const struct branch *branch, unsigned key)
{
	unsigned at;

	if (branch->keys != NULL)
		return key_set_has(branch->keys, key) ? &branch->twigs[branch_position(branch, key)]
		                                      : NULL;
	at = branch_position(branch, key);
	return at < branch->count && branch->twigs[at].key == key ? &branch->twigs[at] : NULL;
}

static struct branch *child_of(const struct branch *branch, unsigned byte)
{
	const struct twig *twig = find(branch, TWIG_CHILD + byte);

	return twig != NULL ? twig->value.pointer : NULL;
}

/* Makes room for `count` twigs, which is not 0, and half as many again, if memory allows. */
static void resize(struct prefix_tree *tree, struct branch *branch, unsigned count)
{
	unsigned room = count + count / 2;
	struct twig *twigs = reallocarray(branch->twigs, room, sizeof(*twigs));

	if (twigs == NULL)
		return;
	tree->bytes += room * sizeof(*twigs) - branch->room * sizeof(*twigs);
	branch->twigs = twigs;
	branch->room = room;
}

/* After a twig has come or gone. Without memory for the set, twigs are only slower to find. */
static void toggle_key(struct prefix_tree *tree, struct branch *branch, unsigned key)
{
	if (branch->keys != NULL && branch->count <= FEW_TWIGS / 2) {
		free(branch->keys);
		branch->keys = NULL;
		tree->bytes -= sizeof(*branch->keys);
	} else if (branch->keys != NULL) {
		key_set_toggle(branch->keys, key);
	} else if (branch->count > FEW_TWIGS) {
		branch->keys = calloc(1, sizeof(*branch->keys));
		if (branch->keys == NULL)
			return;
		tree->bytes += sizeof(*branch->keys);
		for (unsigned at = 0; at < branch->count; at++)
			key_set_toggle(branch->keys, branch->twigs[at].key);
	}
}

static int insert(struct prefix_tree *tree, struct branch *branch, unsigned key,
                  union tree_value value)
{
	unsigned at = branch_position(branch, key);

	if (branch->count == branch->room)
		resize(tree, branch, branch->count + 1);
	if (branch->count == branch->room || branch->twigs == NULL)
		return -ENOMEM;
	memmove(&branch->twigs[at + 1], &branch->twigs[at],
	        (branch->count++ - at) * sizeof(struct twig));
	branch->twigs[at] = (struct twig){.value = value, .key = key};
	toggle_key(tree, branch, key);
	return 0;
}

static void erase(struct prefix_tree *tree, struct branch *branch, struct twig *twig)
{
	unsigned key = twig->key;

	memmove(twig, twig + 1, (&branch->twigs[--branch->count] - twig) * sizeof(*twig));
	toggle_key(tree, branch, key);
	if (branch->count == 0) {
		tree->bytes -= branch->room * sizeof(*twig);
		free(branch->twigs);
		branch->twigs = NULL;
		branch->room = 0;
	} else if (branch->count <= branch->room / 2) {
		resize(tree, branch, branch->count);
	}
}

static struct branch *add_child(struct prefix_tree *tree, struct branch *branch, unsigned byte)
{
	struct branch *child = calloc(1, sizeof(*child));

	if (child == NULL ||
	    insert(tree, branch, TWIG_CHILD + byte, (union tree_value){.pointer = child}) != 0) {
		free(child);
		return NULL;
	}
	tree->bytes += sizeof(*child);
	return child;
}

static void free_below(struct branch *branch)
{
	for (unsigned at = branch_position(branch, TWIG_CHILD); at < branch->count; at++) {
		free_below(branch->twigs[at].value.pointer);
		free(branch->twigs[at].value.pointer);
	}
	free(branch->twigs);
	free(branch->keys);
}

void prefix_tree_clear(struct prefix_tree *tree)
{
	free_below(&tree->root);
	*tree = (struct prefix_tree){0};
}

struct branch *prefix_tree_branch(struct prefix_tree *tree, const uint8_t *address, unsigned depth)
{
	struct branch *branch = &tree->root;

	for (unsigned above = 0; above < depth && branch != NULL; above++)
		branch = child_of(branch, address[above]);
	return branch;
}

union tree_value prefix_tree_get(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	const struct branch *branch = &tree->root;

	if (prefix->length == 0)
		return tree->everything;
	for (unsigned depth = 0;; depth++) {
		const struct twig *twig = find(branch, key_at(prefix, depth));

		if (twig == NULL)
			return (union tree_value){0};
		if (twig->key < TWIG_CHILD)
			return twig->value;
		branch = twig->value.pointer;
	}
}

static const struct twig *match_below(const struct branch *branch, unsigned depth,
                                      const struct ip_prefix *prefix)
{
	unsigned byte = prefix->address.bytes[depth], bits = prefix->length - 8 * depth;
	const struct branch *child = bits > 8 ? child_of(branch, byte) : NULL;
	const struct twig *twig = child != NULL ? match_below(child, depth + 1, prefix) : NULL;

	for (bits = bits > 8 ? 8 : bits; twig == NULL && bits > 0; bits--)
		twig = find(branch, prefix_key(byte, bits));
	return twig;
}

union tree_value prefix_tree_match(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	const struct twig *twig = match_below(&tree->root, 0, prefix);

	return twig != NULL ? twig->value : tree->everything;
}

static int put_below(struct prefix_tree *tree, struct branch *branch, unsigned depth,
                     const struct ip_prefix *prefix, union tree_value value)
{
	unsigned key = key_at(prefix, depth);
	struct twig *twig = find(branch, key);

	if (twig == NULL && value.number == 0)
		return 0;
	if (twig != NULL)
		twig->entry = 0;
	if (key >= TWIG_CHILD) {
		struct branch *child = twig != NULL ? twig->value.pointer
		                                    : add_child(tree, branch, key - TWIG_CHILD);

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the twig keeps the child. */
		return child != NULL ? put_below(tree, child, depth + 1, prefix, value) : -ENOMEM;
	}
	if (twig == NULL) {
		if (insert(tree, branch, key, value) != 0)
			return -ENOMEM;
	} else if (value.number == 0) {
		erase(tree, branch, twig);
	} else {
		twig->value = value;
	}
	return 0;
}

int prefix_tree_put(struct prefix_tree *tree, const struct ip_prefix *prefix,
                    union tree_value value)
{
	if (prefix->length == 0) {
		tree->everything = value;
	} else if (put_below(tree, &tree->root, 0, prefix, value) != 0) {
		prefix_tree_prune(tree, prefix);
		return -ENOMEM;
	}
	return 0;
}

static void prune_below(struct prefix_tree *tree, struct branch *branch, unsigned depth,
                        const struct ip_prefix *prefix)
{
	unsigned key = key_at(prefix, depth);
	struct twig *twig = key >= TWIG_CHILD ? find(branch, key) : NULL;
	struct branch *child;

	if (twig == NULL)
		return;
	child = twig->value.pointer;
	prune_below(tree, child, depth + 1, prefix);
	if (child->count == 0) {
		tree->bytes -= sizeof(*child);
		free(child);
		erase(tree, branch, twig);
	}
}

void prefix_tree_prune(struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	prune_below(tree, &tree->root, 0, prefix);
}

/* Finds the first prefix under `branch` that comes after `after`, or the very first for NULL. */
static bool next_below(const struct branch *branch, unsigned depth, const struct ip_prefix *after,
                       struct ip_prefix *next)
{
	unsigned key = after != NULL ? key_at(after, depth) : 0;

	for (unsigned at = branch_position(branch, key); at < branch->count; at++) {
		const struct twig *twig = &branch->twigs[at];
		unsigned byte, span = twig_span(twig, &byte);

		if (twig->key >= TWIG_CHILD) {
			if (!next_below(twig->value.pointer, depth + 1,
			                twig->key == key ? after : NULL, next))
				continue;
		} else if (twig->key != key) {
			next->length = 8 * depth + 8 - __builtin_ctz(span);
		} else {
			continue;
		}
		next->address.bytes[depth] = byte;
		return true;
	}
	return false;
}

bool prefix_tree_next(const struct prefix_tree *tree, struct ip_prefix *cursor)
{
	struct ip_prefix next = {.address.family = cursor->address.family};

	if (!next_below(&tree->root, 0, cursor, &next))
		return false;
	*cursor = next;
	return true;
}
