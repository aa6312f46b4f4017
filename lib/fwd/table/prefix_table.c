#include "fwd/table/prefix_table.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* One change on its way from the tree into the lookup structure. */
struct update {
	struct prefix_table *table;
	uint8_t key[IP_ADDRESS_BYTES]; /* the address of the branch being worked on */
	int result;
};

int prefix_table_init(struct prefix_table *table, struct reclaim *reclaim)
{
	*table = (struct prefix_table){
		.direct = sparse_map(DIRECT_SLOTS * sizeof(uint16_t), PROT_READ | PROT_WRITE),
		.subtrees = sparse_map(DIRECT_SLOTS * sizeof(uint32_t), PROT_READ | PROT_WRITE),
		.reclaim = reclaim,
	};
	if (table->direct == NULL || table->subtrees == NULL || node_pool_init(&table->pool) != 0)
		return -ENOMEM;
	table->nodes = table->pool.base;
	madvise(table->direct, DIRECT_SLOTS * sizeof(uint16_t), MADV_HUGEPAGE);
	madvise(table->subtrees, DIRECT_SLOTS * sizeof(uint32_t), MADV_NOHUGEPAGE);
	return 0;
}

void prefix_table_destroy(struct prefix_table *table)
{
	if (table->direct != NULL)
		munmap(table->direct, DIRECT_SLOTS * sizeof(uint16_t));
	if (table->subtrees != NULL)
		munmap(table->subtrees, DIRECT_SLOTS * sizeof(uint32_t));
	node_pool_destroy(&table->pool);
	prefix_tree_clear(&table->tree);
}

/*
 * Gives slots `begin` to `end` the nexthop of the longest prefix in `branch`, or else `inherited`.
 * Returns the index of the first child from `begin` on.
 */
static unsigned paint(const struct branch *branch, uint16_t inherited, unsigned begin, unsigned end,
                      uint32_t slots[NODE_SLOTS])
{
	for (unsigned slot = begin; slot < end; slot++)
		slots[slot] = inherited;
	for (unsigned bits = 1; bits <= 8; bits++) {
		unsigned past = branch_position(branch, prefix_key(end - 1, bits) + 1);

		for (unsigned at = branch_position(branch, prefix_key(begin, bits)); at < past;
		     at++) {
			unsigned first, span = twig_span(&branch->twigs[at], &first);

			for (unsigned slot = RTE_MAX(first, begin);
			     slot < RTE_MIN(first + span, end); slot++)
				slots[slot] = branch->twigs[at].value.number;
		}
	}
	return branch_position(branch, TWIG_CHILD + begin);
}

/*
 * Whether `slots` need no node: they are all alike, or only lead on to one node that covers alike.
 */
static bool shortcut(const struct prefix_table *table, const uint32_t slots[NODE_SLOTS],
                     uint16_t inherited, uint32_t *entry)
{
	unsigned alike = 0, uncovered = 0;
	uint32_t highest = 0;

	for (unsigned slot = 0; slot < NODE_SLOTS; slot++) {
		alike += slots[slot] == slots[0];
		uncovered += slots[slot] == inherited;
		highest = RTE_MAX(highest, slots[slot]);
	}
	*entry = highest;
	return alike == NODE_SLOTS || (uncovered == NODE_SLOTS - 1 && entry_is_node(highest) &&
	                               node_at(table->nodes, highest)->entries[0] == inherited);
}

/* The entry for a child below the arrays, with new nodes wherever something has changed. */
static uint32_t compile(struct update *update, struct twig *child, unsigned depth,
                        uint16_t inherited)
{
	struct prefix_table *table = update->table;
	struct branch *branch = child->value.pointer;
	uint32_t slots[NODE_SLOTS], entry;

	if (child->entry != 0 && child->inherited == inherited)
		return child->entry;
	for (unsigned at = paint(branch, inherited, 0, NODE_SLOTS, slots); at < branch->count;
	     at++) {
		unsigned slot = branch->twigs[at].key - TWIG_CHILD;

		update->key[depth] = slot;
		slots[slot] = compile(update, &branch->twigs[at], depth + 1, slots[slot]);
	}
	if (branch->own_node != 0)
		reclaim_defer(table->reclaim, trie_node_free, &table->pool,
		              table->pool.base + branch->own_node);
	branch->own_node = 0;
	if (!shortcut(table, slots, inherited, &entry)) {
		entry = trie_node_make(&table->pool, update->key, depth, inherited, slots);
		branch->own_node = entry;
		if (entry == 0) {
			entry = NEXTHOP_SLOW;
			update->result = -ENOMEM;
		}
	}
	child->inherited = inherited;
	child->entry = update->result == 0 ? entry : 0;
	return entry;
}

static void publish(struct prefix_table *table, uint32_t index, uint32_t entry)
{
	uint16_t old = atomic_load_explicit(&table->direct[index], memory_order_relaxed);
	uint16_t nexthop = entry_is_node(entry) ? NEXTHOP_DEEPER : entry;

	/* A worker that has read NEXTHOP_DEEPER may come to `subtrees` after the last node has
	 * gone. */
	if (old == NEXTHOP_DEEPER || nexthop == NEXTHOP_DEEPER)
		atomic_store_explicit(&table->subtrees[index], entry, memory_order_release);
	if (old != nexthop)
		atomic_store_explicit(&table->direct[index], nexthop, memory_order_release);
}

/* Brings the arrays up to date for slots `begin` to `end` of a branch that lies within them. */
static void spread(struct update *update, const struct branch *branch, unsigned depth,
                   uint16_t inherited, unsigned begin, unsigned end)
{
	static const struct branch bare;
	uint32_t slots[NODE_SLOTS];
	unsigned at = paint(branch, inherited, begin, end, slots);

	for (unsigned slot = begin; slot < end; slot++) {
		struct twig *child = NULL;

		while (at < branch->count && branch->twigs[at].key < TWIG_CHILD + slot)
			at++;
		if (at < branch->count && branch->twigs[at].key == TWIG_CHILD + slot)
			child = &branch->twigs[at];
		update->key[depth] = slot;
		if (depth + 1 < DIRECT_BYTES) {
			spread(update, child != NULL ? child->value.pointer : &bare, depth + 1,
			       slots[slot], 0, NODE_SLOTS);
			continue;
		}
		if (child != NULL)
			slots[slot] = compile(update, child, DIRECT_BYTES, slots[slot]);
		publish(update->table, direct_index(update->key), slots[slot]);
	}
}

uint16_t prefix_table_get(const struct prefix_table *table, const struct ip_prefix *prefix)
{
	return prefix->length == 0 ? table->default_nexthop
	                           : prefix_tree_get(&table->tree, prefix).number;
}

int prefix_table_set(struct prefix_table *table, const struct ip_prefix *prefix, uint16_t nexthop)
{
	struct update update = {.table = table};
	const struct branch *branch;
	struct ip_prefix above;
	unsigned length, depth, begin;

	if (prefix->length == 0) {
		atomic_store_explicit(&table->default_nexthop, nexthop, memory_order_release);
		return 0;
	}
	if (prefix_tree_put(&table->tree, prefix, (union tree_value){.number = nexthop}) != 0)
		return -ENOMEM;
	if (table->is_held && nexthop != NEXTHOP_NONE)
		return 0;
	length = RTE_MIN(prefix->length, 8 * DIRECT_BYTES);
	depth = branch_depth(length);
	branch = prefix_tree_branch(&table->tree, prefix->address.bytes, depth);
	if (branch == NULL)
		return 0;
	above = ip_prefix_of(&prefix->address, 8 * depth);
	begin = prefix->address.bytes[depth];
	memcpy(update.key, prefix->address.bytes, sizeof(update.key));
	spread(&update, branch, depth, prefix_tree_match(&table->tree, &above).number, begin,
	       begin + (1u << (8 * depth + 8 - length)));
	if (nexthop == NEXTHOP_NONE)
		prefix_tree_prune(&table->tree, prefix);
	return update.result;
}

void prefix_table_hold(struct prefix_table *table)
{
	table->is_held = true;
}

/* Only where there are prefixes, as the rest of the arrays may never have been touched. */
int prefix_table_release(struct prefix_table *table)
{
	const struct branch *root = &table->tree.root;
	struct update update = {.table = table};

	table->is_held = false;
	for (unsigned at = 0; at < root->count; at++) {
		const struct twig *twig = &root->twigs[at];
		unsigned first, span = twig_span(twig, &first);

		spread(&update, root, 0, NEXTHOP_NONE, first, first + span);
	}
	return update.result;
}

size_t prefix_table_bytes(const struct prefix_table *table)
{
	return table->tree.bytes + table->pool.in_use;
}
