/* Looks a column of keys up in a set. It is compiled for each instruction set. */
#pragma once

#include "fwd/base/simd.h"
#include "fwd/policy/set.h"

struct set_query {
	const uint32_t *const *keys; /* a column for each word */
	column_t *values;            /* likewise, for a map's answers; or NULL */
	size_t count;                /* lanes past it may hold anything */
	uint64_t now;                /* read only if the set has timeouts */
};

/* Returns those of `packets` whose key is in the set. Other lanes of `values` may get anything. */
static inline uint64_t set_lookup(const struct set_version *set, const struct set_query *query,
                                  uint64_t packets);
