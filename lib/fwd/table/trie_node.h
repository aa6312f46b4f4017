/*
 * One step of a lookup past the 24th bit: 256 entries, chosen by one byte of the address, stored
 * as runs of equal entries. Bytes on which no route branches are skipped and checked against
 * `key` instead. A node never changes once workers can reach it.
 *
 * An entry is a nexthop, or the offset of another node in the node pool.
 */
#pragma once

#include <emmintrin.h>
#include <stdbool.h>

#include "fwd/table/node_pool.h"

enum {
	NODE_SLOTS = 256
};

struct trie_node {
	uint8_t key[15]; /* the first `depth` bytes of every address that belongs here */
	uint8_t depth;
	uint64_t run_starts[NODE_SLOTS / 64]; /* a bit for each slot that differs from the last */
	uint8_t runs_before[NODE_SLOTS / 64];
	/*
	 * The covering route's nexthop, for a mismatched key and slots before any run; then the
	 * runs.
	 */
	uint32_t entries[];
};

static inline bool entry_is_node(uint32_t entry)
{
	return entry >= NODE_OFFSET_MIN;
}

/* The entry for `address`, at which sixteen bytes must be readable, whatever its family. */
static inline const uint32_t *trie_node_place(const struct trie_node *node, const uint8_t *address)
{
	unsigned depth = node->depth, slot = address[depth], word = slot / 64;
	unsigned run = node->runs_before[word] +
	               __builtin_popcountll(node->run_starts[word] << (~slot % 64));
	unsigned equal = _mm_movemask_epi8(_mm_cmpeq_epi8(
		_mm_load_si128((const __m128i *)node), _mm_loadu_si128((const __m128i *)address)));
	unsigned strays = (equal + 1) & ((1u << depth) - 1);

	/* All ones if the first `depth` bytes are equal, with no branch. */
	return &node->entries[run & ((strays - 1) >> 16)];
}

/* Returns the new node's offset, or 0 if memory has run out. */
uint32_t trie_node_make(struct node_pool *pool, const uint8_t *key, unsigned depth, uint16_t cover,
                        const uint32_t slots[NODE_SLOTS]);

/* A reclaim_function. */
void trie_node_free(void *pool, void *node);
