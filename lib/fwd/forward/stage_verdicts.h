/* The filter's own route and rewrite stages, and the verdicts of the packets that do not leave. */
#pragma once

#include "fwd/forward/filter_pass.h"
#include "fwd/forward/reverse_column.h"
#include "fwd/forward/stage_flows.h"
#include "fwd/forward/stage_rewrite.h"
#include "fwd/forward/triage.h"
#include "fwd/policy/base_chains.h"

/* A drop is only Linux's to make if it does something with the packet first. */
static inline void punt_drops(struct filter_pass *pass, uint64_t packets)
{
	struct inspection *inspection = &pass->inspection;

	inspection->punted |= inspection->dropped & packets;
	inspection->dropped &= ~packets;
}

/* Returns the packets for which the columns hold: whole TCP and UDP with their ports. */
static inline uint64_t give_transport(struct route_columns *route, struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const uint32_t *protocols = inspection->columns[FIELD_PROTOCOL];
	const size_t count = inspection_count(inspection);

	route->columns[ROUTE_PROTOCOL] = protocols;
	route->columns[ROUTE_PORTS] = field_column(inspection, FIELD_TRANSPORT);
	if (inspection->least_transport < sizeof(uint32_t))
		return 0;
	return ~pass->fragments & (column_equal(protocols, count, IPPROTO_TCP) |
	                           column_equal(protocols, count, IPPROTO_UDP));
}

/* What it cannot route gets NEXTHOP_SLOW, and so goes singly. */
static __rte_noinline void route_pass_by_rules(struct filter_pass *pass, uint64_t packets,
                                               uint32_t *nexthops)
{
	struct inspection *inspection = &pass->inspection;
	const struct route_rules *rules = inspection->rules;
	const uint32_t fields = rules != NULL ? rules->fields : 0;
	const struct iface *ins[COLUMN_LENGTH];
	const struct arrivals arrivals = {pass->ins.count == 1 ? pass->ins.ifaces[0] : NULL, ins};
	struct lookup_addresses addresses;
	struct route_columns route;

	begin_route(inspection, &route, &addresses, false);
	if (fields >> ROUTE_FIRST_WORD & 1)
		route.columns[ROUTE_FIRST_WORD] = field_column(inspection, FIELD_NETWORK);
	if (inspection_has(inspection, FIELD_MARK))
		route.columns[ROUTE_MARK] = inspection->columns[FIELD_MARK];
	if (fields & ROUTE_TRANSPORT_BITS && rules->read_transport)
		packets &= give_transport(&route, pass);
	for (size_t group = 0; arrivals.sole == NULL && group < pass->ins.count; group++) {
		FOR_EACH_BIT(i, pass->ins.packets[group])
			ins[i] = pass->ins.ifaces[group];
	}
	route_columns_set_arrivals(&route, arrivals, packets);
	route_column(inspection->fib, rules, &route, packets, nexthops);
	if (inspection->family == IPV6 || !pass->has_rp_filter)
		return;
	FOR_EACH_BIT(i, find_filtered_sources(inspection->fib, rules, &route, arrivals, nexthops,
	                                      packets))
		nexthops[i] = NEXTHOP_SLOW;
}

/* Fills `adjacencies`, and gives `ways_out` their adjacency_plain_word(). */
static __rte_always_inline void read_adjacencies(struct filter_pass *pass, const uint32_t *nexthops)
{
	struct inspection *inspection = &pass->inspection;
	const struct nexthop_table *table = &inspection->fib->nexthops;
	const size_t count = inspection_count(inspection);

	if (pass->plain == first_lanes(count) && column_is_uniform(nexthops, count)) {
		const struct adjacency *adjacency = nexthop_adjacency(table, nexthops[0]);
		const uint32_t word = adjacency_plain_word(adjacency);

		for (size_t i = 0; i < COLUMN_LENGTH; i++) {
			inspection->adjacencies[i] = adjacency;
			pass->ways_out[i] = word;
		}
		memset(pass->slice.verdicts, adjacency->port, count);
		pass->sole_way = adjacency;
		return;
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		const struct adjacency *adjacency = nexthop_adjacency(table, nexthops[i]);

		inspection->adjacencies[i] = adjacency;
		pass->ways_out[i] = adjacency_plain_word(adjacency);
	}
}

/*
 * Each adjacency is read once, so a packet leaves by the interface for which it was judged.
 * Punted packets are routed too, as that tells whether they are of a class that must not starve.
 */
static inline void stage_route_once(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	const size_t count = inspection_count(inspection);
	uint64_t undropped, too_long = 0;
	column_t nexthops;

	punt_drops(pass, pass->for_linux);
	undropped = inspection->live | inspection->punted;
	if (undropped & pass->plain) {
		if (unlikely(pass->needs_rules))
			route_pass_by_rules(pass, undropped & pass->plain, nexthops);
		else
			inspection_route(inspection, false, nexthops);
		read_adjacencies(pass, nexthops);
		for (size_t first = 0; first < count; first += LANES) {
			const lanes_t words = LANES_AT(pass->ways_out, first);

			too_long |= lanes_signs((words & UINT16_MAX) - FRAME_IP -
			                        LANES_AT(inspection->lengths, first))
			            << first;
			LANES_AT(pass->ways_out, first) = (words >> 16 & UINT8_MAX) * VLAN_IDS;
		}
		pass->outgoing = pass->transit = pass->direct = undropped & pass->plain & ~too_long;
	}
	FOR_EACH_BIT(i, undropped & ~pass->direct)
		filter_pass_route(pass, i);
}

static __rte_always_inline void send_direct(struct filter_pass *pass, uint64_t packets,
                                            enum ip_family family)
{
	const struct inspection *inspection = &pass->inspection;
	verdict_t *verdicts = pass->slice.verdicts;

	FOR_EACH_BIT(i, packets) {
		const struct adjacency *adjacency = inspection->adjacencies[i];

		verdicts[i] = adjacency->port;
		rewrite_frame(inspection->headers[i] - FRAME_IP, family, row_at(adjacency, 0));
	}
}

static inline void stage_send(struct filter_pass *pass)
{
	const struct inspection *inspection = &pass->inspection;
	const uint64_t leaving = pass->transit & inspection->live;
	const uint64_t direct = leaving & pass->direct & ~inspection->tagged & ~inspection->edited;
	const uint64_t translated = leaving & flows_translated(pass);

	if (inspection->family == IPV4)
		send_direct(pass, direct & ~translated, IPV4);
	else
		send_direct(pass, direct & ~translated, IPV6);
	FOR_EACH_BIT(i, pass->has_padding ? direct : 0)
		pass->slice.packets[i]->pkt_len = pass->slice.packets[i]->data_len =
			inspection->lengths[i] + FRAME_IP;
	FOR_EACH_BIT(i, leaving & ~direct)
		filter_pass_send(pass, i);
	if (translated != 0)
		flows_write(pass, translated & direct, translated & ~direct);
}

/* Says of each rule how many packets it has sent to Linux that fwd would otherwise have dealt with.
 */
static void count_punts(const struct filter_pass *pass, struct rule_counter *counters)
{
	const struct inspection *inspection = &pass->inspection;

	FOR_EACH_BIT(i, inspection->punted & ~pass->for_linux) {
		struct rule_counter *counter = &counters[inspection->deciders[i]];
		const bool is_claimed = pass->claimed & bit_of(i);

		counter_add(&counter->punted,
		            is_claimed ||
		                    pass->slice.verdicts[i] == verdict_of_reason(PUNT_FIREWALL));
		counter_add(&counter->unserved, is_claimed && !(pass->strays & bit_of(i)));
	}
}

static void write_trace(const struct inspection *inspection, struct firewall_trace *trace)
{
	trace->slot = inspection->deciders[0];
	trace->action = inspection->dropped  ? ACTION_DROP
	                : inspection->punted ? ACTION_PUNT
	                                     : ACTION_ACCEPT;
}

static inline void give_drop_verdicts(struct filter_pass *pass)
{
	FOR_EACH_BIT(i, pass->inspection.dropped) {
		pass->slice.verdicts[i] = verdict_of_reason(DROP_FIREWALL);
		pass->slice.packets[i]->hash.usr = pass->inspection.deciders[i];
	}
}

/* Gives the rest their verdicts, and counts for the rules what Linux will not count. */
static inline void stage_settle(struct filter_pass *pass)
{
	const struct forwarder *forwarder = pass->forwarder;
	struct inspection *inspection = &pass->inspection;
	const uint64_t served = pass->claimed & pass->local & inspection->live;
	verdict_t *verdicts = pass->slice.verdicts;
	struct rule_counter *counters;

	/* Linux might have given a packet another way than the one for which it was dropped. */
	punt_drops(pass, pass->for_linux |
	                         (~inspection->routed_by_table & (pass->local | pass->outgoing)));
	give_drop_verdicts(pass);
	/* A neighbour's BFD echo is transit too, and keeps its class. */
	FOR_EACH_BIT(i, inspection->punted & pass->transit)
		verdicts[i] =
			verdict_of_reason(triage(inspection->fib, inspection->headers[i] - FRAME_IP,
		                                 inspection->lengths[i] + FRAME_IP, PUNT_FIREWALL));
	FOR_EACH_BIT(i, served)
		verdicts[i] &= ~VERDICT_UNSERVED;
	flows_settle(pass);
	if (unlikely(forwarder->is_trial)) {
		if (forwarder->trace != NULL)
			write_trace(inspection, forwarder->trace);
		return;
	}
	counters = rule_counters_of(inspection->firewall->counters, forwarder->worker);
	inspection_add_tallies(inspection,
	                       inspection->dropped | served |
	                               (inspection->live & (pass->transit | pass->discarded)),
	                       counters);
	if (inspection->punted != 0)
		count_punts(pass, counters);
}
