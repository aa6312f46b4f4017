/* The stages that run IP's netfilter hooks, each with what Linux has done to a packet by then. */
#pragma once

#include <netinet/icmp6.h>

#include "fwd/forward/stage_flows.h"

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

/* Linux does not show these to a VRF's prerouting, and takes them all for itself. */
static inline uint64_t kept_to_link(struct inspection *inspection, uint64_t packets)
{
	const size_t count = inspection_count(inspection);
	const uint32_t *firsts = field_column(inspection, address_field(inspection->family, false));
	uint64_t kept = may_be_reserved(firsts, count, inspection->family);

	FOR_EACH_BIT(i, inspection->family == IPV6
	                        ? packets & column_equal(inspection->columns[FIELD_PROTOCOL], count,
	                                                 IPPROTO_ICMPV6)
	                        : 0) {
		const unsigned type = field_column(inspection, FIELD_TRANSPORT)[i] >> 24;

		kept |= type >= ND_ROUTER_SOLICIT && type <= ND_REDIRECT ? bit_of(i) : 0;
	}
	return kept & packets;
}

/*
 * A packet in a VRF passes prerouting once more, already tracked and translated. From then on the
 * VRF's device is where it has come in.
 */
static __rte_noinline void stage_enter_vrfs(struct filter_pass *pass)
{
	static const enum place places[] = {PLACE_BEFORE_REASSEMBLY, PLACE_BEFORE_TRACKING,
	                                    PLACE_BEFORE_DNAT, PLACE_BEFORE_ROUTING};
	struct inspection *inspection = &pass->inspection;

	inspection_punt(inspection, kept_to_link(inspection, inspection->in_vrf & inspection->live),
	                NO_SLOT);
	pass->routed_ins.count = 0;
	for (size_t group = 0; group < pass->ins.count; group++) {
		const struct iface *in = pass->ins.ifaces[group];

		if (in->vrf != 0)
			in = iface_vrf(&inspection->fib->ifaces, in);
		if (in != NULL)
			iface_groups_add(&pass->routed_ins, in, pass->ins.packets[group]);
		else
			inspection_punt(inspection, pass->ins.packets[group], NO_SLOT);
	}
	inspection->ifaces[SUBJECT_IN] = &pass->routed_ins;
	inspection->is_second_prerouting = true;
	for (size_t at = 0; at < RTE_DIM(places); at++)
		inspection_run(inspection, places[at], inspection->in_vrf);
	inspection->is_second_prerouting = false;
}

/*
 * In a gap, all that is for the router is Linux's to judge. But Linux would answer a service's
 * segment with a RST, so that is dropped, and its sender tries again.
 */
static __rte_noinline void input_in_gap(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const uint64_t for_services = pass->local & pass->claimed &
	                              ~(pass->strays | pass->for_linux | inspection->dropped);

	inspection_punt(inspection, pass->local, NO_SLOT);
	if (inspection->is_trial)
		return;
	inspection->punted &= ~for_services;
	FOR_EACH_BIT(i, for_services)
		pass->slice.verdicts[i] = verdict_of_reason(DROP_RULESET_CHANGING);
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
		input_in_gap(pass);
	else if (inspection->family == IPV4)
		inspection_punt(inspection, pass->local & pass->fragments, NO_SLOT);
	inspection_run(inspection, PLACE_INPUT, pass->local);
}

/* Groups the outgoing packets by the interface that `ways_out` has for them. */
static void group_ways_out(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	struct iface_groups *groups = &pass->outs;
	uint64_t pending = pass->outgoing & inspection->live;

	for (groups->count = 0; pending != 0;) {
		const uint32_t id = pass->ways_out[__builtin_ctzll(pending)];
		const struct iface *iface = iface_at(&inspection->fib->ifaces, id);
		const uint64_t packets =
			pending & column_equal(pass->ways_out, inspection_count(inspection), id);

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

	for (size_t first = 0; first < inspection_count(inspection); first += LANES)
		LANES_AT(words, first) -= is_ipv4 ? 1u << 24 : 1;
	group_ways_out(pass);
	if (unlikely(flows_check_uplinks(pass)))
		group_ways_out(pass);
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
