/* Runs a place's base chains, and counts for their rules. Compiled for each instruction set. */
#pragma once

#include "fwd/policy/established.h"

/* Those of the packets whose interface has the chain of an ingress or egress hook. */
static uint64_t on_devices(const struct inspection *inspection, const struct base_chain *base,
                           uint64_t packets)
{
	const struct iface_groups *groups =
		inspection->ifaces[inspection->place == PLACE_INGRESS ? SUBJECT_IN : SUBJECT_OUT];
	uint64_t found = 0;

	for (size_t group = 0; group < groups->count; group++) {
		for (size_t at = 0; at < base->ifindexes.count; at++) {
			if ((uint32_t)base->ifindexes.items[at] == groups->ifaces[group]->ifindex)
				found |= groups->packets[group];
		}
	}
	return packets & found;
}

static void run_base_chain(struct inspection *inspection, const struct base_chain *base,
                           uint64_t packets)
{
	const uint32_t slot = inspection->program->chains.items[base->chain].slot;
	const uint64_t known = inspection->traits[TRAIT_CT_KNOWN];
	uint64_t rest;

	inspection->precedes_conntrack = inspection->place <= PLACE_BEFORE_TRACKING &&
	                                 base->tie != TIE_TRACKING &&
	                                 !inspection->is_second_prerouting;
	if (base->tie == TIE_CHAIN)
		inspection_punt(inspection, packets, slot);
	if (base->tie == TIE_TRANSLATION)
		inspection_punt(inspection, packets & ~inspection->traits[TRAIT_UNTRANSLATED],
		                slot);
	rest = enter_chain(inspection, base->chain, packets & inspection->live);
	if (base->counts_policy && rest != 0)
		rest = add_tally(inspection, rest, slot);
	if (base->drops_by_policy && rest != 0)
		drop_packets(inspection, rest, slot);
	else if (unlikely(inspection->is_trial) && inspection->deciders[0] == NO_SLOT)
		note_deciders(inspection, rest, slot);
	if (base->tie == TIE_TRACKING)
		inspection_punt(inspection, inspection->traits[TRAIT_CT_KNOWN] & ~known, slot);
}

static __rte_noinline void run_base_chains(struct inspection *inspection, enum place place,
                                           uint64_t packets)
{
	const struct base_chain *base = inspection->program->places[place].items;
	const struct base_chain *end = base + inspection->program->places[place].count;

	inspection->place = place;
	inspection->scope = packets;
	inspection_forget(inspection);
	for (; base < end; base++) {
		uint64_t meeting = packets & inspection->live;

		if (place == PLACE_INGRESS || place == PLACE_EGRESS)
			meeting = on_devices(inspection, base, meeting);
		if (base->is_nat)
			meeting &= inspection->opening;
		if (meeting != 0)
			run_base_chain(inspection, base, meeting);
	}
}

static inline bool inspection_has_chains(const struct inspection *inspection, enum place place)
{
	return inspection->program->places[place].count > 0;
}

/* Runs a place's chains on those of the packets that are live. Any that stay live are accepted. */
static inline void inspection_run(struct inspection *inspection, enum place place, uint64_t packets)
{
	if (inspection_has_chains(inspection, place) && (packets & inspection->live) != 0)
		run_base_chains(inspection, place, packets & inspection->live);
}

/* Adds the packets whose verdict was fwd's to the counters that they have passed. */
static void inspection_add_tallies(const struct inspection *inspection, uint64_t decided,
                                   struct rule_counter *counters)
{
	const struct tally *end = inspection->tallies + inspection->tally_count;

	for (const struct tally *tally = inspection->tallies; tally < end; tally++) {
		const uint32_t *sizes = inspection_sizes(inspection, tally->place);
		const uint64_t packets = tally->packets & decided;
		const uint64_t count = __builtin_popcountll(packets);
		struct traffic *traffic = &counters[tally->slot].matched;
		uint64_t bytes = tally->place == PLACE_EGRESS ? count * FRAME_IP : 0;

		if (count == 0)
			continue;
		bytes += count == 1 ? sizes[__builtin_ctzll(packets)]
		                    : column_sum(sizes, inspection_count(inspection), packets);
		counter_add(&traffic->packets, count);
		counter_add(&traffic->bytes, bytes);
	}
}
