/*
 * Finds the first rule of a long run that a packet matches, at a cost that hardly depends on their
 * number (Lakshman and Stiliadis, "High-speed policy-based packet forwarding", 1998).
 *
 * Each dimension is a field that the rules test. Its values fall into classes, and each class has
 * a bitmap of the rules that accept such a value. The AND of a packet's bitmaps has the rules that
 * it matches. A trie with a level for each byte leads from a value to its class.
 *
 * The tests that the classifier makes are taken out of the rules. What remains of a rule, be it
 * more tests or its verdict, runs only for the packets that the classifier sends there.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	CLASSIFIER_WORDS_MAX = 32,
	/* The bit after the last rule's is set in every bitmap, and stands for no match. */
	CLASSIFIER_RULES_MAX = 32 * CLASSIFIER_WORDS_MAX - 1,
	DIMENSIONS_MAX = 12,
	TRIE_NODE =
		0x8000, /* in an entry: it is the number of a node of 256 entries, not a class */
};

struct dimension {
	uint8_t field;
	uint8_t shift; /* to the left, so that its first byte is the word's highest */
	uint16_t root; /* an entry */
};

/* What becomes of a rule's packets, if nothing but a counter and a verdict is left of it. */
struct shortcut {
	uint32_t counter; /* a slot, or NO_SLOT */

	/* Accept, drop or continue, with the rule's own slot; or ACTION_PUNT: its steps must run.
	 */
	uint32_t verdict;
};

struct classifier {
	uint32_t rule_count;
	uint32_t words; /* of a bitmap: 8, 16 or 32 */

	/* The last dimension is the transport header's size, and rules out nothing from this on. */
	uint32_t transport_bytes;
	uint32_t dimension_count;
	struct dimension dimensions[DIMENSIONS_MAX + 1];

	/* The nodes. Before them, each class is its own entry, so a finished lookup can go on. */
	uint16_t *entries;
	uint32_t *bitmaps;
	size_t bytes;
	struct shortcut shortcuts[]; /* one more than there are rules */
};

struct program;
struct compiled_chain;

/* Gives each long run of the chain's rules a classifier. Returns 0 or -ENOMEM. */
int classifiers_add(struct program *program, const struct compiled_chain *chain);
void classifier_destroy(struct classifier *classifier);
