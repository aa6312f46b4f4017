/* set_lookup(), compiled for each instruction set. */
#pragma once

#include "fwd/policy/set_query.h"

typedef uint64_t set_column_lookup(const struct set_version *set, const struct set_query *query,
                                   uint64_t packets);

set_column_lookup set_lookup_baseline, set_lookup_avx2;

static inline set_column_lookup *best_set_lookup(void)
{
	bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");

	return has_avx2 ? set_lookup_avx2 : set_lookup_baseline;
}
