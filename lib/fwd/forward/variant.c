#include <string.h>

#include "fwd/forward/forward.h"

static bool has_avx2(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	       __builtin_cpu_supports("bmi2");
}

const struct forward_variant *forward_variant_find(const char *name)
{
	static const struct forward_variant fastest_first[] = {
		{"avx2", forward_burst_avx2, select_packets_avx2, filter_replies_avx2},
		{"baseline", forward_burst_baseline, select_packets_baseline,
	         filter_replies_baseline},
		{"scalar", forward_burst_scalar, select_packets_baseline, filter_replies_baseline},
	};

	for (size_t i = has_avx2() ? 0 : 1; i < RTE_DIM(fastest_first); i++) {
		if (name == NULL || strcmp(name, fastest_first[i].name) == 0)
			return &fastest_first[i];
	}
	return NULL;
}
