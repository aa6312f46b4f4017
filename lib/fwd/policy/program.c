/* Compiles a ruleset for one family: every chain's rules, and then the order of the base chains. */
#include "fwd/policy/program.h"

#include <errno.h>
#include <stdlib.h>

#include "fwd/policy/hooks.h"
#include "fwd/policy/rule_compiler.h"
#include "fwd/policy/state_rules.h"

static int compare_slots(uint32_t one, uint32_t other)
{
	return (one > other) - (one < other);
}

static int compare_chains(const void *a, const void *b)
{
	return compare_slots((*(const struct chain *const *)a)->slot,
	                     (*(const struct chain *const *)b)->slot);
}

static int compare_slot_to_chain(const void *slot, const void *chain)
{
	return compare_slots(*(const uint32_t *)slot, ((const struct compiled_chain *)chain)->slot);
}

long program_find_chain(const struct program *program, uint32_t slot)
{
	const struct compiled_chain *chains = program->chains.items;
	const struct compiled_chain *found = bsearch(&slot, chains, program->chains.count,
	                                             sizeof(*chains), compare_slot_to_chain);

	return found != NULL ? found - chains : -1;
}

static bool sees_family(const struct chain *chain, enum ip_family family)
{
	return chain->family == NFPROTO_NETDEV || chain->family == NFPROTO_INET ||
	       chain->family == (family == IPV4 ? NFPROTO_IPV4 : NFPROTO_IPV6);
}

/* Numbers the family's chains, so that a jump can name one that is not compiled yet. */
static int list_chains(struct program *program, const struct reach *reach, enum ip_family family)
{
	const struct ruleset *ruleset = reach->ruleset;
	size_t count = 0;

	for (size_t at = 0; at < ruleset->chains.count; at++) {
		if (sees_family(&ruleset->chains.items[at], family))
			reach->chains[count++] = &ruleset->chains.items[at];
	}
	qsort(reach->chains, count, sizeof(const struct chain *), compare_chains);
	for (size_t at = 0; at < count; at++) {
		if (!array_push(&program->chains,
		                (struct compiled_chain){.slot = reach->chains[at]->slot}))
			return -ENOMEM;
	}
	return 0;
}

static int compile_chain(struct rule_compiler *compiler, struct compiled_chain *compiled,
                         slow_rule_listener *listener, void *context)
{
	struct program *program = compiler->program;

	compiled->first_rule = program->rules.count;
	for (size_t at = 0; at < compiler->chain->rules.count; at++) {
		const struct rule *rule = &compiler->chain->rules.items[at];
		struct compiled_rule steps = {rule->slot, .first_step = program->steps.count};
		const char *why = compile_rule(compiler, rule);

		if (why != NULL)
			listener(context, rule->slot, why);
		steps.end_step = program->steps.count;
		if (compiler->is_out_of_memory ||
		    (steps.end_step > steps.first_step && !array_push(&program->rules, steps)))
			return -ENOMEM;
	}
	compiled->end_rule = program->rules.count;
	compiled->end_state_rule = state_rules_end(program, compiled);
	if (classifiers_add(program, compiled) != 0)
		return -ENOMEM;
	for (uint32_t at = compiled->first_rule; at < compiled->end_rule; at++) {
		struct compiled_rule *rule = &program->rules.items[at];
		const struct step *first = &program->steps.items[rule->first_step];

		rule->is_selective = rule->classifier == NULL &&
		                     rule->first_step < rule->end_step &&
		                     first->kind == STEP_RANGE &&
		                     first->subject == SUBJECT_PACKET && !first->is_inverted &&
		                     !first->punts_failures && first->field != FIELD_PROTOCOL;
	}
	return 0;
}

static bool has_base_chains(const struct program *program)
{
	size_t count = 0;

	for (int place = 0; place < PLACES; place++)
		count += program->places[place].count;
	return count > 0;
}

static void report_ties(const struct program *program, slow_rule_listener *listener, void *context)
{
	for (int place = 0; place < PLACES; place++) {
		for (size_t at = 0; at < program->places[place].count; at++) {
			const struct base_chain *base = &program->places[place].items[at];
			const uint32_t slot = program->chains.items[base->chain].slot;

			if (base->tie == TIE_CHAIN)
				listener(
					context, slot,
					"a chain of another table has the same priority, and their order is unknown; give each its own");
			else if (base->tie == TIE_TRANSLATION && !base->is_nat &&
			         program->needs.translates)
				listener(
					context, slot,
					"it has the priority of NAT, and their order is unknown; give it another");
		}
	}
}

static void add_common_fields(struct program *program)
{
	program->fields[FIELD_OF_LENGTH].kind = FIELD_LENGTH;
	program->fields[FIELD_OF_TRANSPORT_SIZE].kind = FIELD_TRANSPORT_SIZE;
	for (int attribute = 0; attribute < IFACE_ATTRIBUTES; attribute++) {
		program->fields[FIELDS_OF_IN + attribute] =
			(struct field){FIELD_IFACE, SUBJECT_IN, .offset = attribute};
		program->fields[FIELDS_OF_OUT + attribute] =
			(struct field){FIELD_IFACE, SUBJECT_OUT, .offset = attribute};
	}
	program->field_count = COMMON_FIELDS;
}

int program_compile(const struct ruleset *ruleset, enum ip_family family,
                    slow_rule_listener *listener, void *context, struct program **compiled)
{
	struct program *program = calloc(1, sizeof(*program));
	struct reach reach = {ruleset, program,
	                      calloc(ruleset->chains.count + 1, sizeof(const struct chain *))};
	struct rule_compiler compiler = {program, ruleset, .family = family};
	int result = -ENOMEM;

	if (program != NULL && reach.chains != NULL) {
		add_common_fields(program);
		program->may_read_later_fragments = ruleset->may_read_later_fragments;
		program->needs.reassembles = ruleset->is_conntrack_on[family];
		result = list_chains(program, &reach, family);
	}
	for (size_t at = 0; result == 0 && at < program->chains.count; at++) {
		compiler.chain = reach.chains[at];
		result = compile_chain(&compiler, &program->chains.items[at], listener, context);
	}
	result = result ?: program_hook_chains(program, &reach);
	if (result == 0)
		report_ties(program, listener, context);
	free(reach.chains);
	if (result != 0 || !(has_base_chains(program) || program->needs.tracks)) {
		program_destroy(program);
		program = NULL;
	}
	*compiled = program;
	return result;
}

void program_destroy(struct program *program)
{
	if (program == NULL)
		return;
	for (int place = 0; place < PLACES; place++) {
		for (size_t at = 0; at < program->places[place].count; at++)
			free(program->places[place].items[at].ifindexes.items);
		free(program->places[place].items);
	}
	for (size_t at = 0; at < program->rules.count; at++)
		classifier_destroy(program->rules.items[at].classifier);
	free(program->chains.items);
	free(program->rules.items);
	free(program->steps.items);
	free(program->wide_ranges.items);
	free(program->any_ranges.items);
	free(program->set_steps.items);
	free(program);
}

struct conntrack_needs program_needs(const struct program *program)
{
	return program != NULL ? program->needs : (struct conntrack_needs){0};
}

#define ARRAY_BYTES(array) ((array).room * sizeof(*(array).items))

size_t program_bytes(const struct program *program)
{
	size_t bytes;

	if (program == NULL)
		return 0;
	bytes = sizeof(*program) + ARRAY_BYTES(program->chains) + ARRAY_BYTES(program->rules) +
	        ARRAY_BYTES(program->steps) + ARRAY_BYTES(program->wide_ranges) +
	        ARRAY_BYTES(program->any_ranges) + ARRAY_BYTES(program->set_steps);
	for (size_t at = 0; at < program->rules.count; at++) {
		const struct classifier *classifier = program->rules.items[at].classifier;

		bytes += classifier != NULL ? classifier->bytes : 0;
	}
	return bytes;
}
