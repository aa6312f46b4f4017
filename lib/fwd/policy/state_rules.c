#include "fwd/policy/state_rules.h"

#include <linux/netfilter/nf_conntrack_common.h>

/* Whether these bits of a field follow from `ct state` alone. */
static bool are_of_state(const struct program *program, unsigned number, uint32_t bits)
{
	for (; program->fields[number].kind == FIELD_DERIVED;
	     number = program->fields[number].parent) {
		const struct derivation *derivation = &program->fields[number].derivation;

		bits = (derivation->is_reversed ? __builtin_bswap32(bits) : bits) &
		       derivation->mask;
		bits = bits >> derivation->rotation | bits << (32 - derivation->rotation) % 32;
	}
	if (program->fields[number].kind == FIELD_XT_STATE)
		return (bits & IPS_NAT_MASK << XT_STATE_NAT_SHIFT) == 0;
	return number == FIELD_CT && (bits & ~CT_STATE_BITS) == 0;
}

static bool looks_up_state(const struct program *program, const struct set_step *lookup)
{
	return lookup->key_words == 1 && lookup->results == 0 && !lookup->has_timeouts &&
	       are_of_state(program, lookup->keys[0], UINT32_MAX);
}

static bool goes_by_state(const struct program *program, const struct step *step)
{
	switch (step->kind) {
	case STEP_RANGE:
		return are_of_state(program, step->field, step->range.mask);
	case STEP_LOOKUP:
	case STEP_VERDICT_MAP:
		return looks_up_state(program, &program->set_steps.items[step->index]);
	case STEP_TRAIT:
		return step->index == TRAIT_CT_KNOWN;
	default:
		return step->kind == STEP_COUNT || step->kind == STEP_VERDICT;
	}
}

uint32_t state_rules_end(const struct program *program, const struct compiled_chain *chain)
{
	for (uint32_t at = chain->first_rule; at < chain->end_rule; at++) {
		const struct compiled_rule *rule = &program->rules.items[at];

		for (uint32_t step = rule->first_step; step < rule->end_step; step++) {
			if (!goes_by_state(program, &program->steps.items[step]))
				return at;
		}
	}
	return chain->end_rule;
}
