/* One generation of the ruleset, compiled. Only the elements of its sets still change. */
#pragma once

#include "fwd/mirror/nft/draft.h"

struct generation {
	struct draft draft; /* without its ruleset */
	struct program *programs[IP_FAMILIES];
	struct firewall_report report;
	size_t rules, slow_rules;
	bool has_counters;
};

/* Returns as draft_read() does. It also tells each chain in the catalog what it reaches. */
int generation_create(struct catalog *catalog, const struct draft_source *source,
                      struct generation **created);

/* A reclaim_function. */
void generation_destroy(void *owner, void *object);
