#include "fwd/table/prefix_tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_common.h>

enum {
	FEW_ENTRIES = 8,
	ENTRY_BYTES = sizeof(union tree_value) + sizeof(uint16_t),
};

/* The key of the prefix that is the first `bits` of `byte`. */
static unsigned prefix_key(unsigned byte, unsigned bits)
{
	return (0x100 | byte) >> (8 - bits);
}

/* The values of the next byte that a key covers: `*first`, and as many as are returned. */
static unsigned key_span(unsigned key, unsigned *first)
{
	unsigned spare_bits = key >= 256 ? 0 : __builtin_clz(key) - 23;

	*first = (key << spare_bits) & 0xff;
	return 1u << spare_bits;
}

/* The key under which the branch at `depth` holds `prefix`, or the child that leads to it. */
static unsigned key_at(const struct ip_prefix *prefix, unsigned depth)
{
	unsigned byte = prefix->address.bytes[depth], bits = prefix->length - 8 * depth;

	return bits > 8 ? KEY_CHILD + byte : prefix_key(byte, bits);
}

static inline union tree_value *find(const struct branch *branch, unsigned key)
{
	unsigned at;

	if (branch->key_set != NULL)
		return key_set_has(branch->key_set, key)
		               ? &branch->values[branch_position(branch, key)]
		               : NULL;
	at = branch_position(branch, key);
	return at < branch->count && branch_keys(branch)[at] == key ? &branch->values[at] : NULL;
}

struct branch *branch_child(const struct branch *branch, unsigned byte)
{
	const union tree_value *entry = find(branch, KEY_CHILD + byte);

	return entry != NULL ? entry->pointer : NULL;
}

void branch_paint(const struct branch *branch, uint16_t inherited, unsigned begin, unsigned end,
                  uint16_t numbers[BRANCH_BYTES])
{
	unsigned at = 0;

	for (unsigned byte = begin; byte < end; byte++)
		numbers[byte] = inherited;
	/* Shorter prefixes come first, so longer ones paint over them. */
	for (unsigned bits = 1; bits <= 8; bits++) {
		if (at == branch->count || branch_keys(branch)[at] >= KEY_CHILD)
			return;
		if (branch_keys(branch)[at] > prefix_key(end - 1, bits))
			continue;
		for (at = branch_position(branch, prefix_key(begin, bits));
		     at < branch->count && branch_keys(branch)[at] <= prefix_key(end - 1, bits);
		     at++) {
			unsigned first, span = key_span(branch_keys(branch)[at], &first);

			for (unsigned byte = RTE_MAX(first, begin);
			     byte < RTE_MIN(first + span, end); byte++)
				numbers[byte] = branch->values[at].number;
		}
	}
}

uintptr_t branch_only_prefix(const struct branch *branch, unsigned depth, struct ip_prefix *only)
{
	unsigned byte, span;

	if (branch->count != 1)
		return 0;
	span = key_span(branch_keys(branch)[0], &byte);
	only->address.bytes[depth] = byte;
	if (branch_keys(branch)[0] >= KEY_CHILD)
		return branch_only_prefix(branch->values[0].pointer, depth + 1, only);
	only->length = 8 * depth + 8 - __builtin_ctz(span);
	return branch->values[0].number;
}

/* Makes room for `count` entries, which is not 0, and half as many again, if memory allows. */
static void resize(struct prefix_tree *tree, struct branch *branch, unsigned count)
{
	unsigned room = count + count / 2;
	union tree_value *values = reallocarray(NULL, room, ENTRY_BYTES);

	if (values == NULL)
		return;
	if (branch->values != NULL) {
		memcpy(values, branch->values, branch->count * sizeof(*values));
		memcpy(&values[room], branch_keys(branch), branch->count * sizeof(uint16_t));
	}
	free(branch->values);
	tree->bytes += (size_t)room * ENTRY_BYTES - (size_t)branch->room * ENTRY_BYTES;
	branch->values = values;
	branch->room = room;
}

/* Moves the entries from index `from` on to index `to`. */
static void shift(struct branch *branch, unsigned from, unsigned to)
{
	size_t count = branch->count - from;

	memmove(&branch->values[to], &branch->values[from], count * sizeof(*branch->values));
	memmove(&branch_keys(branch)[to], &branch_keys(branch)[from], count * sizeof(uint16_t));
	branch->count = to + count;
}

/* After an entry has come or gone. Without memory for the set, entries are only slower to find. */
static void toggle_key(struct prefix_tree *tree, struct branch *branch, unsigned key)
{
	if (branch->key_set != NULL && branch->count <= FEW_ENTRIES / 2) {
		free(branch->key_set);
		branch->key_set = NULL;
		tree->bytes -= sizeof(*branch->key_set);
	} else if (branch->key_set != NULL) {
		key_set_toggle(branch->key_set, key);
	} else if (branch->count > FEW_ENTRIES) {
		branch->key_set = calloc(1, sizeof(*branch->key_set));
		if (branch->key_set == NULL)
			return;
		tree->bytes += sizeof(*branch->key_set);
		for (unsigned at = 0; at < branch->count; at++)
			key_set_toggle(branch->key_set, branch_keys(branch)[at]);
	}
}

static int insert(struct prefix_tree *tree, struct branch *branch, unsigned key,
                  union tree_value value)
{
	unsigned at = branch_position(branch, key);

	if (branch->count == branch->room)
		resize(tree, branch, branch->count + 1);
	if (branch->count == branch->room || branch->values == NULL)
		return -ENOMEM;
	shift(branch, at, at + 1);
	branch->values[at] = value;
	branch_keys(branch)[at] = key;
	toggle_key(tree, branch, key);
	return 0;
}

static void erase(struct prefix_tree *tree, struct branch *branch, union tree_value *entry)
{
	unsigned at = entry - branch->values, key = branch_keys(branch)[at];

	shift(branch, at + 1, at);
	toggle_key(tree, branch, key);
	if (branch->count == 0) {
		tree->bytes -= (size_t)branch->room * ENTRY_BYTES;
		free(branch->values);
		branch->values = NULL;
		branch->room = 0;
	} else if (branch->count <= branch->room / 2) {
		resize(tree, branch, branch->count);
	}
}

static struct branch *add_child(struct prefix_tree *tree, struct branch *branch, unsigned byte)
{
	struct branch *child = calloc(1, sizeof(*child));

	if (child == NULL ||
	    insert(tree, branch, KEY_CHILD + byte, (union tree_value){.pointer = child}) != 0) {
		free(child);
		return NULL;
	}
	tree->bytes += sizeof(*child);
	return child;
}

static void free_below(struct branch *branch)
{
	for (unsigned at = branch_position(branch, KEY_CHILD); at < branch->count; at++) {
		free_below(branch->values[at].pointer);
		free(branch->values[at].pointer);
	}
	free(branch->values);
	free(branch->key_set);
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
		branch = branch_child(branch, address[above]);
	return branch;
}

union tree_value prefix_tree_get(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	const struct branch *branch = &tree->root;

	if (prefix->length == 0)
		return tree->everything;
	for (unsigned depth = 0;; depth++) {
		unsigned key = key_at(prefix, depth);
		const union tree_value *entry = find(branch, key);

		if (entry == NULL)
			return (union tree_value){0};
		if (key < KEY_CHILD)
			return *entry;
		branch = entry->pointer;
	}
}

/* If it finds an entry, it sets `*length` to that of its prefix. */
static const union tree_value *match_below(const struct branch *branch, unsigned depth,
                                           const struct ip_prefix *prefix, unsigned *length)
{
	unsigned byte = prefix->address.bytes[depth], bits = prefix->length - 8 * depth;
	const struct branch *child = bits > 8 ? branch_child(branch, byte) : NULL;
	const union tree_value *entry =
		child != NULL ? match_below(child, depth + 1, prefix, length) : NULL;

	for (bits = bits > 8 ? 8 : bits; entry == NULL && bits > 0; bits--) {
		entry = find(branch, prefix_key(byte, bits));
		*length = 8 * depth + bits;
	}
	return entry;
}

union tree_value prefix_tree_match(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	unsigned length;
	const union tree_value *entry = match_below(&tree->root, 0, prefix, &length);

	return entry != NULL ? *entry : tree->everything;
}

unsigned prefix_tree_match_length(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	unsigned length = 0;

	return match_below(&tree->root, 0, prefix, &length) != NULL ? length : 0;
}

static int put_below(struct prefix_tree *tree, struct branch *branch, unsigned depth,
                     const struct ip_prefix *prefix, union tree_value value)
{
	unsigned key = key_at(prefix, depth);
	union tree_value *entry = find(branch, key);

	if (entry == NULL && value.number == 0)
		return 0;
	if (key >= KEY_CHILD) {
		struct branch *child =
			entry != NULL ? entry->pointer : add_child(tree, branch, key - KEY_CHILD);

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the entry keeps the child. */
		return child != NULL ? put_below(tree, child, depth + 1, prefix, value) : -ENOMEM;
	}
	if (entry == NULL) {
		if (insert(tree, branch, key, value) != 0)
			return -ENOMEM;
	} else if (value.number == 0) {
		erase(tree, branch, entry);
	} else {
		*entry = value;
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
	union tree_value *entry = key >= KEY_CHILD ? find(branch, key) : NULL;
	struct branch *child;

	if (entry == NULL)
		return;
	child = entry->pointer;
	prune_below(tree, child, depth + 1, prefix);
	if (child->count == 0) {
		tree->bytes -= sizeof(*child);
		free(child);
		erase(tree, branch, entry);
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
		unsigned own = branch_keys(branch)[at], byte, span = key_span(own, &byte);

		if (own >= KEY_CHILD) {
			if (!next_below(branch->values[at].pointer, depth + 1,
			                own == key ? after : NULL, next))
				continue;
		} else if (own != key) {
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
