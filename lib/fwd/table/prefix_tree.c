#include "fwd/table/prefix_tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_common.h>

enum {
	FEW_ENTRIES = 8
};

/* The key of the prefix that is the first `bits` of `byte`. */
static unsigned prefix_key(unsigned byte, unsigned bits)
{
	return (0x100 | byte) >> (8 - bits);
}

/* The values of the next byte that an entry covers: `*first`, and as many as are returned. */
static unsigned entry_span(const struct branch_entry *entry, unsigned *first)
{
	unsigned spare_bits = entry->key >= 256 ? 0 : __builtin_clz(entry->key) - 23;

	*first = (entry->key << spare_bits) & 0xff;
	return 1u << spare_bits;
}

/* The key under which the branch at `depth` holds `prefix`, or the child that leads to it. */
static unsigned key_at(const struct ip_prefix *prefix, unsigned depth)
{
	unsigned byte = prefix->address.bytes[depth], bits = prefix->length - 8 * depth;

	return bits > 8 ? KEY_CHILD + byte : prefix_key(byte, bits);
}

static inline struct branch_entry *find(const struct branch *branch, unsigned key)
{
	unsigned at;

	if (branch->keys != NULL)
		return key_set_has(branch->keys, key)
		               ? &branch->entries[branch_position(branch, key)]
		               : NULL;
	at = branch_position(branch, key);
	return at < branch->count && branch->entries[at].key == key ? &branch->entries[at] : NULL;
}

struct branch *branch_child(const struct branch *branch, unsigned byte)
{
	const struct branch_entry *entry = find(branch, KEY_CHILD + byte);

	return entry != NULL ? entry->value.pointer : NULL;
}

void branch_paint(const struct branch *branch, uint16_t inherited, unsigned begin, unsigned end,
                  uint16_t numbers[BRANCH_BYTES])
{
	unsigned at = 0;

	for (unsigned byte = begin; byte < end; byte++)
		numbers[byte] = inherited;
	/* Shorter prefixes come first, so longer ones paint over them. */
	for (unsigned bits = 1; bits <= 8; bits++) {
		if (at == branch->count || branch->entries[at].key >= KEY_CHILD)
			return;
		if (branch->entries[at].key > prefix_key(end - 1, bits))
			continue;
		for (at = branch_position(branch, prefix_key(begin, bits));
		     at < branch->count && branch->entries[at].key <= prefix_key(end - 1, bits);
		     at++) {
			unsigned first, span = entry_span(&branch->entries[at], &first);

			for (unsigned byte = RTE_MAX(first, begin);
			     byte < RTE_MIN(first + span, end); byte++)
				numbers[byte] = branch->entries[at].value.number;
		}
	}
}

uintptr_t branch_only_prefix(const struct branch *branch, unsigned depth, struct ip_prefix *only)
{
	const struct branch_entry *entry = branch->entries;
	unsigned byte, span;

	if (branch->count != 1)
		return 0;
	span = entry_span(entry, &byte);
	only->address.bytes[depth] = byte;
	if (entry->key >= KEY_CHILD)
		return branch_only_prefix(entry->value.pointer, depth + 1, only);
	only->length = 8 * depth + 8 - __builtin_ctz(span);
	return entry->value.number;
}

/* Makes room for `count` entries, which is not 0, and half as many again, if memory allows. */
static void resize(struct prefix_tree *tree, struct branch *branch, unsigned count)
{
	unsigned room = count + count / 2;
	struct branch_entry *entries = reallocarray(branch->entries, room, sizeof(*entries));

	if (entries == NULL)
		return;
	tree->bytes += room * sizeof(*entries) - branch->room * sizeof(*entries);
	branch->entries = entries;
	branch->room = room;
}

/* After an entry has come or gone. Without memory for the set, entries are only slower to find. */
static void toggle_key(struct prefix_tree *tree, struct branch *branch, unsigned key)
{
	if (branch->keys != NULL && branch->count <= FEW_ENTRIES / 2) {
		free(branch->keys);
		branch->keys = NULL;
		tree->bytes -= sizeof(*branch->keys);
	} else if (branch->keys != NULL) {
		key_set_toggle(branch->keys, key);
	} else if (branch->count > FEW_ENTRIES) {
		branch->keys = calloc(1, sizeof(*branch->keys));
		if (branch->keys == NULL)
			return;
		tree->bytes += sizeof(*branch->keys);
		for (unsigned at = 0; at < branch->count; at++)
			key_set_toggle(branch->keys, branch->entries[at].key);
	}
}

static int insert(struct prefix_tree *tree, struct branch *branch, unsigned key,
                  union tree_value value)
{
	unsigned at = branch_position(branch, key);

	if (branch->count == branch->room)
		resize(tree, branch, branch->count + 1);
	if (branch->count == branch->room || branch->entries == NULL)
		return -ENOMEM;
	memmove(&branch->entries[at + 1], &branch->entries[at],
	        (branch->count++ - at) * sizeof(struct branch_entry));
	branch->entries[at] = (struct branch_entry){.value = value, .key = key};
	toggle_key(tree, branch, key);
	return 0;
}

static void erase(struct prefix_tree *tree, struct branch *branch, struct branch_entry *entry)
{
	unsigned key = entry->key;

	memmove(entry, entry + 1, (&branch->entries[--branch->count] - entry) * sizeof(*entry));
	toggle_key(tree, branch, key);
	if (branch->count == 0) {
		tree->bytes -= branch->room * sizeof(*entry);
		free(branch->entries);
		branch->entries = NULL;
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
		free_below(branch->entries[at].value.pointer);
		free(branch->entries[at].value.pointer);
	}
	free(branch->entries);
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
		branch = branch_child(branch, address[above]);
	return branch;
}

union tree_value prefix_tree_get(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	const struct branch *branch = &tree->root;

	if (prefix->length == 0)
		return tree->everything;
	for (unsigned depth = 0;; depth++) {
		const struct branch_entry *entry = find(branch, key_at(prefix, depth));

		if (entry == NULL)
			return (union tree_value){0};
		if (entry->key < KEY_CHILD)
			return entry->value;
		branch = entry->value.pointer;
	}
}

static const struct branch_entry *match_below(const struct branch *branch, unsigned depth,
                                              const struct ip_prefix *prefix)
{
	unsigned byte = prefix->address.bytes[depth], bits = prefix->length - 8 * depth;
	const struct branch *child = bits > 8 ? branch_child(branch, byte) : NULL;
	const struct branch_entry *entry =
		child != NULL ? match_below(child, depth + 1, prefix) : NULL;

	for (bits = bits > 8 ? 8 : bits; entry == NULL && bits > 0; bits--)
		entry = find(branch, prefix_key(byte, bits));
	return entry;
}

union tree_value prefix_tree_match(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	const struct branch_entry *entry = match_below(&tree->root, 0, prefix);

	return entry != NULL ? entry->value : tree->everything;
}

static int put_below(struct prefix_tree *tree, struct branch *branch, unsigned depth,
                     const struct ip_prefix *prefix, union tree_value value)
{
	unsigned key = key_at(prefix, depth);
	struct branch_entry *entry = find(branch, key);

	if (entry == NULL && value.number == 0)
		return 0;
	if (key >= KEY_CHILD) {
		struct branch *child = entry != NULL ? entry->value.pointer
		                                     : add_child(tree, branch, key - KEY_CHILD);

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the entry keeps the child. */
		return child != NULL ? put_below(tree, child, depth + 1, prefix, value) : -ENOMEM;
	}
	if (entry == NULL) {
		if (insert(tree, branch, key, value) != 0)
			return -ENOMEM;
	} else if (value.number == 0) {
		erase(tree, branch, entry);
	} else {
		entry->value = value;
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
	struct branch_entry *entry = key >= KEY_CHILD ? find(branch, key) : NULL;
	struct branch *child;

	if (entry == NULL)
		return;
	child = entry->value.pointer;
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
		const struct branch_entry *entry = &branch->entries[at];
		unsigned byte, span = entry_span(entry, &byte);

		if (entry->key >= KEY_CHILD) {
			if (!next_below(entry->value.pointer, depth + 1,
			                entry->key == key ? after : NULL, next))
				continue;
		} else if (entry->key != key) {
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
