/*
 * Looks a slice up in the flow table, by comparing each packet with flow_probe.h's guess. It only
 * proves that a packet is ordinary TCP or UDP of an open flow that lies in its own bucket.
 * flow_pass_track() is the definition, and gets the rest.
 */
#pragma once

#include "fwd/forward/flow_pass.h"
#include "fwd/forward/flow_probe.h"
#include "fwd/policy/matches.h"

/* The four words at `offset` in each flow of a vector, as they lie. */
static __rte_always_inline void read_flows(const struct flow_columns *columns, size_t first,
                                           size_t offset, lanes_t words[ROW_WORDS])
{
	row_t rows[LANES];

#pragma GCC unroll 8
	for (size_t i = 0; i < LANES; i++)
		rows[i] = row_at(
			SHARED((const uint8_t *)columns->flows[first + i] + offset, sizeof(row_t)),
			0);
	rows_transpose(rows, words);
}

/* Zero in the lanes whose flow has the IPv6 address that the packet has. */
static __rte_always_inline lanes_t compare_ipv6(const struct filter_pass *pass, size_t first,
                                                bool is_source)
{
	const column_t *packets = &pass->inspection.columns[address_field(IPV6, is_source)];
	lanes_t words[ROW_WORDS], differences = {0};

	read_flows(&pass->flows, first,
	           is_source ? offsetof(struct flow, ipv6.source)
	                     : offsetof(struct flow, ipv6.destination),
	           words);
#pragma GCC unroll 4
	for (size_t word = 0; word < ROW_WORDS; word++)
		differences |= lanes_reverse_bytes(words[word]) ^ LANES_AT(packets[word], first);
	return differences;
}

/* flow_state() for each lane, with the direction and the status, as ct_word() has them. */
static inline lanes_t ct_lanes(lanes_t statuses, lanes_t numbers)
{
	const lanes_t replied = (lanes_t)((statuses & IPS_SEEN_REPLY) != 0);
	const lanes_t opening = NF_CT_STATE_BIT(IP_CT_NEW) -
	                        (statuses & IPS_EXPECTED) * (NF_CT_STATE_BIT(IP_CT_NEW) -
	                                                     NF_CT_STATE_BIT(IP_CT_RELATED));

	return statuses << CT_STATUS_SHIFT | (numbers & 1) << CT_DIRECTION_SHIFT |
	       (replied & NF_CT_STATE_BIT(IP_CT_ESTABLISHED)) | (~replied & opening);
}

/* Sets the top bit of each lane unless it has sound UDP, or sound TCP that changes no timeout. */
static __rte_always_inline lanes_t find_unsound(const struct inspection *inspection, size_t first)
{
	const column_t *transport = &inspection->columns[FIELD_TRANSPORT];
	const lanes_t is_tcp =
		(lanes_t)(LANES_AT(inspection->columns[FIELD_PROTOCOL], first) == IPPROTO_TCP);
	const lanes_t is_udp =
		(lanes_t)(LANES_AT(inspection->columns[FIELD_PROTOCOL], first) == IPPROTO_UDP);
	const lanes_t size = LANES_AT(inspection->lengths, first) -
	                     LANES_AT(inspection->transport_offsets, first);
	const lanes_t datagram = LANES_AT(transport[1], first) >> 16;
	const lanes_t header = LANES_AT(transport[3], first) >> 28 << 2;
	const lanes_t flags = LANES_AT(transport[3], first) >> 16 & TCP_STATE_FLAGS;
	const lanes_t window = LANES_AT(transport[3], first) & UINT16_MAX;

	return (~is_udp | (datagram - UDP_HEADER_BYTES) | (size - datagram)) &
	       (~is_tcp | (header - TCP_HEADER_BYTES) | (size - header) | (window - 1) |
	        (lanes_t)(flags != RTE_TCP_ACK_FLAG));
}

/* The packets of a vector that the NIC does not call right or leave unchecked. */
static __rte_always_inline uint64_t find_suspect_checksums(struct slice slice, size_t first)
{
	struct rte_mbuf *spare[LANES];
	struct rte_mbuf *const *packets = lane_packets(slice, first, spare);
	uint64_t flags = 0, suspects = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < LANES; i++)
		flags |= packets[i]->ol_flags;
	for (size_t i = 0; unlikely(flags & RTE_MBUF_F_RX_L4_CKSUM_BAD) && i < LANES; i++)
		suspects |= packets[i]->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_BAD ? bit_of(i) : 0;
	return suspects;
}

/* The packets for which it is not enough to find an open flow. */
static __rte_always_inline uint64_t find_unusual(const struct filter_pass *pass)
{
	uint64_t unusual = pass->fragments | -(uint64_t)pass->inspection.is_trial;

	for (size_t first = 0; first < inspection_count(&pass->inspection); first += LANES) {
		unusual |= lanes_signs(find_unsound(&pass->inspection, first)) << first;
		if (pass->may_have_suspect_transport)
			unusual |= find_suspect_checksums(pass->slice, first) << first;
	}
	return unusual;
}

/* flow_columns_read_translation() for a vector of IPv4. */
static __rte_always_inline void read_translations(struct flow_columns *columns, size_t first)
{
	lanes_t words[ROW_WORDS];

	read_flows(columns, first, offsetof(struct flow, ipv4.leaves.destination), words);
	LANES_AT(columns->address[0], first) = lanes_reverse_bytes(words[0]);
	LANES_AT(columns->ports, first) = lanes_reverse_bytes(words[1]);
	LANES_AT(columns->uplinks, first) = words[2];
	LANES_AT(columns->deltas, first) = lanes_reverse_bytes(words[3]);
}

/* Starts to fetch what flow_columns_read_translation() needs for IPv6. */
static inline void fetch_translations(const struct flow_columns *columns, uint64_t packets)
{
	FOR_EACH_BIT(i, packets) {
		__builtin_prefetch(flow_opposite(columns->flows[i]));
		if (columns->numbers[i] % FLOW_DIRECTIONS == FLOW_ORIGINAL)
			__builtin_prefetch(&flow_columns_entry(columns, i)->uplink);
	}
}

/* Those of a vector whose flows are translated, by their FIELD_CT. */
static inline uint64_t find_translated(const struct inspection *inspection, size_t first)
{
	const lanes_t words = LANES_AT(inspection->columns[FIELD_CT], first);

	return lanes_signs(-(words & IPS_NAT_MASK << CT_STATUS_SHIFT)) << first;
}

/* Returns a vector's lanes of `packets` whose flow is theirs and open, and gives them its state. */
static __rte_always_inline unsigned compare_flows(struct filter_pass *pass, enum ip_family family,
                                                  uint64_t packets, size_t first)
{
	column_t *columns = pass->inspection.columns;
	lanes_t words[ROW_WORDS], differences, same;

	read_flows(&pass->flows, first, 0, words);
	differences = ((words[0] & 0xffff) ^ LANES_AT(columns[FIELD_PROTOCOL], first) << 8) |
	              (lanes_reverse_bytes(words[family == IPV4 ? 3 : 1]) ^
	               LANES_AT(columns[FIELD_TRANSPORT], first));
	if (family == IPV4)
		differences |= (lanes_reverse_bytes(words[1]) ^
		                LANES_AT(columns[address_field(IPV4, true)], first)) |
		               (lanes_reverse_bytes(words[2]) ^
		                LANES_AT(columns[address_field(IPV4, false)], first));
	else
		differences |= compare_ipv6(pass, first, true) | compare_ipv6(pass, first, false);
	same = (lanes_t)(differences == 0) & lanes_of_mask(packets, first);
	LANES_AT(columns[FIELD_CT], first) ^=
		same & (LANES_AT(columns[FIELD_CT], first) ^
	                ct_lanes(words[0] >> 16, LANES_AT(pass->flows.numbers, first)));
	return lanes_signs(same);
}

/* For the chosen lanes of a vector. */
static __rte_always_inline void use_flows(struct filter_pass *pass, unsigned lanes, size_t first,
                                          uint32_t now)
{
	const struct inspection *inspection = &pass->inspection;
	const column_t *transport = &inspection->columns[FIELD_TRANSPORT];
	const lanes_t protocols = LANES_AT(inspection->columns[FIELD_PROTOCOL], first);
	const unsigned segments = lanes & lanes_signs((lanes_t)(protocols == IPPROTO_TCP));
	struct flow *const *flows = &pass->flows.flows[first];
	const uint32_t *lengths = &inspection->lengths[first];

	if (segments != 0) {
		const lanes_t ends = LANES_AT(transport[1], first) +
		                     LANES_AT(inspection->lengths, first) -
		                     LANES_AT(inspection->transport_offsets, first) -
		                     (LANES_AT(transport[3], first) >> 28 << 2);

		FOR_EACH_BIT(lane, segments)
			flow_note_segment(flows[lane], transport[2][first + lane], ends[lane]);
	}
	if (likely(lanes == first_lanes(LANES))) {
#pragma GCC unroll 8
		for (size_t lane = 0; lane < LANES; lane++)
			flow_use(flows[lane], lengths[lane], now);
		return;
	}
	FOR_EACH_BIT(lane, lanes)
		flow_use(flows[lane], lengths[lane], now);
}

/* Returns those of the packets that it has dealt with. The address and port columns are filled. */
static __rte_always_inline uint64_t look_up_flows(struct filter_pass *pass, enum ip_family family,
                                                  uint64_t packets)
{
	const size_t count = inspection_count(&pass->inspection);
	const bool translates = pass->inspection.program->needs.translates;
	struct flow_columns *columns = &pass->flows;
	const uint32_t now = columns->now;
	size_t at = flow_probe_place(STEP_IN_TRACKING, count);
	uint64_t hits = 0, translated = 0;

	if (!columns->probe.has_begun)
		flow_probe_catch_up(columns, family, pass->inspection.columns, count);
	do {
		flow_probe_step(columns, at, count);
		at += LANES;
	} while (at < COMPARE_LAG);
	packets &= ~find_unusual(pass);
	for (size_t first = 0; first < count; first += LANES) {
		unsigned lanes;

		flow_probe_step(columns, at + first, count);
		lanes = compare_flows(pass, family, packets, first);
		hits |= (uint64_t)lanes << first;
		if (translates) {
			translated |= find_translated(&pass->inspection, first);
			if (family == IPV4)
				read_translations(columns, first);
			else
				fetch_translations(columns, (uint64_t)lanes << first & translated);
		}
		use_flows(pass, lanes, first, now);
	}
	columns->masks.translated = hits & translated;
	FOR_EACH_BIT(i, family == IPV6 ? hits & translated : 0)
		flow_columns_read_translation(columns, i, IPV6);
	return hits;
}
