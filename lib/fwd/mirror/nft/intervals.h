/*
 * Pairs the boundaries in which Linux keeps a set of intervals that is no concatenation.
 *
 * A key belongs to the nearest boundary at or below it, and is in the set if that is a start. An
 * end is thus the first key outside. nft gives every start an end, but for one that reaches the
 * highest key or, in an anonymous set, the next start; and it puts an end at zero. Messages give
 * boundaries in any order, so they are gathered in runs of additions or of removals.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/policy/set.h"

enum {
	BOUNDARY_WORDS = 4
};

struct boundary {
	uint32_t key[BOUNDARY_WORDS], value[SET_VALUE_WORDS_MAX];
	uint64_t expires;
	bool is_end;
};

/* It starts zeroed. */
struct intervals {
	ARRAY(struct boundary) run;
	bool run_removes;

	size_t count;                     /* expired ones too */
	bool has_catch_all;               /* for the owner to keep */
	uint32_t highest[BOUNDARY_WORDS]; /* no boundary is above it */
	bool is_irregular;                /* a change of one pair may change its neighbours */
};

/*
 * Both return 0, -ENOMEM, or -ESTALE if the outcome depends on boundaries from earlier runs, which
 * are not kept. The set must then be read again.
 */
int intervals_gather(struct intervals *intervals, struct set *set, const struct set_shape *shape,
                     const struct boundary *boundary, bool removes);
int intervals_apply(struct intervals *intervals, struct set *set, const struct set_shape *shape);
