/* A set as a plain list, the elements to try it with, and the comparison with the real one. */
#pragma once

#include <criterion/criterion.h>

#include "fwd/base/array.h"
#include "policy/set_column.h"
#include "support/random.h"

/* Later than clock_now() will ever be. Tests' clocks start here. */
#define MODEL_EPOCH (UINT64_C(1) << 62)

struct set_model {
	struct set_shape shape;
	ARRAY(struct set_element) elements; /* in the order that they were added */
};

extern struct reclaim set_reclaim; /* with one reader */

/* For a suite's `init` and `fini`. */
void set_rig_open(void);
void set_rig_close(void);

/* `fields` has a digit for each field: its words. */
struct set_shape shape_of(const char *fields, bool has_intervals);

void model_add(struct set_model *model, const struct set_element *element);
void model_remove(struct set_model *model, const struct set_element *element);
struct set_model model_copy(const struct set_model *model);

/*
 * Draws an element that the model may take. Its words are mostly among `spread` values, so that
 * elements meet, and its intervals are prefixes unless `is_ragged`.
 */
struct set_element model_draw(const struct set_model *model, struct random *random, unsigned spread,
                              bool is_ragged);

/* Looks up a burst of keys in and beside elements, in both instruction sets. Returns the hits. */
unsigned model_compare(const struct set_model *model, const struct set_version *version,
                       struct random *random, uint64_t now);
