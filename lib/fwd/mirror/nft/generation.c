#include "fwd/mirror/nft/generation.h"

#include <errno.h>
#include <stdlib.h>

#include "fwd/mirror/nft/definition.h"

/* Spreads marks from base chains to all that they can lead to. A chain keeps its first mark. */
struct reach_walk {
	const struct draft *draft;
	uint8_t mark, *marks; /* by place; 0 is none */
	uint32_t *places;     /* of chains, by slot */
	uint32_t *waiting;
	size_t waiting_count;
	bool *is_set_walked;
};

/* The mark that a chain starts with. */
typedef uint8_t mark_function(const struct draft *draft, size_t place);

enum chain_use {
	USE_FILTER = 1,
	USE_NAT,
};

static void visit(struct reach_walk *walk, uint32_t place)
{
	if (walk->marks[place] == 0) {
		walk->marks[place] = walk->mark;
		walk->waiting[walk->waiting_count++] = place;
	}
}

static void visit_targets(struct reach_walk *walk, uint32_t set_place)
{
	const struct ruleset *ruleset = &walk->draft->ruleset;
	const struct ruleset_set *set = &ruleset->sets.items[set_place];

	if (!set->gives_verdicts || walk->is_set_walked[set_place])
		return;
	walk->is_set_walked[set_place] = true;
	for (size_t i = 0; i < set->targets.count; i++)
		visit(walk, walk->places[set->targets.items[i]]);
	for (size_t i = 0; set->may_change && i < ruleset->chains.count; i++) {
		if (ruleset->chains.items[i].table == set->table &&
		    ruleset->chains.items[i].hook == CHAIN_REGULAR)
			visit(walk, i);
	}
}

static void walk_rule(struct reach_walk *walk, const struct rule *rule)
{
	for (size_t i = 0; i < rule->expressions.count; i++) {
		const struct expression *expression = &rule->expressions.items[i];

		if (expression->kind == EXPRESSION_LOOKUP)
			visit_targets(walk, expression->lookup.set);
		else if (expression->kind == EXPRESSION_VERDICT &&
		         rule_verdict_chain(expression->verdict) != NO_SLOT)
			visit(walk, walk->places[rule_verdict_chain(expression->verdict)]);
	}
}

static void spread(struct reach_walk *walk, mark_function *first_mark, uint8_t mark)
{
	const struct draft *draft = walk->draft;

	walk->mark = mark;
	for (size_t i = 0; i < draft->chains.count; i++) {
		if (first_mark(draft, i) == mark)
			visit(walk, i);
	}
	while (walk->waiting_count > 0) {
		const struct chain *chain =
			&draft->ruleset.chains.items[walk->waiting[--walk->waiting_count]];

		for (size_t i = 0; i < chain->rules.count; i++)
			walk_rule(walk, &chain->rules.items[i]);
	}
}

static uint8_t base_reach(const struct draft *draft, size_t place)
{
	return definition_base_reach(draft->chains.items[place]);
}

static void find_reaches(struct reach_walk *walk)
{
	const struct draft *draft = walk->draft;

	spread(walk, base_reach, GAP_ALL);
	spread(walk, base_reach, GAP_LOCAL);
	for (size_t i = 0; i < draft->chains.count; i++) {
		draft->chains.items[i]->reach = walk->marks[i];
		draft->chains.items[i]->is_compiled = true;
	}
}

static uint8_t base_use(const struct draft *draft, size_t place)
{
	const struct chain *chain = &draft->ruleset.chains.items[place];

	if (chain->hook == CHAIN_REGULAR)
		return 0;
	return chain->is_nat ? USE_NAT : USE_FILTER;
}

static void find_nat_rules(struct reach_walk *walk, const struct firewall_report *report)
{
	const struct draft *draft = walk->draft;

	memset(walk->marks, 0, draft->chains.count);
	memset(walk->is_set_walked, 0, draft->sets.count * sizeof(*walk->is_set_walked));
	spread(walk, base_use, USE_FILTER);
	spread(walk, base_use, USE_NAT);
	for (size_t i = 0; i < draft->chains.count; i++) {
		const struct chain *chain = &draft->ruleset.chains.items[i];

		for (size_t at = 0; walk->marks[i] == USE_NAT && at < chain->rules.count; at++) {
			struct firewall_entry *entry = (struct firewall_entry *)firewall_entry_at(
				report, chain->rules.items[at].slot);

			if (entry != NULL)
				entry->is_nat = true;
		}
	}
}

static int walk_chains(const struct generation *generation, size_t slot_count)
{
	const struct draft *draft = &generation->draft;
	struct reach_walk walk = {
		.draft = draft,
		.marks = calloc(draft->chains.count + 1, sizeof(*walk.marks)),
		.places = calloc(slot_count, sizeof(*walk.places)),
		.waiting = calloc(draft->chains.count + 1, sizeof(*walk.waiting)),
		.is_set_walked = calloc(draft->sets.count + 1, sizeof(*walk.is_set_walked)),
	};
	bool has_memory = walk.marks != NULL && walk.places != NULL && walk.waiting != NULL &&
	                  walk.is_set_walked != NULL;

	if (has_memory && draft->chains.count > 0) {
		for (size_t i = 0; i < draft->chains.count; i++)
			walk.places[draft->chains.items[i]->item.slot] = i;
		find_reaches(&walk);
		find_nat_rules(&walk, &generation->report);
	}
	free(walk.marks);
	free(walk.places);
	free(walk.waiting);
	free(walk.is_set_walked);
	return has_memory ? 0 : -ENOMEM;
}

static int index_entries(struct generation *generation, size_t slot_count)
{
	struct firewall_report *report = &generation->report;

	report->entries = generation->draft.entries.items;
	report->count = generation->draft.entries.count;
	report->slot_count = slot_count;
	report->places = calloc(slot_count, sizeof(*report->places));
	if (report->places == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < report->count; i++) {
		report->places[report->entries[i].slot] = i + 1;
		generation->rules += report->entries[i].kind == FIREWALL_RULE;
		generation->has_counters |= report->entries[i].has_counter;
	}
	return 0;
}

static void note_slow_rule(void *context, uint32_t slot, const char *why)
{
	struct generation *generation = context;
	struct firewall_entry *entry =
		(struct firewall_entry *)firewall_entry_at(&generation->report, slot);

	/* A connection's first packet is Linux's anyway, so a NAT rule slows nothing. */
	if (entry == NULL || entry->slow != NULL || entry->is_nat)
		return;
	entry->slow = draft_keep_text(&generation->draft, why) ?: "fwd lacks a part of it";
	generation->slow_rules++;
}

int generation_create(struct catalog *catalog, const struct draft_source *source,
                      struct generation **created)
{
	struct generation *generation = calloc(1, sizeof(*generation));
	int result;

	if (generation == NULL)
		return -ENOMEM;
	result = draft_read(&generation->draft, catalog, source)
	                 ?: index_entries(generation, catalog->slot_count)
	                 ?: walk_chains(generation, catalog->slot_count);
	for (int family = 0; result == 0 && family < IP_FAMILIES; family++)
		result = program_compile(&generation->draft.ruleset, family, note_slow_rule,
		                         generation, &generation->programs[family]);
	draft_free_ruleset(&generation->draft);
	if (result != 0)
		generation_destroy(NULL, generation);
	else
		*created = generation;
	return result;
}

void generation_destroy(void *owner __rte_unused, void *object)
{
	struct generation *generation = object;

	for (int family = 0; family < IP_FAMILIES; family++) {
		if (generation->programs[family] != NULL)
			program_destroy(generation->programs[family]);
	}
	draft_free(&generation->draft);
	free(generation->report.places);
	free(generation);
}
