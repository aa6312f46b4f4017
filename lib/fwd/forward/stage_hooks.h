/* The stages that run netfilter's hooks, each with what Linux has done to a packet by then. */
#pragma once

#include "fwd/forward/stage_flows.h"

/* A VLAN's frames pass its twin's hook first, with their tag, and then its own. */
static inline void stage_ingress_hook(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (!inspection_has_chains(inspection, PLACE_INGRESS))
		return;
	FOR_EACH_BIT(i, inspection->live) {
		const struct rte_mbuf *packet = pass->slice.packets[i];

		inspection->padded_lengths[i] = rte_pktmbuf_mtod(packet, uint8_t *) +
		                                packet->data_len - inspection->headers[i];
	}
	pass->twins.count = 0;
	iface_groups_add(&pass->twins, pass->port, slice_mask(pass->slice));
	inspection->ifaces[SUBJECT_IN] = &pass->twins;
	inspection->traits[TRAIT_SHOWS_TAG] = inspection->tagged;
	inspection_run(inspection, PLACE_INGRESS, UINT64_MAX);
	inspection->ifaces[SUBJECT_IN] = &pass->ins;
	inspection->traits[TRAIT_SHOWS_TAG] = 0;
	inspection_run(inspection, PLACE_INGRESS, inspection->tagged);
}

static inline void stage_prerouting(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	inspection_run(inspection, PLACE_BEFORE_REASSEMBLY, UINT64_MAX);
	flows_reassemble(pass);
	inspection_run(inspection, PLACE_BEFORE_TRACKING, UINT64_MAX);
	flows_track(pass);
	inspection_run(inspection, PLACE_BEFORE_DNAT, UINT64_MAX);
	inspection_run(inspection, PLACE_DNAT, inspection->opening);
	flows_translate_destinations(pass);
	inspection_run(inspection, PLACE_BEFORE_ROUTING, UINT64_MAX);
}

/* Linux reassembles IPv4 before this hook, and IPv6 after it. */
static inline void stage_input(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const verdict_t unserved = verdict_of_reason(PUNT_LOCAL) | VERDICT_UNSERVED;

	if (pass->local == 0)
		return;
	FOR_EACH_BIT(i, pass->local & inspection->traits[TRAIT_UNTRANSLATED]) {
		if (pass->slice.verdicts[i] == unserved)
			track_for_service(pass, i);
	}
	if (inspection->firewall->gaps[inspection->family] != GAP_NONE)
		inspection_punt(inspection, pass->local, NO_SLOT);
	else if (inspection->family == IPV4)
		inspection_punt(inspection, pass->local & pass->fragments, NO_SLOT);
	inspection_run(inspection, PLACE_INPUT, pass->local);
}

/* Groups packets by the interface that `ways_out` has for them, once masked. */
static void group_ways_out(struct filter_pass *pass, struct iface_groups *groups, uint64_t pending,
                           uint32_t id_mask)
{
	struct inspection *inspection = &pass->inspection;

	for (groups->count = 0; pending != 0;) {
		const uint32_t id = pass->ways_out[__builtin_ctzll(pending)] & id_mask;
		const struct iface *iface = iface_at(&inspection->fib->ifaces, id);
		const uint64_t packets =
			pending & ~lanes_outside(pass->ways_out, inspection->count,
		                                 (struct word_range){id_mask, id, 0});

		pending &= ~packets;
		if (unlikely(iface == NULL)) {
			inspection_punt(inspection, packets, NO_SLOT);
			continue;
		}
		groups->ifaces[groups->count] = iface;
		groups->packets[groups->count++] = packets;
	}
	inspection->ifaces[SUBJECT_OUT] = groups;
}

static inline void stage_forward(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const bool is_ipv4 = inspection->family == IPV4;
	uint32_t *words = inspection->columns[is_ipv4 ? IPV4_TTL_FIELD : IPV6_TTL_FIELD];

	for (size_t first = 0; first < inspection->count; first += LANES)
		LANES_AT(words, first) -= is_ipv4 ? 1u << 24 : 1;
	group_ways_out(pass, &pass->outs, pass->outgoing & inspection->live, UINT32_MAX);
	inspection_run(inspection, PLACE_FORWARD, pass->outgoing);
}

static inline void stage_postrouting(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	inspection_run(inspection, PLACE_BEFORE_SNAT, pass->outgoing);
	flows_translate_sources(pass);
	inspection_run(inspection, PLACE_AFTER_SNAT, pass->outgoing);
	flows_confirm(pass);
}

/* The reverse of ingress. The hook no longer knows where a packet came in. */
static inline void stage_egress_hook(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	uint64_t by_vlan;

	if (!inspection_has_chains(inspection, PLACE_EGRESS))
		return;
	/* What older kernels would read of a later fragment is not the same here as elsewhere. */
	if (inspection->program->may_read_later_fragments && inspection->family == IPV6)
		inspection_punt(inspection,
		                pass->transit & ~inspection->traits[TRAIT_HAS_TRANSPORT], NO_SLOT);
	by_vlan = pass->transit & lanes_outside(pass->ways_out, inspection->count,
	                                        (struct word_range){VLAN_IDS - 1, 0, 0});
	inspection->ifaces[SUBJECT_IN] = iface_groups_none();
	inspection->traits[TRAIT_LINK_KNOWN] = UINT64_MAX;
	inspection_run(inspection, PLACE_EGRESS, by_vlan);
	group_ways_out(pass, &pass->twins, pass->transit & inspection->live, -VLAN_IDS);
	inspection->traits[TRAIT_SHOWS_TAG] = by_vlan;
	inspection_run(inspection, PLACE_EGRESS, pass->transit);
}
