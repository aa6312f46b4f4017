/*
 * Conntrack's part in a pass, at each of the places where Linux does it. A packet whose entry is
 * not known can be dropped by rules that do not ask for it, but is otherwise punted.
 */
#pragma once

#include "fwd/forward/filter_pass.h"
#include "fwd/policy/evaluate.h"

/* A service's connections have no entry in Linux, so the service tells their state. */
static void track_for_service(struct filter_pass *pass, size_t i)
{
	const unsigned confirmed = IPS_CONFIRMED | IPS_SEEN_REPLY | IPS_ASSURED;
	struct inspection *inspection = &pass->inspection;
	const enum service_claim claim = filter_pass_offer(pass, i);
	enum ip_conntrack_info state = claim == CLAIM_NEW           ? IP_CT_NEW
	                               : claim == CLAIM_ESTABLISHED ? IP_CT_ESTABLISHED
	                                                            : IP_CT_RELATED;

	if (claim == CLAIM_NONE || claim == CLAIM_STRAY ||
	    inspection->traits[TRAIT_CT_KNOWN] & bit_of(i))
		return;
	field_column(inspection, FIELD_CT)[i] =
		ct_word(NF_CT_STATE_BIT(state), false, claim == CLAIM_NEW ? 0 : confirmed);
	inspection->traits[TRAIT_CT_KNOWN] |= bit_of(i);
	inspection->traits[TRAIT_CT_ENTRY] |= bit_of(i);
	inspection->opening |= claim == CLAIM_NEW ? bit_of(i) : 0;
}

static inline uint64_t without_entry(const struct inspection *inspection)
{
	return inspection->live & ~inspection->traits[TRAIT_CT_KNOWN];
}

/* Priority -400. Rules after it would see the whole datagram. */
static inline void flows_reassemble(struct filter_pass *pass)
{
	const struct program *program = pass->inspection.program;

	if (program->needs.reassembles && program->filters_datagrams)
		inspection_punt(&pass->inspection, pass->fragments, NO_SLOT);
}

/* Priority -200. */
static inline void flows_track(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const struct table *table = &inspection->fib->tables[inspection->family];
	const size_t offset = destination_offset(inspection->family) - FRAME_IP;

	if (!inspection->program->needs.tracks || pass->forwarder->claim == NULL)
		return;
	FOR_EACH_BIT(i, without_entry(inspection)) {
		if (table_lookup(table, inspection->headers[i] + offset) == NEXTHOP_LOCAL)
			track_for_service(pass, i);
	}
}

static inline void punt_untranslated(struct inspection *inspection, uint64_t packets)
{
	if (inspection->program->needs.tracks && inspection->program->needs.translates)
		inspection_punt(inspection, packets & without_entry(inspection), NO_SLOT);
}

/* Priority -100 of prerouting. */
static inline void flows_translate_destinations(struct filter_pass *pass)
{
	punt_untranslated(&pass->inspection, UINT64_MAX);
}

/* Priority 100 of postrouting. */
static inline void flows_translate_sources(struct filter_pass *pass)
{
	punt_untranslated(&pass->inspection, pass->outgoing);
}

/* The end of postrouting, where Linux would make a new connection's entry. */
static inline void flows_confirm(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (inspection->program->needs.tracks)
		inspection_punt(inspection, pass->outgoing & without_entry(inspection), NO_SLOT);
}
