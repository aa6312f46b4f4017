/*
 * Most stateful rulesets accept an established packet before they have read anything but its
 * `ct state`. All such packets then take one way through the chains, so a worker learns that way
 * from one slice, and knows it until the firewall is replaced.
 */
#pragma once

#include "fwd/policy/evaluate.h"

static inline uint64_t find_established(const struct inspection *inspection, uint64_t packets)
{
	packets &= inspection->traits[TRAIT_CT_KNOWN];
	if (packets == 0)
		return 0;
	return packets & column_masked_equal(inspection->columns[FIELD_CT], inspection->count,
	                                     CT_STATE_BITS, NF_CT_STATE_BIT(IP_CT_ESTABLISHED));
}

/* For packets that have all gone by their state, and have left the tallies from `first_tally` on.
 */
static inline void learn_way(struct inspection *inspection, struct established_way *known,
                             struct established_way way, uint64_t packets, size_t first_tally)
{
	way.counter_count = inspection->tally_count - first_tally;
	if (way.counter_count > WAY_COUNTERS_MAX || packets & ~inspection->live ||
	    find_established(inspection, packets) != packets)
		return;
	for (size_t at = 0; at < way.counter_count; at++) {
		const struct tally *tally = &inspection->tallies[first_tally + at];

		if (tally->packets != packets)
			return;
		way.counters[at] = tally->slot;
	}
	*known = way;
}

static __rte_noinline uint64_t run_and_learn(struct inspection *inspection, uint32_t chain,
                                             uint64_t packets, struct established_way *known)
{
	const size_t first_tally = inspection->tally_count;
	uint64_t returned;

	inspection->went_by_state = true;
	returned = run_chain(inspection, chain, packets, 0).returned;
	if (inspection->went_by_state)
		learn_way(inspection, known,
		          (struct established_way){inspection->firewall->serial, chain,
		                                   .ends_in_policy = returned != 0},
		          packets, first_tally);
	return returned;
}

/* Runs a base chain's rules. Returns the packets that are left to its policy. */
static inline uint64_t enter_chain(struct inspection *inspection, uint32_t chain, uint64_t packets)
{
	struct established_way *way = &inspection->ways[inspection->family][chain % WAYS_KNOWN];
	uint64_t established = 0, returned = 0;

	if (way->serial == inspection->firewall->serial && way->chain == chain &&
	    !inspection->is_trial)
		established = find_established(inspection, packets);
	if (established != 0) {
		packets &= ~established;
		for (size_t at = 0; at < way->counter_count; at++)
			established = add_tally(inspection, established, way->counters[at]);
		returned = way->ends_in_policy ? established : 0;
	}
	return packets != 0 ? returned | run_and_learn(inspection, chain, packets, way) : returned;
}
