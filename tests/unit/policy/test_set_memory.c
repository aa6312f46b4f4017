/* What sets do when memory runs out. */
#include <errno.h>

#include "policy/set_model.h"
#include "support/failing_memory.h"

TestSuite(set_memory, .init = set_rig_open, .fini = set_rig_close);

/* Changes a set and the model until the set has `count` elements. Returns false if it fails. */
static bool resize(struct set *set, struct set_model *model, struct random *random, size_t count)
{
	while (model->elements.count != count) {
		bool adds = model->elements.count < count;
		struct set_element element =
			adds ? model_draw(model, random, 1000, false) : model->elements.items[0];
		int error = (adds ? set_add : set_remove)(set, &element);

		if (error != 0) {
			cr_assert_eq(error, -ENOMEM);
			return false;
		}
		(adds ? model_add : model_remove)(model, &element);
	}
	return true;
}

/* Takes a set through every form. Returns whether it got to the end. */
static bool live_a_life(struct set_shape shape)
{
	static const size_t sizes[] = {3, 128, 130, 300, 60, 2};
	struct set_model model = {.shape = shape}, committed = model;
	struct set *set = set_create(&shape, &set_reclaim);
	struct random random = random_seeded(1);
	const struct set_version *version = NULL;
	size_t step = 0;

	for (; set != NULL && step < RTE_DIM(sizes); step++) {
		const struct set_version *next =
			resize(set, &model, &random, sizes[step]) ? set_commit(set, 0) : NULL;

		if (next == NULL)
			break;
		version = next;
		free(committed.elements.items);
		committed = model_copy(&model);
	}
	reclaim_wait(&set_reclaim);
	for (unsigned burst = 0; version != NULL && burst < 8; burst++)
		model_compare(&committed, version, &random, 0);
	set_destroy(set);
	free(model.elements.items);
	free(committed.elements.items);
	return step == RTE_DIM(sizes);
}

Test(set_memory, whichever_allocation_fails_the_last_version_stays_right)
{
	const struct set_shape shapes[] = {shape_of("1", false), shape_of("4", true),
	                                   shape_of("11", true)};

	for (size_t i = 0; i < RTE_DIM(shapes); i++) {
		unsigned nth = 0;

		do
			countdown = ++nth;
		while (!live_a_life(shapes[i]));
		cr_assert_gt(countdown, 0, "a failure went unreported");
		cr_assert_gt(nth, 12);
		countdown = 0;
	}
}
