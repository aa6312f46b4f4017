#include "policy/set_model.h"

struct reclaim set_reclaim;

void set_rig_open(void)
{
	cr_assert_eq(reclaim_init(&set_reclaim, 1), 0);
}

void set_rig_close(void)
{
	reclaim_wait(&set_reclaim);
	reclaim_destroy(&set_reclaim);
}

struct set_shape shape_of(const char *fields, bool has_intervals)
{
	struct set_shape shape = {.has_intervals = has_intervals};

	for (; *fields != '\0'; fields++) {
		shape.field_words[shape.field_count++] = *fields - '0';
		shape.key_words += *fields - '0';
	}
	return shape;
}

static int compare_words(const uint32_t *a, const uint32_t *b, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (a[i] != b[i])
			return a[i] < b[i] ? -1 : 1;
	}
	return 0;
}

/* Whether an element has some key from `low` to `high`. */
static bool meets(const struct set_shape *shape, const struct set_element *element,
                  const uint32_t *low, const uint32_t *high)
{
	for (unsigned field = 0, at = 0; field < shape->field_count; field++) {
		unsigned words = shape->field_words[field];

		if (compare_words(&high[at], &element->low[at], words) < 0 ||
		    compare_words(&low[at], &element->high[at], words) > 0)
			return false;
		at += words;
	}
	return !element->is_catch_all;
}

static struct set_element *find_same(const struct set_model *model, const struct set_element *like)
{
	for (size_t i = 0; i < model->elements.count; i++) {
		struct set_element *element = &model->elements.items[i];

		if (element->is_catch_all == like->is_catch_all &&
		    (like->is_catch_all ||
		     (compare_words(element->low, like->low, model->shape.key_words) == 0 &&
		      compare_words(element->high, like->high, model->shape.key_words) == 0)))
			return element;
	}
	return NULL;
}

void model_add(struct set_model *model, const struct set_element *element)
{
	struct set_element *old = find_same(model, element);

	if (old != NULL)
		*old = *element;
	else
		RTE_VERIFY(array_push(&model->elements, *element));
}

void model_remove(struct set_model *model, const struct set_element *element)
{
	struct set_element *old = find_same(model, element);

	if (old != NULL)
		memmove(old, old + 1,
		        (model->elements.items + --model->elements.count - old) * sizeof(*old));
}

struct set_model model_copy(const struct set_model *model)
{
	struct set_model copy = {.shape = model->shape};

	for (size_t i = 0; i < model->elements.count; i++)
		RTE_VERIFY(array_push(&copy.elements, model->elements.items[i]));
	return copy;
}

static const struct set_element *model_lookup(const struct set_model *model, const uint32_t *key,
                                              uint64_t now)
{
	const struct set_element *catch_all = NULL;

	for (size_t i = 0; i < model->elements.count; i++) {
		const struct set_element *element = &model->elements.items[i];

		if (now >= element->expires)
			continue;
		if (meets(&model->shape, element, key, key))
			return element;
		if (element->is_catch_all)
			catch_all = element;
	}
	return catch_all;
}

/* Words cluster where unsigned and signed numbers wrap. */
static uint32_t draw_word(struct random *random, unsigned spread)
{
	if (random_one_in(random, 16))
		return random_next(random);
	return random_below(random, 2) * SET_SIGN + random_below(random, spread) - spread / 2;
}

static void draw_field(struct random *random, unsigned spread, bool is_ragged, unsigned words,
                       uint32_t *low, uint32_t *high)
{
	unsigned split = random_below(random, words);
	uint32_t width =
		random_one_in(random, 32) ? draw_word(random, spread) : random_below(random, 4);

	for (unsigned word = 0; word < split; word++)
		low[word] = high[word] = draw_word(random, 2);
	low[split] = draw_word(random, spread);
	high[split] = low[split] + RTE_MIN(width, UINT32_MAX - low[split]);
	for (unsigned word = split + 1; word < words; word++) {
		low[word] = is_ragged ? draw_word(random, 4) : 0;
		high[word] = is_ragged ? draw_word(random, 4) : UINT32_MAX;
	}
	if (compare_words(low, high, words) > 0)
		memcpy(high, low, words * sizeof(*low));
}

static bool is_refused(const struct set_model *model, const struct set_element *element)
{
	if (!model->shape.has_intervals || model->shape.field_count > 1)
		return false;
	for (size_t i = 0; i < model->elements.count; i++) {
		if (meets(&model->shape, &model->elements.items[i], element->low, element->high))
			return true;
	}
	return false;
}

struct set_element model_draw(const struct set_model *model, struct random *random, unsigned spread,
                              bool is_ragged)
{
	const struct set_shape *shape = &model->shape;
	struct set_element element = {.expires = SET_NEVER};

	for (unsigned field = 0, at = 0; field < shape->field_count; field++) {
		draw_field(random, spread, is_ragged, shape->field_words[field], &element.low[at],
		           &element.high[at]);
		at += shape->field_words[field];
	}
	if (!shape->has_intervals)
		memcpy(element.high, element.low, sizeof(element.low));
	/* Instead of an interval that Linux would refuse, one that it has. */
	if (is_refused(model, &element))
		element = model->elements.items[random_below(random, model->elements.count)];
	for (unsigned word = 0; word < shape->value_words; word++)
		element.value[word] = random_next(random);
	return element;
}

static void draw_key(const struct set_model *model, struct random *random, uint32_t *key)
{
	const struct set_element *near =
		model->elements.count > 0
			? &model->elements.items[random_below(random, model->elements.count)]
			: &(struct set_element){0};
	unsigned word = random_below(random, model->shape.key_words);

	for (unsigned field = 0, at = 0; field < model->shape.field_count; field++) {
		memcpy(&key[at], random_one_in(random, 2) ? &near->low[at] : &near->high[at],
		       model->shape.field_words[field] * sizeof(*key));
		at += model->shape.field_words[field];
	}
	if (random_one_in(random, 2))
		key[word] += random_below(random, 5) - 2;
	else if (random_one_in(random, 4))
		key[word] = draw_word(random, 64);
	else if (random_one_in(random, 8))
		memset(key, random_one_in(random, 2) ? 0 : 0xff, SET_KEY_WORDS_MAX * sizeof(*key));
}

struct burst {
	column_t keys[SET_KEY_WORDS_MAX];
	const struct set_element *answers[COLUMN_LENGTH];
	uint64_t packets, hits, now;
	size_t count;
};

/* The values overwrite the keys, as they do where a rule loads a register from a map. */
static void check(const struct set_model *model, const struct set_version *version,
                  set_column_lookup *lookup, const struct burst *wanted, bool wants_values)
{
	struct burst burst = *wanted;
	const uint32_t *keys[SET_KEY_WORDS_MAX];
	struct set_query query = {keys, wants_values ? burst.keys : NULL, burst.count, burst.now};
	uint64_t found;

	for (unsigned word = 0; word < SET_KEY_WORDS_MAX; word++)
		keys[word] = burst.keys[word];
	found = lookup(version, &query, burst.packets);
	if (found != burst.hits)
		cr_assert_fail("form %u, %u words: found %#lx, not %#lx", version->form,
		               model->shape.key_words, found, burst.hits);
	FOR_EACH_BIT(i, wants_values ? found : 0) {
		for (unsigned word = 0; word < model->shape.value_words; word++) {
			if (burst.keys[word][i] != burst.answers[i]->value[word])
				cr_assert_fail("form %u, %u words: a wrong value", version->form,
				               model->shape.key_words);
		}
	}
}

unsigned model_compare(const struct set_model *model, const struct set_version *version,
                       struct random *random, uint64_t now)
{
	struct burst burst = {.count = RTE_MIN(1 + random_below(random, 96), 64u), .now = now};
	unsigned sparseness = random_one_in(random, 2) ? 1 : 1 + random_below(random, 12);
	bool wants_values = !random_one_in(random, 4);

	for (size_t i = 0; i < COLUMN_LENGTH; i++) {
		uint32_t key[SET_KEY_WORDS_MAX] = {0};

		draw_key(model, random, key);
		for (unsigned word = 0; word < model->shape.key_words; word++)
			burst.keys[word][i] = key[word];
		if (i >= burst.count || !random_one_in(random, sparseness))
			continue;
		burst.answers[i] = model_lookup(model, key, now);
		burst.packets |= UINT64_C(1) << i;
		burst.hits |= (uint64_t)(burst.answers[i] != NULL) << i;
	}
	check(model, version, set_lookup_baseline, &burst, wants_values);
	check(model, version, best_set_lookup(), &burst, wants_values);
	return __builtin_popcountll(burst.hits);
}
