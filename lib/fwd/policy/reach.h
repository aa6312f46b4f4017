/* Which chains the packets of a hook can get to, and what the rules there may do. */
#pragma once

#include "fwd/policy/program.h"

enum chain_effect {
	EFFECT_CONNTRACK = 1 << 0, /* it reads or needs an entry */
	EFFECT_CHANGE = 1 << 1,    /* it changes what later rules see */
};

/* `chains` has the ruleset's chain for each of the program's. */
struct reach {
	const struct ruleset *ruleset;
	const struct program *program;
	const struct chain **chains;
};

/* The enum chain_effect bits of the chain's own rules. */
unsigned chain_effects(const struct chain *chain);

/* Those of the chain with this index and of all that it can lead to. Returns them, or -ENOMEM. */
int reach_effects(const struct reach *reach, uint32_t chain);
