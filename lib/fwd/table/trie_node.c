#include "fwd/table/trie_node.h"

#include <string.h>

static size_t size_for(unsigned runs)
{
	return offsetof(struct trie_node, entries) + (1 + runs) * sizeof(uint32_t);
}

uint32_t trie_node_make(struct node_pool *pool, const uint8_t *key, unsigned depth, uint16_t cover,
                        const uint32_t slots[NODE_SLOTS])
{
	_Alignas(struct trie_node) uint8_t space[NODE_SIZE_MAX] = {0};
	struct trie_node *node = (struct trie_node *)space;
	unsigned runs = 0;
	uint32_t offset;

	memcpy(node->key, key, depth);
	node->depth = depth;
	node->entries[0] = cover;
	for (unsigned slot = 0; slot < NODE_SLOTS; slot++) {
		if (slot % 64 == 0)
			node->runs_before[slot / 64] = runs;
		if (slots[slot] != node->entries[runs]) {
			node->run_starts[slot / 64] |= UINT64_C(1) << slot % 64;
			node->entries[++runs] = slots[slot];
		}
	}
	offset = node_pool_take(pool, size_for(runs));
	if (offset != 0)
		memcpy(pool->base + offset, node, size_for(runs));
	return offset;
}

void trie_node_free(void *pool, void *node)
{
	const struct trie_node *old = node;
	struct node_pool *nodes = pool;

	node_pool_give(nodes, (uint8_t *)node - nodes->base,
	               size_for(old->runs_before[3] + __builtin_popcountll(old->run_starts[3])));
}
