#include "fwd/policy/hooks.h"

#include <errno.h>
#include <stdlib.h>

/* The priorities of Linux's own work, in both families. All NAT chains run at the last two. */
enum {
	PRIORITY_REASSEMBLY = -400,
	PRIORITY_TRACKING = -200,
	PRIORITY_DNAT = -100,
	PRIORITY_SNAT = 100,
};

struct hooked_chain {
	const struct chain *chain;
	uint32_t index;
	unsigned effects;
};

static int32_t running_priority(const struct chain *chain)
{
	if (!chain->is_nat)
		return chain->priority;
	return chain->hook == CHAIN_PREROUTING || chain->hook == CHAIN_OUTPUT ? PRIORITY_DNAT
	                                                                      : PRIORITY_SNAT;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_hooked(const void *a, const void *b)
{
	const struct chain *one = ((const struct hooked_chain *)a)->chain,
			   *other = ((const struct hooked_chain *)b)->chain;

	return COMPARE(one->hook, other->hook)
	               ?: COMPARE(running_priority(one), running_priority(other))
	                          ?: COMPARE(one->priority, other->priority)
	                                     ?: COMPARE(other->hooked, one->hooked);
}

static enum place place_in_prerouting(const struct chain *chain)
{
	if (chain->is_nat)
		return PLACE_DNAT;
	if (chain->priority < PRIORITY_REASSEMBLY)
		return PLACE_BEFORE_REASSEMBLY;
	if (chain->priority <= PRIORITY_TRACKING)
		return PLACE_BEFORE_TRACKING;
	return chain->priority < PRIORITY_DNAT ? PLACE_BEFORE_DNAT : PLACE_BEFORE_ROUTING;
}

static enum place place_of(const struct chain *chain)
{
	static const enum place places[] = {
		[CHAIN_INGRESS] = PLACE_INGRESS, [CHAIN_INPUT] = PLACE_INPUT,
		[CHAIN_FORWARD] = PLACE_FORWARD, [CHAIN_OUTPUT] = PLACE_OUTPUT,
		[CHAIN_EGRESS] = PLACE_EGRESS,
	};

	if (chain->hook == CHAIN_PREROUTING)
		return place_in_prerouting(chain);
	if (chain->hook == CHAIN_OUTPUT && chain->priority <= PRIORITY_TRACKING)
		return PLACE_RAW_OUTPUT;
	if (chain->hook == CHAIN_POSTROUTING)
		return chain->priority < PRIORITY_SNAT ? PLACE_BEFORE_SNAT : PLACE_AFTER_SNAT;
	return places[chain->hook];
}

/* Whether the two may run in either order for all that fwd knows, and one can tell. */
static bool are_tied(const struct hooked_chain *a, const struct hooked_chain *b)
{
	const struct chain *one = a->chain, *other = b->chain;

	return one->hook == other->hook && one->priority == other->priority &&
	       one->table != other->table && one->is_hooked_guessed && other->is_hooked_guessed &&
	       (a->effects | b->effects) & EFFECT_CHANGE;
}

static enum tie tie_of(const struct hooked_chain *hooked, const struct hooked_chain *end)
{
	const struct chain *chain = hooked->chain;
	const bool is_prerouting = chain->hook == CHAIN_PREROUTING;

	for (const struct hooked_chain *next = hooked + 1;
	     next < end && next->chain->priority == chain->priority; next++) {
		if (are_tied(hooked, next))
			return TIE_CHAIN;
	}
	if (is_prerouting && chain->priority == PRIORITY_TRACKING)
		return TIE_TRACKING;
	if (is_prerouting ? chain->priority == PRIORITY_DNAT
	                  : chain->hook == CHAIN_POSTROUTING && chain->priority == PRIORITY_SNAT)
		return TIE_TRANSLATION;
	return TIE_NONE;
}

static int add_base_chain(struct program *program, const struct hooked_chain *hooked, enum tie tie)
{
	const struct chain *chain = hooked->chain;
	struct base_chain base = {hooked->index, chain->is_nat, chain->drops_by_policy,
	                          chain->counts_policy, .tie = tie};
	bool has_room = true;

	for (size_t at = 0; at < chain->ifindexes.count; at++)
		has_room &= array_push(&base.ifindexes, chain->ifindexes.items[at]);
	if (has_room && array_push(&program->places[place_of(chain)], base))
		return 0;
	free(base.ifindexes.items);
	return -ENOMEM;
}

static bool sees_transit(const struct chain *chain)
{
	return chain->hook != CHAIN_INPUT && chain->hook != CHAIN_OUTPUT;
}

/*
 * A NAT chain runs only for a connection's first packet, and only while conntrack is on. For
 * transit that packet is Linux's, so fwd keeps just those that a service's first packet meets.
 */
static int hook_chain(struct program *program, const struct hooked_chain *hooked,
                      const struct hooked_chain *end)
{
	const struct chain *chain = hooked->chain;
	struct conntrack_needs *needs = &program->needs;

	if (chain->is_nat && !needs->reassembles)
		return 0;
	if (sees_transit(chain)) {
		program->filters_datagrams |= chain->hook != CHAIN_INGRESS;
		needs->tracks |= chain->is_nat || hooked->effects & EFFECT_CONNTRACK;
	}
	if (chain->is_nat && chain->hook != CHAIN_PREROUTING && chain->hook != CHAIN_INPUT)
		return 0;
	return add_base_chain(program, hooked, tie_of(hooked, end));
}

/* iptables makes all of a table's chains, also those that it leaves empty. */
static bool does_anything(const struct program *program, const struct chain *chain, size_t index)
{
	const struct compiled_chain *compiled = &program->chains.items[index];

	return chain->drops_by_policy || compiled->end_rule > compiled->first_rule;
}

int program_hook_chains(struct program *program, const struct reach *reach)
{
	struct hooked_chain *hooked = calloc(program->chains.count + 1, sizeof(*hooked));
	int result = hooked != NULL ? 0 : -ENOMEM;
	size_t count = 0;

	for (size_t index = 0; result >= 0 && index < program->chains.count; index++) {
		const struct chain *chain = reach->chains[index];

		program->needs.reassembles |= chain_effects(chain) & EFFECT_CONNTRACK;
		if (chain->hook == CHAIN_REGULAR)
			continue;
		program->needs.translates |= chain->is_nat;
		if (does_anything(program, chain, index)) {
			result = reach_effects(reach, index);
			hooked[count++] = (struct hooked_chain){chain, index, result};
		}
	}
	if (result >= 0)
		qsort(hooked, count, sizeof(*hooked), compare_hooked);
	for (size_t at = 0; result >= 0 && at < count; at++)
		result = hook_chain(program, &hooked[at], hooked + count);
	free(hooked);
	return RTE_MIN(result, 0);
}
