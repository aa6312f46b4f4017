/*
 * The admit stage describes a slice to the firewall. Plain transit comes from the columns of the
 * parse and ingress stages. Exceptions are checked one by one, and join it if they are sound IP.
 */
#pragma once

#include "fwd/forward/filter_pass.h"
#include "fwd/forward/flow_probe.h"
#include "fwd/policy/matches.h"

static inline const struct flow_table *
flows_to_use(const struct fib *fib, const struct program *program, enum ip_family family)
{
	return program->needs.tracks && !program->needs.hides_deletions
	               ? atomic_load_explicit(&fib->flows[family], memory_order_acquire)
	               : NULL;
}

static void begin_pass(struct filter_pass *pass, const struct firewall *firewall,
                       enum ip_family family)
{
	static const struct program no_chains;
	struct inspection *inspection = &pass->inspection;

	pass->fragments = pass->for_linux = pass->offered = pass->claimed = pass->strays = 0;
	pass->outgoing = pass->transit = pass->direct = pass->local = pass->discarded = 0;
	pass->ins.count = pass->bonded = 0;
	pass->expects_flows = pass->flows.masks.tracked != 0;
	pass->flows.masks.tracked = 0;
	pass->may_have_fragments = pass->may_have_suspect_transport = true;
	pass->sole_way = NULL;
	inspection->fib = pass->forwarder->fib;
	inspection->firewall = firewall;
	inspection->program = firewall->programs[family] ?: &no_chains;
	flow_probe_begin(&pass->flows, flows_to_use(inspection->fib, inspection->program, family));
	inspection->rules = fib_rules(inspection->fib, family);
	inspection->family = family;
	inspection->is_second_prerouting = false;
	inspection->count = pass->slice.count;
	inspection->is_trial = pass->forwarder->is_trial;
	inspection->dropped = inspection->punted = inspection->tagged = inspection->opening = 0;
	inspection->edited = inspection->edited_late = inspection->in_vrf = 0;
	inspection->routed_by_table = UINT64_MAX;
	for (int trait = 0; trait < TRAITS; trait++)
		inspection->traits[trait] = trait == TRAIT_HAS_TRANSPORT ||
		                                            trait == TRAIT_UNTRANSLATED ||
		                                            trait == TRAIT_LINK_KNOWN
		                                    ? UINT64_MAX
		                                    : 0;
	inspection->ifaces[SUBJECT_IN] = &pass->ins;
	inspection->ifaces[SUBJECT_OUT] = iface_groups_none();
	inspection->deciders[0] = NO_SLOT;
	inspection->now = inspection->tally_count = 0;
	memset(inspection->filled, 0, sizeof(inspection->filled));
}

static inline void admit_arrivals(struct filter_pass *pass, const struct iface *in,
                                  uint64_t packets)
{
	iface_groups_add(&pass->ins, in, packets);
	pass->inspection.in_vrf |= in->vrf != 0 ? packets : 0;
}

static __rte_always_inline void admit_plain(struct filter_pass *pass, const struct columns *columns,
                                            struct frames frames)
{
	struct inspection *inspection = &pass->inspection;
	const size_t count = frames.slice.count;

	pass->plain = plain_packets(columns, frames.slice);
	pass->entered = columns->entered;
	pass->needs_rules = columns->needs_rules;
	pass->has_rp_filter = columns->has_rp_filter;
	inspection->rules = columns->rules;
	pass->has_padding = columns->has_padding;
	/* Destinations that begin with 0 or 0xff are among those that filter_pass_admit() notes. */
	if (frames.shape.family == IPV6)
		pass->plain &= ~lanes_outside(columns->destinations, count,
		                              (struct word_range){0xff, 1, 0xfd});
	if (frames.shape.family == IPV4)
		inspection->filled[0] = first_lanes(3) << IPV4_TTL_FIELD |
		                        first_lanes(ROW_WORDS) << FIELD_TRANSPORT;
	pass->may_have_fragments = columns->has_fragments;
	pass->may_have_suspect_transport = columns->has_suspect_transport;
	for (size_t i = 0; i < count; i++)
		inspection->headers[i] = frame_at(frames, i) + FRAME_IP;
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(inspection->lengths, first) = LANES_AT(columns->lengths, first) - FRAME_IP;
	inspection->tagged = frames.shape.tagged ? pass->plain : 0;
	if (columns->sole != NULL && pass->plain != 0)
		admit_arrivals(pass, columns->sole, pass->plain);
	FOR_EACH_BIT(i, columns->sole == NULL ? pass->plain : 0)
		admit_arrivals(pass, columns->ins[i], bit_of(i));
}

/* Returns the packets of the other family, which it leaves alone. */
static uint64_t admit_exceptions(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const size_t count = inspection_count(inspection);
	uint64_t others = 0;

	inspection->live = pass->plain;
	FOR_EACH_BIT(i, first_lanes(count) & ~pass->plain) {
		/* Whole columns are read, so even a packet that is never live has its lanes. */
		inspection->headers[i] = rte_pktmbuf_mtod(pass->slice.packets[i], uint8_t *);
		inspection->lengths[i] = UINT16_MAX;
		if (family_of_frame(pass->slice.packets[i]) == inspection->family)
			filter_pass_admit(pass, i);
		else
			others |= bit_of(i);
	}
	/* An exception's headers may lie elsewhere than the parse stage has read. */
	if (inspection->live != pass->plain)
		inspection->filled[0] = 0;
	for (size_t i = count; i % LANES != 0; i++) {
		inspection->headers[i] = inspection->headers[0];
		inspection->lengths[i] = UINT16_MAX;
	}
	return others;
}

/* As if each transport header followed the fixed IP header. */
static __rte_always_inline void find_protocols(struct inspection *inspection, enum ip_family family)
{
	const uint32_t *words =
		field_column(inspection, family == IPV4 ? IPV4_TTL_FIELD : IPV6_TTL_FIELD);
	const uint32_t header_bytes = ip_fixed_header_size(family);
	const size_t count = inspection_count(inspection);
	lanes_t least = lanes_of(UINT16_MAX);

	for (size_t first = 0; first < count; first += LANES) {
		LANES_AT(inspection->columns[FIELD_PROTOCOL], first) =
			LANES_AT(words, first) >> (family == IPV4 ? 16 : 8) & 0xff;
		LANES_AT(inspection->transport_offsets, first) = lanes_of(header_bytes);
		least = lanes_min(least, LANES_AT(inspection->lengths, first));
	}
	inspection->filled[0] |= bit_of(FIELD_PROTOCOL);
	inspection->least_transport = lanes_least(least) - header_bytes;
}

static void find_transport_headers(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const struct word_range whole = {RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK, 0, 0};
	/* Of IPv6's extension headers, hop-by-hop makes an exception, and the rest are close. */
	const struct word_range extensions = {UINT8_MAX, IPPROTO_ROUTING,
	                                      IPPROTO_DSTOPTS - IPPROTO_ROUTING};
	uint64_t unusual = 0;

	if (inspection->family == IPV6) {
		find_protocols(inspection, IPV6);
		unusual = column_in_range(inspection->columns[FIELD_PROTOCOL],
		                          inspection_count(inspection), extensions);
	} else {
		find_protocols(inspection, IPV4);
		if (pass->may_have_fragments)
			unusual = lanes_outside(field_column(inspection, FIELD_NETWORK + 1),
			                        inspection_count(inspection), whole);
	}
	FOR_EACH_BIT(i, inspection->live & (unusual | ~pass->plain))
		filter_pass_parse(pass, i);
}
