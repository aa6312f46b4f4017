/*
 * Runs a chain, and those that it leads to, on a slice. It is compiled for each instruction set.
 *
 * It is all done with masks. A test narrows one, a verdict moves its bits to another, and a jump is
 * a call with the packets that take it.
 */
#pragma once

#include "fwd/base/hash.h"
#include "fwd/policy/classify.h"
#include "fwd/policy/matches.h"

enum {
	JUMP_DEPTH_MAX = 16, /* Linux refuses a ruleset that goes deeper */
};

/* The packets that have left the chain that is being run, other than by a drop or a punt. */
struct chain_exits {
	uint64_t accepted, returned;
};

static struct chain_exits run_chain(struct inspection *inspection, uint32_t chain, uint64_t packets,
                                    unsigned depth);

/* One call of a chain. */
struct chain_call {
	struct inspection *inspection;
	unsigned depth;
	struct chain_exits exits;
};

/* In vectors, as a loop over a few packets would end at an unforeseeable turn. */
static inline void note_deciders(struct inspection *inspection, uint64_t packets, uint32_t slot)
{
	for (size_t first = 0; first < inspection_count(inspection); first += LANES)
		LANES_AT(inspection->deciders, first) ^=
			(LANES_AT(inspection->deciders, first) ^ slot) &
			lanes_of_mask(packets, first);
}

static inline void drop_packets(struct inspection *inspection, uint64_t packets, uint32_t slot)
{
	inspection->live &= ~packets;
	inspection->dropped |= packets;
	note_deciders(inspection, packets, slot);
}

/* Returns the packets, or none if they had to be punted for lack of room. */
static inline uint64_t add_tally(struct inspection *inspection, uint64_t packets, uint32_t slot)
{
	if (unlikely(inspection->tally_count == TALLIES_MAX)) {
		inspection_punt(inspection, packets, slot);
		return 0;
	}
	inspection->tallies[inspection->tally_count++] =
		(struct tally){packets, slot, inspection->place};
	return packets;
}

/* NOLINTBEGIN(misc-no-recursion): jumps are calls, as deep as Linux allows them. */

/* Returns the packets that go on with the next rule. */
static __rte_always_inline uint64_t give_verdict(struct chain_call *call, uint32_t verdict,
                                                 uint64_t packets, uint32_t slot)
{
	struct inspection *inspection = call->inspection;
	const enum rule_action action = rule_verdict_action(verdict);
	struct chain_exits exits;

	if (action == ACTION_ACCEPT) {
		call->exits.accepted |= packets;
		if (unlikely(inspection->is_trial))
			note_deciders(inspection, packets, slot);
	} else if (action == ACTION_DROP) {
		drop_packets(inspection, packets, slot);
	} else if (action == ACTION_RETURN) {
		call->exits.returned |= packets;
	} else if (action == ACTION_PUNT || call->depth == JUMP_DEPTH_MAX) {
		inspection_punt(inspection, packets, slot);
	} else {
		exits = run_chain(inspection, rule_verdict_chain(verdict), packets,
		                  call->depth + 1);
		call->exits.accepted |= exits.accepted;
		if (action == ACTION_JUMP)
			return exits.returned;
		call->exits.returned |= exits.returned;
	}
	return 0;
}

/* A map names a chain by its slot, since its elements outlast a program. */
static inline uint32_t resolve_verdict(const struct program *program, uint32_t verdict)
{
	enum rule_action action = rule_verdict_action(verdict);
	long chain;

	if (action < ACTION_JUMP)
		return verdict;
	chain = program_find_chain(program, rule_verdict_chain(verdict));
	return chain >= 0 && action <= ACTION_GOTO ? rule_verdict(action, chain) : ACTION_PUNT;
}

/* As with `ct state vmap` on a slice of established packets, so that one lookup does for all. */
static inline bool have_one_key(struct inspection *inspection, const struct step *step,
                                uint64_t lanes)
{
	const struct set_step *lookup = &inspection->program->set_steps.items[step->index];
	const uint32_t *keys = field_column(inspection, lookup->keys[0]);

	return lookup->key_words == 1 &&
	       (lanes & ~column_equal(keys, inspection_lanes(inspection, step->subject),
	                              keys[__builtin_ctzll(lanes)])) == 0;
}

/* For a lane whose key is one word. Slice after slice has the same few, so they are remembered. */
static inline const struct map_answer *answer_of_map(struct inspection *inspection,
                                                     const struct step *step, size_t lane)
{
	const struct set_step *lookup = &inspection->program->set_steps.items[step->index];
	const uint32_t key = inspection->columns[lookup->keys[0]][lane];
	struct map_answer *answer =
		&inspection->map_answers[hash_scramble(key + (uintptr_t)step) % MAP_ANSWERS];
	column_t verdicts[1];

	if (likely(answer->step == step && answer->key == key &&
	           answer->serial == inspection->firewall->serial && !lookup->has_timeouts))
		return answer;
	verdicts[0][lane] = 0;
	answer->is_found = look_up(inspection, step, UINT64_C(1) << lane, verdicts) != 0;
	*answer = (struct map_answer){step, inspection->firewall->serial, key, verdicts[0][lane],
	                              answer->is_found};
	return answer;
}

/* Returns those of the packets that go on with the rule. */
static inline uint64_t give_map_verdict(struct chain_call *call, uint32_t verdict, uint64_t packets,
                                        uint32_t slot)
{
	if (verdict == ACTION_CONTINUE)
		return packets;
	if (packets != 0)
		give_verdict(call, resolve_verdict(call->inspection->program, verdict), packets,
		             slot);
	return 0;
}

/* Gives one verdict after another to all its packets. Returns those that go on with this rule. */
static __rte_noinline uint64_t run_verdict_map(struct chain_call *call, const struct step *step,
                                               uint64_t packets, uint32_t slot)
{
	struct inspection *inspection = call->inspection;
	const size_t count = inspection_lanes(inspection, step->subject);
	const uint64_t asking = lanes_for(inspection, step->subject, packets);
	column_t verdicts[1];
	uint64_t going_on = 0;

	if (have_one_key(inspection, step, asking)) {
		const struct map_answer *answer =
			answer_of_map(inspection, step, __builtin_ctzll(asking));

		return answer->is_found ? give_map_verdict(call, answer->verdict, packets, slot)
		                        : 0;
	}
	memset(verdicts, 0, sizeof(verdicts));
	for (uint64_t pending = look_up(inspection, step, asking, verdicts); pending != 0;) {
		const uint32_t verdict = verdicts[0][__builtin_ctzll(pending)];
		const uint64_t lanes = column_equal(verdicts[0], count, verdict) & pending;

		pending &= ~lanes;
		going_on |= give_map_verdict(call, verdict,
		                             packets_of(inspection, step->subject, lanes) & packets,
		                             slot);
	}
	return going_on;
}

static inline void store_lanes(struct inspection *inspection, unsigned field, uint64_t packets,
                               const uint32_t *values)
{
	uint32_t *column = field_column(inspection, field);

	for (size_t first = 0; first < inspection_count(inspection); first += LANES)
		LANES_AT(column, first) ^= (LANES_AT(column, first) ^ LANES_AT(values, first)) &
		                           lanes_of_mask(packets, first);
	inspection_forget(inspection);
}

static inline void set_bits(struct inspection *inspection, const struct step *step,
                            uint64_t packets)
{
	uint32_t *column = field_column(inspection, step->field);

	for (size_t first = 0; first < inspection_count(inspection); first += LANES)
		LANES_AT(column, first) ^=
			((LANES_AT(column, first) & ~step->range.mask) ^ step->range.low) &
			lanes_of_mask(packets, first);
	inspection_forget(inspection);
}

/* Once conntrack has seen a packet, `notrack` does nothing. */
static inline void make_untracked(struct inspection *inspection, uint64_t packets)
{
	uint32_t *column = field_column(inspection, FIELD_CT);

	if ((inspection->place > PLACE_BEFORE_TRACKING && inspection->place != PLACE_RAW_OUTPUT) ||
	    inspection->is_second_prerouting)
		return;
	FOR_EACH_BIT(i, packets)
		column[i] = NF_CT_STATE_UNTRACKED_BIT;
	inspection->traits[TRAIT_CT_KNOWN] |= packets;
	inspection->traits[TRAIT_CT_ENTRY] &= ~packets;
	inspection_forget(inspection);
}

/* The steps that few rules have. Returns the packets that go on with the rule. */
static __rte_noinline uint64_t act_otherwise(struct inspection *inspection, const struct step *step,
                                             uint64_t packets)
{
	if (step->kind == STEP_LIMIT) {
		const uint32_t *lengths = field_column(inspection, FIELD_OF_LENGTH);
		uint64_t now = inspection_now(inspection);

		return inspection->is_trial ? limit_try(step->limit, packets, lengths, now)
		                            : limit_match(step->limit, packets, lengths, now);
	}
	if (step->kind == STEP_NOTRACK) {
		make_untracked(inspection, packets);
		return packets;
	}
	if (step->kind == STEP_SET_BITS)
		set_bits(inspection, step, packets);
	else
		store_lanes(inspection, step->index, packets,
		            field_column(inspection, step->field));
	if ((step->kind == STEP_SET_BITS ? step->field : step->index) == FIELD_NETWORK) {
		inspection->edited |= packets;
		inspection->edited_late |= inspection->place > PLACE_BEFORE_ROUTING ? packets : 0;
	}
	return packets;
}

/* What has neither been dropped or punted, nor left the chain, goes on with the next rule. */
static __rte_always_inline void run_rule(struct chain_call *call, const struct compiled_rule *rule,
                                         uint64_t packets)
{
	struct inspection *inspection = call->inspection;
	const struct step *step = &inspection->program->steps.items[rule->first_step];
	const struct step *end = step + (rule->end_step - rule->first_step);

	for (; step < end && packets != 0; step++) {
		if (unlikely(step->kind == STEP_LOOKUP || step->kind == STEP_VERDICT_MAP) &&
		    !has_readable_set(inspection, step)) {
			inspection_punt(inspection, packets, rule->slot);
			return;
		}
		if (step->kind <= LAST_TEST) {
			uint64_t matching =
				test_step(inspection, step, packets) ^ -(uint64_t)step->is_inverted;

			if (step->punts_failures)
				inspection_punt(inspection, packets & ~matching, rule->slot);
			packets &= matching;
		} else if (step->kind == STEP_COUNT) {
			packets = add_tally(inspection, packets, step->index);
		} else if (step->kind == STEP_VERDICT) {
			give_verdict(call, step->index, packets, rule->slot);
		} else if (step->kind == STEP_VERDICT_MAP) {
			packets = run_verdict_map(call, step, packets, rule->slot);
		} else {
			packets = act_otherwise(inspection, step, packets);
		}
	}
}

static inline uint64_t still_in_chain(const struct chain_call *call, uint64_t packets)
{
	return packets & call->inspection->live & ~(call->exits.accepted | call->exits.returned);
}

static inline uint64_t having_action(const uint32_t *verdicts, size_t count,
                                     enum rule_action action)
{
	return column_in_range(verdicts, count,
	                       (struct word_range){(1 << ACTION_BITS) - 1, action, 0});
}

/* Deals with the packets whose first rule is only a counter and a verdict. Returns the others. */
static inline uint64_t take_shortcuts(struct chain_call *call, const struct classifier *classifier,
                                      const uint32_t *firsts, uint64_t packets)
{
	struct inspection *inspection = call->inspection;
	const size_t count = inspection_count(inspection);
	const uint64_t quick = packets & inspection->traits[TRAIT_HAS_TRANSPORT];
	struct tally *tally = &inspection->tallies[inspection->tally_count];
	const uint32_t place = inspection->place;
	column_t verdicts = {0}, counters = {0};
	uint64_t dropped;

	if (unlikely(inspection->tally_count > TALLIES_MAX - COLUMN_LENGTH || inspection->is_trial))
		return packets;
	FOR_EACH_BIT(i, quick) {
		const struct shortcut shortcut = classifier->shortcuts[firsts[i]];

		verdicts[i] = shortcut.verdict;
		counters[i] = shortcut.counter;
	}
	FOR_EACH_BIT(i, quick & ~column_equal(counters, count, NO_SLOT))
		*tally++ = (struct tally){UINT64_C(1) << i, counters[i], place};
	inspection->tally_count = tally - inspection->tallies;
	dropped = quick & having_action(verdicts, count, ACTION_DROP);
	inspection->live &= ~dropped;
	inspection->dropped |= dropped;
	FOR_EACH_BIT(i, dropped)
		inspection->deciders[i] = rule_verdict_chain(verdicts[i]);
	call->exits.accepted |= quick & having_action(verdicts, count, ACTION_ACCEPT);
	return packets & having_action(verdicts, count, ACTION_PUNT);
}

/* Takes the lowest rule that any packet waits for first, so that its packets run it together. */
static __rte_noinline void run_classified(struct chain_call *call,
                                          const struct compiled_rule *rules, uint64_t packets)
{
	struct inspection *inspection = call->inspection;
	const struct classifier *classifier = rules->classifier;
	struct candidates candidates;
	uint64_t waiting;

	find_candidates(inspection, classifier, packets, &candidates);
	waiting = take_shortcuts(call, classifier, candidates.firsts, packets);
	while (waiting != 0) {
		uint32_t lowest = classifier->rule_count;
		uint64_t together;

		FOR_EACH_BIT(i, waiting)
			lowest = RTE_MIN(lowest, candidates.firsts[i]);
		if (lowest == classifier->rule_count)
			return;
		together = column_equal(candidates.firsts, inspection_count(inspection), lowest) &
		           waiting;
		waiting &= ~together;
		run_rule(call, &rules[lowest], together);
		together = still_in_chain(call, together);
		pass_first_rules(classifier, together, &candidates);
		waiting |= take_shortcuts(call, classifier, candidates.firsts, together);
	}
}

/* Most rules of a chain fail at their first test for every packet, and need no more than this. */
static __rte_always_inline bool is_passed_over(struct inspection *inspection,
                                               const struct compiled_rule *rule, uint64_t packets)
{
	const struct step *step = &inspection->program->steps.items[rule->first_step];

	return rule->is_selective &&
	       (packets & column_in_range(field_column(inspection, step->field),
	                                  inspection_count(inspection), step->range)) == 0;
}

/* Packets that reach the chain's end count as returned. */
static struct chain_exits run_chain(struct inspection *inspection, uint32_t chain, uint64_t packets,
                                    unsigned depth)
{
	const struct program *program = inspection->program;
	const struct compiled_rule *rules = program->rules.items;
	const uint32_t end = program->chains.items[chain].end_rule;
	struct chain_call call = {inspection, .depth = depth};
	uint32_t at = program->chains.items[chain].first_rule;

	while (at < end && packets != 0) {
		const struct compiled_rule *rule = &rules[at];

		if (is_passed_over(inspection, rule, packets)) {
			at++;
			continue;
		}
		if (unlikely(rule->classifier != NULL)) {
			run_classified(&call, rule, packets);
			at += rule->classifier->rule_count;
		} else {
			run_rule(&call, rule, packets);
			at++;
		}
		packets = still_in_chain(&call, packets);
	}
	inspection->went_by_state &= at <= program->chains.items[chain].end_state_rule;
	call.exits.returned |= packets;
	return call.exits;
}

/* NOLINTEND(misc-no-recursion) */
