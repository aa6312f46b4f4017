/* Every kind of set against a plain list, while it grows, changes and shrinks. */
#include "policy/set_model.h"

TestSuite(set_churn, .init = set_rig_open, .fini = set_rig_close);

enum {
	OLD_VERSIONS = 4,
	LIFETIME = 200, /* in commits, at most */
};

struct churn {
	struct random random;
	struct set *set;
	struct set_model model;
	unsigned spread;
	bool is_ragged;
	uint64_t now;
	unsigned forms, most_indexes, hits; /* what the test has reached */

	unsigned old_count;
	struct {
		struct set_model model;
		const struct set_version *version;
	} old[OLD_VERSIONS];
};

static void change(struct churn *churn, bool adds)
{
	struct random *random = &churn->random;
	struct set_model *model = &churn->model;
	struct set_element element = model_draw(model, random, churn->spread, churn->is_ragged);

	if (model->elements.count > 0 && random_one_in(random, 8) == adds) {
		element = model->elements.items[random_below(random, model->elements.count)];
		element.value[0]++;
	}
	element.is_catch_all |= random_one_in(random, adds ? 400 : 20);
	if (model->shape.has_timeouts && random_one_in(random, 2))
		element.expires = churn->now + 2 + random_below(random, LIFETIME);
	else
		element.expires = SET_NEVER;
	RTE_VERIFY((adds ? set_add : set_remove)(churn->set, &element) == 0);
	(adds ? model_add : model_remove)(model, &element);
}

/* Compares the versions that were kept with the lists of their time, and lets them go. */
static void check_old_versions(struct churn *churn)
{
	for (unsigned i = 0; i < churn->old_count; i++) {
		model_compare(&churn->old[i].model, churn->old[i].version, &churn->random,
		              churn->now);
		free(churn->old[i].model.elements.items);
	}
	churn->old_count = 0;
	reclaim_wait(&set_reclaim);
}

/* An element that has expired leaves the list, so that later ones may overlap it. */
static void drop_expired(struct churn *churn)
{
	for (size_t i = churn->model.elements.count; i-- > 0;) {
		struct set_element element = churn->model.elements.items[i];

		if (element.expires > churn->now)
			continue;
		model_remove(&churn->model, &element);
		/* Ranks go by the real clock, by which it is still live. */
		if (churn->model.shape.field_count > 1)
			set_remove(churn->set, &element);
	}
}

static void commit(struct churn *churn)
{
	const struct set_version *version = set_commit(churn->set, ++churn->now);

	RTE_VERIFY(version != NULL);
	churn->forms |= 1 << version->form;
	if (version->form != SET_ROWS)
		churn->most_indexes =
			RTE_MAX(churn->most_indexes, set_large_of(version)->index_count);
	if (!churn->model.shape.has_timeouts &&
	    set_count(churn->set) != churn->model.elements.count)
		cr_assert_fail("%zu elements, not %zu", set_count(churn->set),
		               churn->model.elements.count);
	churn->hits += model_compare(&churn->model, version, &churn->random, churn->now);
	model_compare(&churn->model, version, &churn->random,
	              churn->now + random_below(&churn->random, LIFETIME));
	if (churn->old_count == OLD_VERSIONS)
		check_old_versions(churn);
	churn->old[churn->old_count].model = model_copy(&churn->model);
	churn->old[churn->old_count++].version = version;
	drop_expired(churn);
}

static void grow_and_shrink(struct churn *churn, size_t peak)
{
	const size_t *count = &churn->model.elements.count;

	churn->set = set_create(&churn->model.shape, &set_reclaim);
	churn->spread = 2 * peak;
	commit(churn);
	for (int grows = 1; grows >= 0; grows--) {
		while (grows ? *count < peak : *count > 0) {
			for (unsigned left = 1 + random_below(&churn->random, 2 + *count / 4);
			     left > 0; left--)
				change(churn, random_one_in(&churn->random, 8) != grows);
			commit(churn);
		}
	}
	set_destroy(churn->set);
	check_old_versions(churn);
}

/* Tries a key as a set and as a map, with and without timeouts, tiny and large. */
static void try_kind(const char *fields, bool has_intervals, enum set_form large_form)
{
	struct churn churn = {.random = random_seeded(strtoul(fields, NULL, 10)),
	                      .now = MODEL_EPOCH};

	for (unsigned variant = 0; variant < 4; variant++) {
		churn.model.shape = shape_of(fields, has_intervals);
		churn.model.shape.value_words =
			variant & 1 ? 1 + random_below(&churn.random, 4) : 0;
		churn.model.shape.has_timeouts = variant & 2;
		for (unsigned round = 0; round < 8; round++) {
			churn.is_ragged = round % 2;
			grow_and_shrink(&churn, 2 << round / 2 * 2);
		}
		churn.is_ragged = true;
		if (variant % 3 == 0)
			grow_and_shrink(&churn, 1300);
	}
	free(churn.model.elements.items);
	cr_assert_eq(churn.forms, 1u << SET_ROWS | 1u << large_form);
	cr_assert_gt(churn.hits, 10000);
	cr_assert_geq(churn.most_indexes, has_intervals ? 2 : 0);
}

Test(set_churn, exact_keys_of_one_word)
{
	try_kind("1", false, SET_HASH);
}

Test(set_churn, exact_keys_of_several_words)
{
	try_kind("41", false, SET_HASH);
	try_kind("4444", false, SET_HASH);
}

Test(set_churn, intervals_of_one_word)
{
	try_kind("1", true, SET_SORTED);
}

Test(set_churn, intervals_of_four_words)
{
	try_kind("4", true, SET_SORTED);
}

Test(set_churn, concatenated_intervals)
{
	try_kind("11", true, SET_BOXES);
	try_kind("1441", true, SET_BOXES);
	try_kind("4444", true, SET_BOXES);
}
