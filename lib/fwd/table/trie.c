#include "fwd/table/trie.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum {
	LAST_KEY = BTREE_KEYS - 1
};

static_assert(offsetof(struct trie_tail, cover) == offsetof(struct btree_inner, cover),
              "btree_cover() takes a tail for an inner node");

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

static bool is_btree(uint32_t root)
{
	return btree_is_node(root) && root < BTREE_TAIL;
}

/* Whether btree_replace() and btree_relink() can work on a level, or it must be compiled whole. */
static bool can_be_patched(uint32_t root)
{
	return root != NEXTHOP_SLOW && root < BTREE_TAIL;
}

int trie_compile_level(struct btree_set *set, struct branch *branch, unsigned stride,
                       unsigned first, unsigned last)
{
	uint32_t *root = &branch->compiled;

	if (!can_be_patched(*root)) {
		btree_release(set, *root);
		*root = NEXTHOP_NONE;
	} else if (btree_replace(set, root, draft_level(set, branch, stride, first, last), last) ==
	           0) {
		return 0;
	}
	/* Compile the level whole. If it has become empty, that needs no memory. */
	if (btree_replace(set, root, draft_level(set, branch, stride, 0, LAST_KEY), LAST_KEY) == 0)
		return 0;
	btree_release(set, *root);
	*root = NEXTHOP_SLOW;
	return -ENOMEM;
}

/* As trie_compile_level(), but makes a tail where it can. */
static int compile(struct btree_set *set, struct branch *branch, unsigned level, unsigned first,
                   unsigned last)
{
	struct ip_prefix only = {0};
	uint16_t nexthop =
		level >= TRIE_FIRST_TAIL_LEVEL ? branch_only_prefix(branch, 2 * level, &only) : 0;
	struct trie_tail *tail;

	if (nexthop == NEXTHOP_NONE || !node_pool_reserve(&set->pool->nodes, 1))
		return trie_compile_level(set, branch, TRIE_STRIDE, first, last);
	btree_release(set, branch->compiled);
	branch->compiled = BTREE_TAIL | btree_take_node(set);
	tail = (void *)btree_node(set->nodes, branch->compiled);
	tail->nexthop = nexthop;
	memcpy(tail->bytes, only.address.bytes, sizeof(tail->bytes));
	for (unsigned at = 2 * level; 8 * at < only.length; at++)
		tail->mask[at] = 0xff00 >> RTE_MIN(only.length - 8 * at, 8u);
	return 0;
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
		return compile(set, branch, level, key, key + (1u << (end - prefix->length)) - 1);
	below = branch_child(branch_child(branch, key >> 8), key & 0xff);
	old = below->compiled;
	result = update_level(set, below, level + 1, prefix);
	if (can_be_patched(branch->compiled)) {
		if (old == below->compiled)
			return result;
		/* Only a B-tree that has been patched has kept its cover. */
		if (is_btree(old) && is_btree(below->compiled)) {
			btree_relink(set, branch->compiled, key, below->compiled);
			return result;
		}
	}
	return compile(set, branch, level, key, key) ?: result;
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
		result = rebuild_branch(set, branch->values[at].pointer, depth + 1) ?: result;
	if (depth % 2 == 1)
		return result;
	return compile(set, branch, depth / 2, 0, LAST_KEY) ?: result;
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
		trie_release_levels(set, branch->values[at].pointer);
	btree_release(set, branch->compiled);
}
