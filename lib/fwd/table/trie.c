#include "fwd/table/trie.h"

#include <errno.h>

enum {
	LAST_KEY = BTREE_KEYS - 1
};

/* Drafts keys `first` to `last`, which differ only in the byte that `branch` decides. */
static void draft_low_byte(struct btree_set *set, struct range_list *draft,
                           const struct branch *branch, uint16_t inherited, unsigned first,
                           unsigned last)
{
	unsigned at = branch_children(branch, first & 0xff);
	uint16_t nexthops[BRANCH_BYTES];

	branch_paint(branch, inherited, first & 0xff, (last & 0xff) + 1, nexthops);
	for (unsigned key = first; key <= last; key++) {
		const struct branch *child = branch_take_child(branch, key & 0xff, &at);
		uint32_t entry = nexthops[key & 0xff];

		if (child != NULL)
			entry = btree_link_to(btree_set_cover(set, child->compiled, entry));
		range_list_add(draft, key, entry);
	}
}

static void draft_both_bytes(struct btree_set *set, struct range_list *draft,
                             const struct branch *branch, unsigned first, unsigned last)
{
	unsigned at = branch_children(branch, first >> 8);
	uint16_t nexthops[BRANCH_BYTES];

	branch_paint(branch, NEXTHOP_NONE, first >> 8, (last >> 8) + 1, nexthops);
	for (unsigned high = first >> 8; high <= last >> 8; high++) {
		const struct branch *child = branch_take_child(branch, high, &at);
		unsigned start = RTE_MAX(first, high << 8);

		if (child != NULL)
			draft_low_byte(set, draft, child, nexthops[high], start,
			               RTE_MIN(last, high << 8 | 0xff));
		else
			range_list_add(draft, start, nexthops[high]);
	}
}

static struct range_list *draft_level(struct btree_set *set, const struct branch *branch,
                                      unsigned stride, unsigned first, unsigned last)
{
	struct range_list *draft = btree_draft(set);

	if (stride == TRIE_STRIDE)
		draft_both_bytes(set, draft, branch, first, last);
	else
		draft_low_byte(set, draft, branch, NEXTHOP_NONE, first, RTE_MIN(last, 0xffu));
	/* Keys past a byte are never searched. Keep them empty, so that the level can become so. */
	if (last >> stride != 0)
		range_list_add(draft, 1u << stride, NEXTHOP_NONE);
	return draft;
}

int trie_compile_level(struct btree_set *set, struct branch *branch, unsigned stride,
                       unsigned first, unsigned last)
{
	uint32_t *root = &branch->compiled;

	if (*root != NEXTHOP_SLOW &&
	    btree_replace(set, root, draft_level(set, branch, stride, first, last), last) == 0)
		return 0;
	/* Compile the level whole. If it has become empty, that needs no memory. */
	if (btree_replace(set, root, draft_level(set, branch, stride, 0, LAST_KEY), LAST_KEY) == 0)
		return 0;
	btree_release(set, *root);
	*root = NEXTHOP_SLOW;
	return -ENOMEM;
}

/* Follows a change of `prefix` in the level of `branch` or under it. */
static int update_level(struct btree_set *set, struct branch *branch, unsigned level,
                        const struct ip_prefix *prefix)
{
	unsigned key = trie_key(prefix->address.bytes, level), end = TRIE_STRIDE * (level + 1);
	struct branch *below;
	uint32_t old;
	int result;

	if (prefix->length <= end)
		return trie_compile_level(set, branch, TRIE_STRIDE, key,
		                          key + (1u << (end - prefix->length)) - 1);
	below = branch_child(branch_child(branch, key >> 8), key & 0xff);
	old = below->compiled;
	result = update_level(set, below, level + 1, prefix);
	if (old == below->compiled && branch->compiled != NEXTHOP_SLOW)
		return result;
	if (!btree_is_node(old) || !btree_is_node(below->compiled) ||
	    branch->compiled == NEXTHOP_SLOW)
		return trie_compile_level(set, branch, TRIE_STRIDE, key, key) ?: result;
	btree_relink(set, branch->compiled, key, below->compiled);
	return result;
}

int trie_update(struct trie *trie, struct btree_set *set, struct prefix_tree *tree,
                const struct ip_prefix *prefix)
{
	int result;

	if (prefix->length == 0) {
		btree_begin_cover_change(set);
		atomic_store_explicit(&trie->default_nexthop, tree->everything.number,
		                      memory_order_release);
		return 0;
	}
	result = update_level(set, &tree->root, 0, prefix);
	if (trie->root != tree->root.compiled)
		atomic_store_explicit(&trie->root, tree->root.compiled, memory_order_release);
	return result;
}

/* Compiles the levels under `branch`, and then its own if it is at an even depth. */
static int rebuild_branch(struct btree_set *set, struct branch *branch, unsigned depth)
{
	int result = 0;

	for (unsigned at = branch_children(branch, 0); at < branch->count; at++)
		result =
			rebuild_branch(set, branch->entries[at].value.pointer, depth + 1) ?: result;
	if (depth % 2 == 1)
		return result;
	return trie_compile_level(set, branch, TRIE_STRIDE, 0, LAST_KEY) ?: result;
}

int trie_rebuild(struct trie *trie, struct btree_set *set, struct prefix_tree *tree)
{
	int result = rebuild_branch(set, &tree->root, 0);

	atomic_store_explicit(&trie->root, tree->root.compiled, memory_order_release);
	return result;
}

void trie_release_levels(struct btree_set *set, const struct branch *branch)
{
	for (unsigned at = branch_children(branch, 0); at < branch->count; at++)
		trie_release_levels(set, branch->entries[at].value.pointer);
	btree_release(set, branch->compiled);
}
