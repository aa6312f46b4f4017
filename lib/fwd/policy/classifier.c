/* Finds the runs of rules that are worth a classifier, and takes their tests over. */
#include <errno.h>
#include <stdlib.h>

#include "fwd/policy/classes.h"
#include "fwd/policy/program.h"

enum {
	RUN_MIN = 48, /* fewer rules are as quickly tried in turn, on a whole slice */
	GAP_MAX = 8,  /* rules in a row that a run may have with no test for the classifier */
	WORD_BYTES = 4,
	/* Dimensions are numbered by their field and shift. The transport's size comes last. */
	SIZE_DIMENSION = (FIELD_PROTOCOL + 1) * WORD_BYTES,
	NO_DIMENSION,
};

struct rule_run {
	struct program *program;
	struct compiled_rule *rules;
	uint32_t count;
};

/* A field that a rule in the run could change, as DSCP or the mark, is no dimension. */
static unsigned dimension_of(const struct step *step)
{
	uint32_t mask = step->range.mask;
	unsigned byte;

	if (step->kind == STEP_TRANSPORT_BYTES)
		return SIZE_DIMENSION;
	if (step->kind != STEP_RANGE || step->field == FIELD_NETWORK ||
	    step->field > FIELD_PROTOCOL)
		return NO_DIMENSION;
	byte = __builtin_clz(mask) / 8;
	mask <<= 8 * byte;
	/* Only the mask of a prefix makes the matching values one interval. */
	return (~mask & (~mask + 1)) == 0 ? step->field * WORD_BYTES + byte : NO_DIMENSION;
}

/* The end of the tests that a rule begins with. They have no effect, so their order is free. */
static uint32_t end_of_tests(const struct program *program, const struct compiled_rule *rule)
{
	const struct step *steps = program->steps.items;
	uint32_t at = rule->first_step;

	while (at < rule->end_step && steps[at].kind <= LAST_TEST && !steps[at].punts_failures &&
	       (steps[at].kind != STEP_LOOKUP ||
	        program->set_steps.items[steps[at].index].results == 0))
		at++;
	return at;
}

/* The protocol and the size tell few rules apart. */
static bool is_selective(const struct program *program, const struct compiled_rule *rule)
{
	for (uint32_t at = rule->first_step, end = end_of_tests(program, rule); at < end; at++) {
		if (dimension_of(&program->steps.items[at]) < FIELD_PROTOCOL * WORD_BYTES)
			return true;
	}
	return false;
}

static struct interval_test interval_of(const struct step *step, uint32_t rule, unsigned shift)
{
	struct word_range range = step->range;
	uint64_t below, low, high;

	if (step->kind == STEP_TRANSPORT_BYTES)
		return (struct interval_test){rule, step->index, UINT32_MAX, false};
	below = (uint32_t) ~(range.mask << shift);
	low = (((uint64_t)range.low << shift) + below) & ~below;
	high = ((uint64_t)range.low + range.span) << shift | below;
	return (struct interval_test){rule, low, RTE_MIN(high, (uint64_t)UINT32_MAX),
	                              step->is_inverted};
}

/* Moves the run's tests of one dimension into the classifier. */
static int add_dimension(struct classifier *classifier, struct classes *classes,
                         struct rule_run run, unsigned number)
{
	struct dimension *dimension = &classifier->dimensions[classifier->dimension_count++];
	struct step *steps = run.program->steps.items;
	ARRAY(struct interval_test) tests = {0};
	int result = 0;

	*dimension = number == SIZE_DIMENSION
	                     ? (struct dimension){.field = FIELD_OF_TRANSPORT_SIZE}
	                     : (struct dimension){.field = number / WORD_BYTES,
	                                          .shift = 8 * (number % WORD_BYTES)};
	for (uint32_t index = 0; index < run.count; index++) {
		struct compiled_rule *rule = &run.rules[index];

		for (uint32_t at = rule->first_step, end = end_of_tests(run.program, rule);
		     at < end; at++) {
			if (dimension_of(&steps[at]) != number)
				continue;
			if (!array_push(&tests, interval_of(&steps[at], index, dimension->shift)))
				result = -ENOMEM;
			if (number == SIZE_DIMENSION)
				classifier->transport_bytes =
					RTE_MAX(classifier->transport_bytes, steps[at].index);
			steps[at] = steps[rule->first_step++];
		}
	}
	result = result
	                 ?: classes_add_dimension(classes, tests.items, tests.count,
	                                          &dimension->root);
	free(tests.items);
	return result;
}

/* The dimension that the run has most tests of, or NO_DIMENSION. */
static unsigned most_tested(struct rule_run run)
{
	uint32_t uses[NO_DIMENSION + 1] = {0};
	unsigned best = 0;

	for (const struct compiled_rule *rule = run.rules; rule < run.rules + run.count; rule++) {
		for (uint32_t at = rule->first_step, end = end_of_tests(run.program, rule);
		     at < end; at++)
			uses[dimension_of(&run.program->steps.items[at])]++;
	}
	for (unsigned number = 1; number < SIZE_DIMENSION; number++)
		best = uses[number] > uses[best] ? number : best;
	return uses[best] > 0 ? best : NO_DIMENSION;
}

static struct shortcut shortcut_of(const struct program *program, const struct compiled_rule *rule)
{
	const struct step *step = &program->steps.items[rule->first_step],
			  *end = &program->steps.items[rule->end_step];
	struct shortcut shortcut = {NO_SLOT, ACTION_PUNT};

	/* Later fragments take no shortcut. */
	if (step < end && step->kind == STEP_TRAIT && step->index == TRAIT_HAS_TRANSPORT)
		step++;
	if (step < end && step->kind == STEP_COUNT)
		shortcut.counter = step++->index;
	if (step + 1 != end || step->kind != STEP_VERDICT ||
	    (step->index != ACTION_ACCEPT && step->index != ACTION_DROP))
		return (struct shortcut){NO_SLOT, ACTION_PUNT};
	shortcut.verdict = rule_verdict(step->index, rule->slot);
	return shortcut;
}

static int classify_run(struct rule_run run)
{
	size_t size = sizeof(struct classifier) + (run.count + 1) * sizeof(struct shortcut);
	struct classifier *classifier = run.rules->classifier = calloc(1, size);
	struct classes classes = classes_for(run.count);
	unsigned number;
	int result = 0;

	if (classifier == NULL)
		return -ENOMEM;
	*classifier = (struct classifier){.rule_count = run.count, .bytes = size};
	while (result == 0 && classifier->dimension_count < DIMENSIONS_MAX &&
	       (number = most_tested(run)) != NO_DIMENSION)
		result = add_dimension(classifier, &classes, run, number);
	result = result ?: add_dimension(classifier, &classes, run, SIZE_DIMENSION)
	                           ?: classes_finish(&classes, classifier);
	classes_destroy(&classes);
	for (uint32_t index = 0; index < run.count; index++)
		classifier->shortcuts[index] = shortcut_of(run.program, &run.rules[index]);
	classifier->shortcuts[run.count].verdict = ACTION_CONTINUE;
	return result;
}

int classifiers_add(struct program *program, const struct compiled_chain *chain)
{
	struct compiled_rule *rules = program->rules.items;

	for (uint32_t first = chain->first_rule; first < chain->end_rule;) {
		uint32_t end = first, selective = 0, tests = 0;

		for (uint32_t at = first;
		     at < chain->end_rule && at - first < CLASSIFIER_RULES_MAX &&
		     at - end <= (selective > 0 ? GAP_MAX : 0);
		     at++) {
			tests += end_of_tests(program, &rules[at]) - rules[at].first_step;
			if (tests > CLASSES_TESTS_MAX)
				break;
			if (is_selective(program, &rules[at])) {
				selective++;
				end = at + 1;
			}
		}
		if (selective >= RUN_MIN &&
		    classify_run((struct rule_run){program, &rules[first], end - first}) != 0)
			return -ENOMEM;
		first = RTE_MAX(end, first + 1);
	}
	return 0;
}

void classifier_destroy(struct classifier *classifier)
{
	if (classifier == NULL)
		return;
	free(classifier->entries);
	free(classifier->bitmaps);
	free(classifier);
}
