#include "fwd/table/table.h"

#include <errno.h>

int table_init(struct table *table, enum table_kind kind, struct btree_pool *pool)
{
	*table = (struct table){.kind = kind, .btrees = {.nodes = pool->nodes.base, .pool = pool}};
	if (kind == TABLE_IPV4_ARRAY || kind == TABLE_IPV4_SPARSE)
		return ipv4_array_init(&table->array, kind == TABLE_IPV4_ARRAY);
	return kind == TABLE_IPV6 ? ipv6_hash_init(&table->hash, pool->seed, pool->reclaim) : 0;
}

void table_destroy(struct table *table)
{
	if (table->btrees.pool == NULL)
		return;
	ipv4_array_destroy(&table->array, table->btrees.pool->reclaim);
	ipv6_hash_destroy(&table->hash);
	trie_release_levels(&table->btrees, &table->tree.root);
	trie_release_levels(&table->btrees, &table->short_tree.root);
	prefix_tree_clear(&table->tree);
	prefix_tree_clear(&table->short_tree);
}

static bool is_in_short_tree(const struct table *table, const struct ip_prefix *prefix)
{
	return table->kind == TABLE_IPV6 && prefix->length <= IPV6_SHORT_BITS;
}

uint16_t table_get(const struct table *table, const struct ip_prefix *prefix)
{
	const struct prefix_tree *tree =
		is_in_short_tree(table, prefix) ? &table->short_tree : &table->tree;

	return prefix_tree_get(tree, prefix).number;
}

/* Makes lookups follow a change of `prefix` in its tree. */
static int compile(struct table *table, const struct ip_prefix *prefix)
{
	struct btree_set *btrees = &table->btrees;
	int result;

	if (table_has_array(table))
		return ipv4_array_update(&table->array, btrees, &table->tree, prefix);
	if (is_in_short_tree(table, prefix)) {
		btree_begin_cover_change(btrees);
		return trie_update(&table->short_trie, btrees, &table->short_tree, prefix);
	}
	result = trie_update(&table->trie, btrees, &table->tree, prefix);
	if (table->kind == TABLE_IPV6)
		ipv6_hash_update(&table->hash, &table->tree, prefix);
	return result;
}

static void note_size(struct table *table)
{
	const size_t large = 128 << 10; /* a few thousand prefixes */
	bool is_large = table->kind != TABLE_IPV4 && table->tree.bytes > large;

	if (table->is_large != is_large)
		table->is_large = is_large;
	if (is_large && table_has_array(table))
		ipv4_array_take_huge_pages(&table->array);
}

int table_set(struct table *table, const struct ip_prefix *prefix, uint16_t nexthop)
{
	bool is_short = is_in_short_tree(table, prefix);
	struct prefix_tree *tree = is_short ? &table->short_tree : &table->tree;
	int result;

	if (nexthop == NEXTHOP_NONE && table_get(table, prefix) == NEXTHOP_NONE)
		return 0;
	if (prefix_tree_put(tree, prefix, (union tree_value){.number = nexthop}) != 0)
		return -ENOMEM;
	note_size(table);
	/* The release compiles only what it finds in the branches of `table->tree`. */
	if (table->is_held && nexthop != NEXTHOP_NONE && prefix->length > 0 && !is_short)
		return 0;
	result = compile(table, prefix);
	btree_end_update(&table->btrees);
	if (nexthop == NEXTHOP_NONE)
		prefix_tree_prune(tree, prefix);
	return result;
}

void table_hold(struct table *table)
{
	table->is_held = true;
}

int table_release(struct table *table)
{
	int result = table_has_array(table)
	                     ? ipv4_array_rebuild(&table->array, &table->btrees, &table->tree)
	                     : trie_rebuild(&table->trie, &table->btrees, &table->tree);

	if (table->kind == TABLE_IPV6)
		ipv6_hash_rebuild(&table->hash, &table->tree);
	btree_end_update(&table->btrees);
	table->is_held = false;
	return result;
}

bool table_next(const struct table *table, struct ip_prefix *cursor)
{
	struct ip_prefix next = *cursor;

	if (is_in_short_tree(table, cursor)) {
		if (prefix_tree_next(&table->short_tree, cursor))
			return true;
		next = (struct ip_prefix){.address.family = IPV6};
	}
	if (!prefix_tree_next(&table->tree, &next))
		return false;
	*cursor = next;
	return true;
}

size_t table_bytes(const struct table *table)
{
	return table->tree.bytes + table->short_tree.bytes + table->btrees.node_count * NODE_BYTES +
	       ipv6_hash_bytes(&table->hash);
}

static uint16_t look_up_once(const struct table *table, const uint8_t *address)
{
	const uint8_t *nodes = table->btrees.nodes;
	uint16_t nexthop;

	if (table_has_array(table))
		return ipv4_array_lookup(&table->array, nodes, address);
	if (table->kind == TABLE_IPV4)
		return trie_lookup(&table->trie, nodes, address);
	nexthop = ipv6_hash_lookup(&table->hash, nodes, address);
	if (nexthop == NEXTHOP_DEEPER)
		nexthop = trie_lookup(&table->trie, nodes, address);
	return nexthop ?: trie_lookup(&table->short_trie, nodes, address);
}

uint16_t table_lookup(const struct table *table, const uint8_t *address)
{
	uint32_t version;
	uint16_t nexthop;

	do {
		version = btree_version(&table->btrees);
		nexthop = look_up_once(table, address);
	} while (btree_version(&table->btrees) != version);
	return nexthop;
}
