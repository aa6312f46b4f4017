/*
 * The way of a slice of packets whose family has a firewall:
 *
 *   parse ▶ admit ▶ ingress, prerouting ▶ route ▶ forward ▶ postrouting, egress ▶ rewrite
 *                                           └▶ input ▶ Linux, or a service ▶ output ▶ postrouting …
 *
 * A packet is judged once, so the exceptions go through the hooks with the rest.
 */
#pragma once

#include "fwd/forward/stage_admit.h"
#include "fwd/forward/stage_device_hooks.h"
#include "fwd/forward/stage_hooks.h"
#include "fwd/forward/stage_ingress.h"
#include "fwd/forward/stage_verdicts.h"

/* The CPU stalls if it is asked for too many lines at once, so they are fetched between stages. */
static __rte_always_inline void fetch_routes(const struct fib *fib, enum ip_family family,
                                             const uint32_t *destinations, size_t count,
                                             size_t turn)
{
	const struct table *table = &fib->tables[family];

	if (!atomic_load_explicit(&table->is_large, memory_order_relaxed))
		return;
	for (size_t first = turn * LANES; first < count; first += FETCH_TURNS * LANES)
		table_prefetch(table, family, LANES_AT(destinations, first));
}

static void run_hooks(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (pass->plain != 0)
		fetch_routes(inspection->fib, inspection->family, pass->destinations,
		             inspection_count(inspection), 2);
	flow_probe_continue(&pass->flows, STEP_BEFORE_HOOKS, inspection_count(inspection));
	find_transport_headers(pass);
	if (pass->plain != 0)
		fetch_routes(inspection->fib, inspection->family, pass->destinations,
		             inspection_count(inspection), 3);
	if (unlikely(inspection->firewall->gaps[inspection->family] == GAP_ALL))
		inspection_punt(inspection, UINT64_MAX, NO_SLOT);
	if (unlikely(pass->forwarder->mark != 0))
		field_column(inspection, FIELD_MARK)[0] = pass->forwarder->mark;
	stage_ingress_hook(pass);
	stage_prerouting(pass);
	if (unlikely(inspection->in_vrf != 0))
		stage_enter_vrfs(pass);
	stage_route_once(pass);
	stage_input(pass);
	if (pass->outgoing & inspection->live) {
		stage_forward(pass);
		stage_postrouting(pass);
		stage_egress_hook(pass);
		stage_send(pass);
		give_members(pass);
	}
	stage_settle(pass);
}

/* Runs the stages that the plain pipeline begins with. Returns false as filter_slice() does. */
static __rte_always_inline bool find_plain(struct filter_pass *pass, struct frames frames,
                                           size_t tolerance)
{
	const struct fib *fib = pass->forwarder->fib;
	const struct firewall_wants wants = {
		pass->inspection.columns,
		pass->expects_flows && pass->flows.table != NULL ? &pass->flows : NULL};
	struct columns columns;

	if (!stage_parse(&columns, frames, fib, pass->port, &wants, tolerance))
		return false;
	flow_probe_continue(&pass->flows, STEP_AFTER_PARSING, frames.slice.count);
	stage_ingress(&columns, frames, pass->forwarder, pass->port);
	fetch_routes(fib, frames.shape.family, columns.destinations, frames.slice.count, 1);
	admit_plain(pass, &columns, frames);
	memcpy(pass->destinations, columns.destinations, sizeof(column_t));
	return true;
}

static __rte_noinline bool find_plain_of_shape(struct filter_pass *pass, struct shape shape,
                                               size_t tolerance)
{
	const struct slice slice = {pass->slice.packets, pass->slice.verdicts,
	                            inspection_count(&pass->inspection)};
	const size_t data_off = slice.packets[0]->data_off;
	const bool has_macvlans = pass->port->has_macvlans;
	const struct frames ipv4 = {slice, {IPV4, false}, data_off, has_macvlans},
			    ipv6 = {slice, {IPV6, false}, data_off, has_macvlans},
			    tagged_ipv4 = {slice, {IPV4, true}, data_off, false},
			    tagged_ipv6 = {slice, {IPV6, true}, data_off, false};

	if (likely(ONLY_FULL_SLICES && !shape.tagged && !has_macvlans &&
	           data_off == RTE_PKTMBUF_HEADROOM && shape.family == IPV4))
		return find_plain(
			pass, (struct frames){slice, {IPV4, false}, RTE_PKTMBUF_HEADROOM, false},
			tolerance);
	if (shape.tagged)
		return shape.family == IPV4 ? find_plain(pass, tagged_ipv4, tolerance)
		                            : find_plain(pass, tagged_ipv6, tolerance);
	return shape.family == IPV4 ? find_plain(pass, ipv4, tolerance)
	                            : find_plain(pass, ipv6, tolerance);
}

/* A filter_function. */
static __rte_always_inline bool filter_slice(const struct forwarder *forwarder,
                                             const struct iface *port, struct slice slice,
                                             struct shape shape, const struct firewall *firewall,
                                             size_t tolerance)
{
	struct filter_pass *pass = forwarder->pass;
	/* A lone packet is as quickly checked singly, and that keeps forward_packet() scalar. */
	const bool may_be_plain = slice.count != 1 && may_be_fast(port, shape);
	uint64_t others;

	pass->forwarder = forwarder;
	pass->port = port;
	pass->slice = slice;
	pass->plain = pass->entered = 0;
	begin_pass(pass, firewall, shape.family);
	if (may_be_plain && !find_plain_of_shape(pass, shape, tolerance))
		return false;
	others = admit_exceptions(pass);
	if (pass->inspection.live != 0)
		run_hooks(pass);
	FOR_EACH_BIT(i, others)
		slice.verdicts[i] = forward_packet(forwarder, port, slice.packets[i]);
	return true;
}
