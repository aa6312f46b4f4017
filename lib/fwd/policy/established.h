/*
 * Most stateful rulesets accept an established packet before they have read anything but its
 * `ct state`. A base chain then does the same with all such packets, so a worker learns that from
 * one slice, and knows it until the firewall is replaced.
 */
#pragma once

#include "fwd/policy/evaluate.h"

static inline uint64_t find_established(const struct inspection *inspection, uint64_t packets)
{
	packets &= inspection->traits[TRAIT_CT_KNOWN];
	if (packets == 0)
		return 0;
	return packets & column_masked_equal(inspection->columns[FIELD_CT],
	                                     inspection_count(inspection), CT_STATE_BITS,
	                                     NF_CT_STATE_BIT(IP_CT_ESTABLISHED));
}

/* The packets have all gone by their state, and left the tallies from `first_tally` on. */
static inline void learn_answer(struct inspection *inspection, struct chain_answer *known,
                                struct chain_answer answer, uint64_t packets, size_t first_tally)
{
	answer.counter_count = inspection->tally_count - first_tally;
	if (answer.counter_count > ANSWER_COUNTERS_MAX || packets & ~inspection->live ||
	    find_established(inspection, packets) != packets)
		return;
	for (size_t at = 0; at < answer.counter_count; at++) {
		const struct tally *tally = &inspection->tallies[first_tally + at];

		if (tally->packets != packets)
			return;
		answer.counters[at] = tally->slot;
	}
	*known = answer;
}

static __rte_noinline uint64_t run_and_learn(struct inspection *inspection, uint32_t chain,
                                             uint64_t packets, struct chain_answer *known)
{
	const size_t first_tally = inspection->tally_count;
	uint64_t returned;

	inspection->went_by_state = true;
	returned = run_chain(inspection, chain, packets, 0).returned;
	if (inspection->went_by_state)
		learn_answer(inspection, known,
		             (struct chain_answer){inspection->firewall->serial, chain,
		                                   .ends_in_policy = returned != 0},
		             packets, first_tally);
	return returned;
}

/* Runs a base chain's rules. Returns the packets that are left to its policy. */
static inline uint64_t enter_chain(struct inspection *inspection, uint32_t chain, uint64_t packets)
{
	struct chain_answer *answer =
		&inspection->chain_answers[inspection->family][chain % CHAIN_ANSWERS];
	uint64_t established = 0, returned = 0;

	if (answer->serial == inspection->firewall->serial && answer->chain == chain &&
	    !inspection->is_trial)
		established = find_established(inspection, packets);
	if (established != 0) {
		packets &= ~established;
		for (size_t at = 0; at < answer->counter_count; at++)
			established = add_tally(inspection, established, answer->counters[at]);
		returned = answer->ends_in_policy ? established : 0;
	}
	return packets != 0 ? returned | run_and_learn(inspection, chain, packets, answer)
	                    : returned;
}
