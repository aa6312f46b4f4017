/*
 * Conntrack's part in a pass, at each of the places where Linux does it. A packet whose entry is
 * not known can be dropped by rules that do not ask for it, but is otherwise punted.
 */
#pragma once

#include "fwd/forward/flow_translate.h"
#include "fwd/policy/base_chains.h"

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

static __rte_always_inline void track_transit(struct filter_pass *pass, enum ip_family family)
{
	struct inspection *inspection = &pass->inspection;
	struct flow_columns *columns = &pass->flows;
	struct flow_masks *masks = &columns->masks;

	field_column(inspection, FIELD_CT);
	if (likely(columns->table != NULL)) {
		columns->now = flow_clock();
		field_column(inspection, address_field(family, true));
		field_column(inspection, address_field(family, false));
		field_column(inspection, FIELD_TRANSPORT);
		masks->found = masks->carried = look_up_flows(pass, family, masks->tracked);
	}
	FOR_EACH_BIT(i, masks->tracked & ~masks->found)
		flow_pass_track(pass, i);
	inspection->traits[TRAIT_CT_KNOWN] |= masks->carried;
	inspection->traits[TRAIT_CT_ENTRY] |= masks->carried;
	if (columns->table == NULL)
		return;
	FOR_EACH_BIT(i, inspection->program->reads_ct_mark ? masks->carried : 0)
		field_column(inspection, FIELD_CT_MARK)[i] = flow_columns_entry(columns, i)->mark;
}

/* Priority -200. */
static __rte_noinline void flows_track(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (!inspection->program->needs.tracks || without_entry(inspection) == 0)
		return;
	simd_fill_bytes((uint8_t *)&pass->flows.masks, 0, sizeof(pass->flows.masks));
	pass->flows.masks.tracked = without_entry(inspection);
	if (inspection->family == IPV4)
		track_transit(pass, IPV4);
	else
		track_transit(pass, IPV6);
	FOR_EACH_BIT(i, pass->forwarder->claim != NULL ? without_entry(inspection) : 0) {
		if (filter_pass_is_local(pass, i))
			track_for_service(pass, i);
	}
}

static inline bool flows_may_translate(const struct filter_pass *pass)
{
	return pass->flows.masks.tracked != 0 && pass->inspection.program->needs.translates;
}

/* Priority -100 of prerouting. Without its entry, nothing tells where a packet is going. */
static inline void flows_translate_destinations(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (!flows_may_translate(pass))
		return;
	inspection_punt(inspection, without_entry(inspection), NO_SLOT);
	if (pass->flows.masks.translated == 0)
		return;
	if (inspection->family == IPV4)
		translate_columns(pass, IPV4, false);
	else
		translate_columns(pass, IPV6, false);
}

/*
 * After routing: finds the masqueraded packets that would leave by another interface. Returns
 * whether there are any, as they may then have changed their way out.
 */
static inline bool flows_check_uplinks(struct filter_pass *pass)
{
	const struct flow_columns *columns = &pass->flows;
	const struct iface_groups *outs = &pass->outs;
	const size_t count = inspection_count(&pass->inspection);
	uint64_t masqueraded, mismatches = 0;

	if (!flows_may_translate(pass))
		return false;
	masqueraded =
		columns->masks.translated & ~column_equal(columns->uplinks, count, UPLINK_ANY);
	for (size_t group = 0; group < outs->count; group++) {
		const uint64_t packets = masqueraded & outs->packets[group];

		if (packets != 0)
			mismatches |= packets & ~column_equal(columns->uplinks, count,
			                                      outs->ifaces[group]->ifindex);
	}
	FOR_EACH_BIT(i, mismatches)
		flow_pass_check_uplink(pass, i);
	return mismatches != 0;
}

/* Priority 100 of postrouting. */
static inline void flows_translate_sources(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	struct flow_columns *columns = &pass->flows;

	if (!flows_may_translate(pass))
		return;
	FOR_EACH_BIT(i, columns->masks.rerouted & inspection->live)
		flow_pass_try_uplink(pass, i);
	/* Linux would send an invalid packet on as it is, with its private address. */
	FOR_EACH_BIT(i, columns->masks.bad_resets) {
		if (flow_is_translated(columns->flows[i]))
			inspection_punt(inspection, bit_of(i), NO_SLOT);
	}
	if (columns->masks.translated == 0 ||
	    (!inspection_has_chains(inspection, PLACE_AFTER_SNAT) &&
	     !inspection_has_chains(inspection, PLACE_EGRESS)))
		return;
	if (inspection->family == IPV4)
		translate_columns(pass, IPV4, true);
	else
		translate_columns(pass, IPV6, true);
}

/* The end of postrouting, where Linux would make a new connection's entry. */
static inline void flows_confirm(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (inspection->program->needs.tracks)
		inspection_punt(inspection, pass->outgoing & without_entry(inspection), NO_SLOT);
}

static inline uint64_t flows_translated(const struct filter_pass *pass)
{
	return pass->flows.masks.tracked != 0 ? pass->flows.masks.translated : 0;
}

/* Of translated packets that leave, the `direct` are as they came, and the others rewritten. */
static __rte_noinline void flows_write(const struct filter_pass *pass, uint64_t direct,
                                       uint64_t others)
{
	if (pass->inspection.family == IPV4)
		translate_frames(pass, direct, IPV4, true);
	else
		translate_frames(pass, direct, IPV6, true);
	if (others != 0)
		translate_frames(pass, others, pass->inspection.family, false);
}

static inline void flows_settle(struct filter_pass *pass)
{
	const struct flow_masks *masks = &pass->flows.masks;
	struct firewall_trace *trace = pass->forwarder->is_trial ? pass->forwarder->trace : NULL;

	if (unlikely(trace != NULL)) {
		trace->is_tracked = masks->tracked != 0;
		trace->has_flow = trace->is_tracked && masks->found != 0;
		trace->is_reply = trace->has_flow && pass->flows.numbers[0] % FLOW_DIRECTIONS;
		trace->is_translated = trace->has_flow && masks->translated != 0;
	}
	if (masks->tracked != 0 &&
	    (pass->inspection.punted | masks->bad_resets | masks->waiting) != 0)
		flow_pass_settle(pass);
}
