#include "fwd/table/table.h"

#include <errno.h>

int table_init(struct table *table, enum table_kind kind, struct btree_pool *pool)
{
	*table = (struct table){.kind = kind, .btrees = {.nodes = pool->nodes.base, .pool = pool}};
	if (kind == TABLE_IPV4_ARRAY)
		return ipv4_array_init(&table->array);
	return kind == TABLE_IPV6 ? ipv6_hash_init(&table->hash, pool->reclaim) : 0;
}

void table_destroy(struct table *table)
{
	if (table->btrees.pool == NULL)
		return;
	ipv4_array_destroy(&table->array, table->btrees.pool->reclaim);
	ipv6_hash_destroy(&table->hash);
	trie_release_levels(&table->btrees, &table->tree.root);
	prefix_tree_clear(&table->tree);
}

uint16_t table_get(const struct table *table, const struct ip_prefix *prefix)
{
	return prefix_tree_get(&table->tree, prefix).number;
}

static int compile(struct table *table, const struct ip_prefix *prefix)
{
	int result =
		table->kind == TABLE_IPV4_ARRAY
			? ipv4_array_update(&table->array, &table->btrees, &table->tree, prefix)
			: trie_update(&table->trie, &table->btrees, &table->tree, prefix);

	if (table->kind == TABLE_IPV6)
		ipv6_hash_update(&table->hash, &table->tree, prefix);
	btree_end_update(&table->btrees);
	return result;
}

static void note_size(struct table *table)
{
	const size_t large = 128 << 10; /* a few thousand prefixes */
	bool is_large = table->kind != TABLE_IPV4 && table->tree.bytes > large;

	if (table->is_large != is_large)
		table->is_large = is_large;
}

int table_set(struct table *table, const struct ip_prefix *prefix, uint16_t nexthop)
{
	int result;

	if (nexthop == NEXTHOP_NONE && table_get(table, prefix) == NEXTHOP_NONE)
		return 0;
	if (prefix_tree_put(&table->tree, prefix, (union tree_value){.number = nexthop}) != 0)
		return -ENOMEM;
	note_size(table);
	/* The release finds only the prefixes that lie in branches, so the others cannot wait. */
	if (table->is_held && nexthop != NEXTHOP_NONE && prefix->length > 0)
		return 0;
	result = compile(table, prefix);
	if (nexthop == NEXTHOP_NONE)
		prefix_tree_prune(&table->tree, prefix);
	return result;
}

void table_hold(struct table *table)
{
	table->is_held = true;
}

int table_release(struct table *table)
{
	int result = table->kind == TABLE_IPV4_ARRAY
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
	return prefix_tree_next(&table->tree, cursor);
}

size_t table_bytes(const struct table *table)
{
	return table->tree.bytes + table->btrees.node_count * NODE_BYTES +
	       ipv6_hash_bytes(&table->hash);
}

static uint16_t look_up_once(const struct table *table, const uint8_t *address)
{
	const uint8_t *nodes = table->btrees.nodes;
	uint16_t nexthop = NEXTHOP_NONE;

	if (table->kind == TABLE_IPV4_ARRAY)
		return ipv4_array_lookup(&table->array, nodes, address);
	if (table->kind == TABLE_IPV6)
		nexthop = ipv6_hash_lookup(&table->hash, nodes, address);
	return nexthop ?: trie_lookup(&table->trie, nodes, address);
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
