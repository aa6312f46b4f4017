/* The stages that a service's replies have to themselves. Each is of an established connection. */
#pragma once

#include "fwd/forward/stage_admit.h"
#include "fwd/forward/stage_hooks.h"
#include "fwd/forward/stage_verdicts.h"

static inline bool filters_replies(const struct firewall *firewall, enum ip_family family)
{
	if (firewall->gaps[family] != GAP_NONE)
		return true;
	for (int place = PLACE_RAW_OUTPUT; place < PLACES; place++) {
		if (firewall->programs[family]->places[place].count > 0)
			return true;
	}
	return false;
}

static void set_reply_state(struct inspection *inspection, bool is_tracked)
{
	const uint32_t established = ct_word(NF_CT_STATE_BIT(IP_CT_ESTABLISHED), true,
	                                     IPS_CONFIRMED | IPS_SEEN_REPLY | IPS_ASSURED);
	uint32_t *ct = field_column(inspection, FIELD_CT);

	for (size_t i = 0; i < RTE_ALIGN_CEIL(inspection_count(inspection), LANES); i++)
		ct[i] = is_tracked ? established : NF_CT_STATE_UNTRACKED_BIT;
	inspection->traits[TRAIT_CT_KNOWN] = inspection->live;
	inspection->traits[TRAIT_CT_ENTRY] = is_tracked ? inspection->live : 0;
	inspection_forget(inspection);
}

static void admit_replies(struct filter_pass *pass, const struct adjacency *const *adjacencies,
                          uint64_t chosen)
{
	struct inspection *inspection = &pass->inspection;

	for (size_t i = 0; i < RTE_ALIGN_CEIL(inspection_count(inspection), LANES); i++) {
		const size_t like = chosen & bit_of(i) ? i : (size_t)__builtin_ctzll(chosen);
		const struct rte_mbuf *packet = pass->slice.packets[like];

		inspection->headers[i] = rte_pktmbuf_mtod_offset(packet, uint8_t *, FRAME_IP);
		inspection->lengths[i] = packet->data_len - FRAME_IP;
		inspection->adjacencies[i] = adjacencies[like];
		pass->ways_out[i] = adjacency_iface_id(adjacencies[like]);
	}
	inspection->live = pass->plain = pass->outgoing = pass->transit = chosen;
	inspection->traits[TRAIT_LINK_KNOWN] = 0;
	inspection->ifaces[SUBJECT_IN] = iface_groups_none();
	find_transport_headers(pass);
}

static inline void run_output_hooks(struct inspection *inspection)
{
	for (int place = PLACE_RAW_OUTPUT; place < PLACE_EGRESS; place++)
		inspection_run(inspection, place, UINT64_MAX);
}

/* In a VRF the hooks run twice, first untracked and as if the replies left by its device. */
static inline void stage_output(struct filter_pass *pass, const struct iface *vrf)
{
	struct inspection *inspection = &pass->inspection;

	if (inspection->firewall->gaps[inspection->family] != GAP_NONE)
		inspection_punt(inspection, UINT64_MAX, NO_SLOT);
	if (vrf != NULL) {
		inspection->in_vrf = UINT64_MAX;
		pass->devices.count = 0;
		iface_groups_add(&pass->devices, vrf, inspection->live);
		inspection->ifaces[SUBJECT_OUT] = &pass->devices;
		set_reply_state(inspection, false);
		run_output_hooks(inspection);
	}
	set_reply_state(inspection, true);
	group_ways_out(pass);
	run_output_hooks(inspection);
	/* Linux routes a reply anew if the output hook has changed what ip rules read. */
	if (inspection->rules == NULL)
		return;
	if (inspection->rules->fields >> ROUTE_MARK & 1)
		inspection_punt(inspection,
		                ~column_equal(field_column(inspection, FIELD_MARK),
		                              inspection_count(inspection), 0),
		                NO_SLOT);
	if (inspection->rules->fields >> ROUTE_FIRST_WORD & 1)
		inspection_punt(inspection, inspection->edited, NO_SLOT);
}

/* Returns those that may leave. Linux sends the punted as its own, through the same hooks. */
static uint64_t settle_replies(struct filter_pass *pass)
{
	const struct inspection *inspection = &pass->inspection;
	struct rule_counter *counters =
		rule_counters_of(inspection->firewall->counters, pass->forwarder->worker);

	give_drop_verdicts(pass);
	FOR_EACH_BIT(i, inspection->punted) {
		pass->slice.verdicts[i] = verdict_of_reason(PUNT_REPLY_SLOW_ROUTE);
		counter_add(&counters[inspection->deciders[i]].punted, 1);
	}
	FOR_EACH_BIT(i, inspection->live & inspection->edited)
		filter_pass_edit(pass, i);
	inspection_add_tallies(inspection, inspection->live | inspection->dropped, counters);
	return inspection->live;
}
