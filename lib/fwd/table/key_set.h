/* The keys of a branch's entries, as bits. It starts zeroed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	KEY_WORDS = 3 * 256 / 64
};

struct key_set {
	uint16_t before[KEY_WORDS]; /* how many keys the earlier words have */
	uint64_t words[KEY_WORDS];
};

static inline bool key_set_has(const struct key_set *set, unsigned key)
{
	return set->words[key / 64] >> key % 64 & 1;
}

/* How many keys are lower. */
static inline unsigned key_set_rank(const struct key_set *set, unsigned key)
{
	return set->before[key / 64] +
	       __builtin_popcountll(set->words[key / 64] & ((UINT64_C(1) << key % 64) - 1));
}

static inline void key_set_toggle(struct key_set *set, unsigned key)
{
	int step = key_set_has(set, key) ? -1 : 1;

	set->words[key / 64] ^= UINT64_C(1) << key % 64;
	for (unsigned word = key / 64 + 1; word < KEY_WORDS; word++)
		set->before[word] += step;
}
