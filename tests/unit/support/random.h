/* Seeded randomness, so that a failure can be repeated. FWD_TEST_SEED tries other seeds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct random {
	uint64_t state;
};

static inline struct random random_seeded(uint64_t seed)
{
	const char *offset = getenv("FWD_TEST_SEED");

	return (struct random){seed + (offset != NULL ? strtoull(offset, NULL, 0) << 32 : 0)};
}

/* SplitMix64. */
static inline uint64_t random_next(struct random *random)
{
	uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static inline unsigned random_below(struct random *random, unsigned bound)
{
	return (random_next(random) >> 32) * bound >> 32;
}

static inline bool random_one_in(struct random *random, unsigned odds)
{
	return random_below(random, odds) == 0;
}

#define random_among(random, array) \
	((array)[random_below(random, sizeof(array) / sizeof(*(array)))])
