#include "fwd/policy/reach.h"

#include <errno.h>
#include <stdlib.h>

/* A search from one chain, breadth first. */
struct chain_search {
	const struct reach *reach;
	uint32_t *found;
	size_t count;
	bool *is_found;
	bool has_whole_table;
};

static unsigned effects_of(const struct expression *expression)
{
	switch (expression->kind) {
	case EXPRESSION_UNSUPPORTED:
		return expression->unsupported.may_use_conntrack ? EFFECT_CONNTRACK : 0;
	case EXPRESSION_CT:
	case EXPRESSION_CT_SET:
		return EFFECT_CONNTRACK;
	case EXPRESSION_NOTRACK:
	case EXPRESSION_META_SET:
	case EXPRESSION_PAYLOAD_SET:
		return EFFECT_CHANGE;
	default:
		return 0;
	}
}

unsigned chain_effects(const struct chain *chain)
{
	unsigned effects = 0;

	for (size_t index = 0; index < chain->rules.count; index++) {
		const struct rule *rule = &chain->rules.items[index];

		for (size_t at = 0; at < rule->expressions.count; at++)
			effects |= effects_of(&rule->expressions.items[at]);
	}
	return effects;
}

static void visit(struct chain_search *search, long chain)
{
	if (chain < 0 || search->is_found[chain])
		return;
	search->is_found[chain] = true;
	search->found[search->count++] = chain;
}

static void follow_map(struct chain_search *search, const struct ruleset_set *map)
{
	const struct reach *reach = search->reach;

	for (size_t at = 0; at < map->targets.count; at++)
		visit(search, program_find_chain(reach->program, map->targets.items[at]));
	if (!map->may_change || search->has_whole_table)
		return;
	search->has_whole_table = true;
	for (size_t index = 0; index < reach->program->chains.count; index++) {
		const struct chain *chain = reach->chains[index];

		if (chain->table == map->table && chain->hook == CHAIN_REGULAR)
			visit(search, (long)index);
	}
}

static void follow_rule(struct chain_search *search, const struct rule *rule)
{
	const struct reach *reach = search->reach;

	for (size_t at = 0; at < rule->expressions.count; at++) {
		const struct expression *expression = &rule->expressions.items[at];

		if (expression->kind == EXPRESSION_VERDICT &&
		    rule_verdict_action(expression->verdict) >= ACTION_JUMP)
			visit(search, program_find_chain(reach->program,
			                                 rule_verdict_chain(expression->verdict)));
		if (expression->kind == EXPRESSION_LOOKUP &&
		    reach->ruleset->sets.items[expression->lookup.set].gives_verdicts)
			follow_map(search, &reach->ruleset->sets.items[expression->lookup.set]);
	}
}

int reach_effects(const struct reach *reach, uint32_t chain)
{
	const size_t chains = reach->program->chains.count;
	struct chain_search search = {reach, .found = calloc(chains, sizeof(*search.found)),
	                              .is_found = calloc(chains, sizeof(*search.is_found))};
	int effects = -ENOMEM;

	if (search.found != NULL && search.is_found != NULL) {
		effects = 0;
		visit(&search, chain);
	}
	for (size_t next = 0; next < search.count; next++) {
		const struct chain *reached = reach->chains[search.found[next]];

		effects |= (int)chain_effects(reached);
		for (size_t index = 0; index < reached->rules.count; index++)
			follow_rule(&search, &reached->rules.items[index]);
	}
	free(search.found);
	free(search.is_found);
	return effects;
}
