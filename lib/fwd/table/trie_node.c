#include "fwd/table/trie_node.h"

#include <string.h>
#include <tmmintrin.h>

static size_t size_for(unsigned runs)
{
	return offsetof(struct trie_node, entries) + (1 + runs) * sizeof(uint32_t);
}

/* A bit for each of 64 slots that differs from the one before it. */
static uint64_t changes_in(const uint32_t *slots, uint32_t before)
{
	__m128i earlier = _mm_set1_epi32((int)before);
	uint64_t repeats = 0;

	for (unsigned at = 0; at < 64; at += 4) {
		__m128i four = _mm_loadu_si128((const __m128i *)&slots[at]);
		__m128i same = _mm_cmpeq_epi32(four, _mm_alignr_epi8(four, earlier, 12));

		repeats |= (uint64_t)_mm_movemask_ps(_mm_castsi128_ps(same)) << at;
		earlier = four;
	}
	return ~repeats;
}

uint32_t trie_node_make(struct node_pool *pool, const uint8_t *key, unsigned depth, uint16_t cover,
                        const uint32_t slots[NODE_SLOTS])
{
	struct trie_node head = {.depth = depth}, *node;
	unsigned runs = 0;
	uint32_t offset;

	memcpy(head.key, key, depth);
	for (size_t word = 0; word < NODE_SLOTS / 64; word++) {
		head.runs_before[word] = runs;
		head.run_starts[word] =
			changes_in(&slots[64 * word], word > 0 ? slots[64 * word - 1] : cover);
		runs += __builtin_popcountll(head.run_starts[word]);
	}
	offset = node_pool_take(pool, size_for(runs));
	if (offset == 0)
		return 0;
	node = memcpy(pool->base + offset, &head, offsetof(struct trie_node, entries));
	node->entries[runs = 0] = cover;
	for (size_t word = 0; word < NODE_SLOTS / 64; word++) {
		for (uint64_t starts = head.run_starts[word]; starts != 0; starts &= starts - 1)
			node->entries[++runs] = slots[64 * word + __builtin_ctzll(starts)];
	}
	return offset;
}

void trie_node_free(void *pool, void *node)
{
	const struct trie_node *old = node;
	struct node_pool *nodes = pool;

	node_pool_give(nodes, (uint8_t *)node - nodes->base,
	               size_for(old->runs_before[3] + __builtin_popcountll(old->run_starts[3])));
}
