/*
 * The ingress stage makes the checks that come before routing and that most bursts do not need:
 * each frame's VLAN and macvlan, checksums that the NIC has not verified, DHCP, and the source.
 */
#pragma once

#include "fwd/forward/columns.h"
#include "fwd/forward/control_traffic.h"
#include "fwd/forward/reverse_path.h"
#include "fwd/forward/stage_parse.h"
#include "fwd/table/table_column.h"

/* The iface that takes a frame as transit on the fast path, or NULL. */
static __rte_always_inline const struct iface *
iface_taking(struct frames frames, size_t i, const struct fib *fib, const struct iface *port)
{
	const uint8_t *frame = frame_at(frames, i) - tag_bytes(frames.shape);
	const struct iface *in =
		frames.shape.tagged ? iface_of_vlan(&fib->ifaces, port->port, frame_vlan(frame))
				    : port;

	in = likely(in != NULL) ? iface_of_mac(&fib->ifaces, in, frame) : NULL;
	return likely(in != NULL && iface_is_fast(in, frames.shape.family)) ? in : NULL;
}

/* Whether all frames have the first one's destination MAC, and its tag if they have any. */
static __rte_always_inline bool have_one_address(struct frames frames)
{
	const size_t tag = tag_bytes(frames.shape);
	const row_t head = row_at(frame_at(frames, 0) - tag, 0);
	const row_t mask = row_of(UINT64_MAX >> 16, tag != 0 ? UINT64_MAX << 32 : 0);
	row_t differences = row_at(frame_at(frames, frames.slice.count - 1) - tag, 0) ^ head;

	if (!row_is_zero(differences & mask))
		return false;
#pragma GCC unroll 4
	for (size_t i = 0; i < frames.slice.count; i++)
		differences |= row_at(frame_at(frames, i) - tag, 0) ^ head;
	return row_is_zero(differences & mask);
}

static __rte_always_inline void note_needs(struct columns *columns, const struct iface *in)
{
	columns->has_rp_filter |= in->rp_filter != RP_FILTER_OFF;
	columns->needs_rules |= route_needs_rules(columns->rules, in);
}

static __rte_always_inline void count_arrivals(struct iface_counters *counters,
                                               const struct iface *in, bool is_tagged,
                                               unsigned packets, unsigned bytes)
{
	if (is_tagged)
		traffic_add(&counters[iface_id(in->port, in->vlan)].received, packets, bytes);
	if (in->macvlan != 0)
		traffic_add(&counters[iface_id_of(in)].received, packets, bytes);
}

/* Finds the VLAN and macvlan of each frame, and counts it for those. */
static __rte_always_inline void enter_uppers(struct columns *columns, struct frames frames,
                                             const struct forwarder *forwarder,
                                             const struct iface *port)
{
	struct iface_counters *counters = forwarder_counters(forwarder);
	const struct iface *in = iface_taking(frames, 0, forwarder->fib, port);
	const size_t tag = tag_bytes(frames.shape);
	uint64_t entered = plain_packets(columns, frames.slice);
	unsigned bytes = 0;

	columns->sole = in != NULL && have_one_address(frames) ? in : NULL;
	if (columns->sole != NULL) {
		FOR_EACH_BIT(i, columns->has_padding ? entered : 0)
			bytes += frames.slice.packets[i]->data_len - tag - columns->lengths[i];
		count_arrivals(counters, in, frames.shape.tagged, __builtin_popcountll(entered),
		               bytes + column_sum(columns->lengths, frames.slice.count, entered));
		note_needs(columns, in);
	}
	FOR_EACH_BIT(i, columns->sole == NULL ? entered : 0) {
		in = columns->ins[i] = iface_taking(frames, i, forwarder->fib, port);
		if (unlikely(in == NULL)) {
			columns->lengths[i] = EXCEPTION;
			entered &= ~(UINT64_C(1) << i);
			continue;
		}
		count_arrivals(counters, in, frames.shape.tagged, 1,
		               frames.slice.packets[i]->data_len - tag);
		note_needs(columns, in);
	}
	columns->entered = entered;
}

/* RFC 1071: a sound header's 16-bit words add up to 0xffff, with each carry added back in. */
static __rte_always_inline void verify_checksums(struct columns *columns, struct frames frames)
{
	for (size_t first = 0; first < frames.slice.count; first += LANES) {
		struct rte_mbuf *spare[LANES];
		struct rte_mbuf *const *packets = lane_packets(frames.slice, first, spare);
		lanes_t words[4], sum = lanes_add_halves(LANES_AT(columns->destinations, first));
		row_t rows[LANES];

		for (size_t i = 0; i < LANES; i++)
			rows[i] = row_at(packets[i], frame_offset(frames) + FRAME_IP);
		rows_transpose(rows, words);
		for (size_t word = 0; word < 4; word++)
			sum += lanes_add_halves(words[word]);
		LANES_AT(columns->lengths, first) |= (lanes_t)(lanes_add_halves(sum) != 0xffff);
	}
}

/* Makes an exception of what is long enough for DHCP and goes to port 64 to 71, of any protocol. */
static __rte_always_inline void find_dhcp(struct columns *columns, struct frames frames)
{
	if (!column_exceeds(columns->lengths, frames.slice.count, FRAME_IP + DHCP_BYTES_MIN - 1))
		return;
	for (size_t i = 0; i < frames.slice.count; i++) {
		if (unlikely(read_be16(frame_at(frames, i) + IPV4_PAYLOAD + 2) >> 3 == 8) &&
		    columns->lengths[i] >= FRAME_IP + DHCP_BYTES_MIN)
			columns->lengths[i] = EXCEPTION;
	}
}

static __rte_always_inline void check_reverse_paths(struct columns *columns, struct frames frames,
                                                    const struct fib *fib)
{
	const struct arrivals arrivals = arrivals_of(columns);
	const struct iface untagged =
		frames_are_stacked(frames) ? (struct iface){0} : *arrivals.sole;
	column_t back;

	table_lookup_ipv4(&fib->tables[IPV4], columns->sources, back, frames.slice.count);
	for (size_t i = 0; i < frames.slice.count; i++) {
		const struct iface *in = &untagged;

		if (frames_are_stacked(frames)) {
			if (columns->lengths[i] == EXCEPTION)
				continue;
			in = arrival_of(arrivals, i);
		}
		if (unlikely(reverse_path_check(nexthop_adjacency(&fib->nexthops, back[i]), in) !=
		                     REASON_NONE &&
		             in->rp_filter != RP_FILTER_OFF))
			columns->lengths[i] = EXCEPTION;
	}
}

static __rte_always_inline void stage_ingress(struct columns *columns, struct frames frames,
                                              const struct forwarder *forwarder,
                                              const struct iface *port)
{
	const struct fib *fib = forwarder->fib;

	columns->rules = fib_rules(fib, frames.shape.family);
	columns->has_rp_filter = columns->needs_rules = false;
	if (frames_are_stacked(frames)) {
		enter_uppers(columns, frames, forwarder, port);
	} else {
		columns->sole = port;
		columns->entered = 0;
		note_needs(columns, port);
	}
	if (frames.shape.family == IPV6)
		return;
	if (columns->needs_checksums)
		verify_checksums(columns, frames);
	find_dhcp(columns, frames);
	make_exceptions(columns, own_sources_find(&fib->own_sources, columns->sources,
	                                          frames.slice.count, slice_mask(frames.slice)));
	/* Under ip rules the way back depends on the way out, so the route stage checks it. */
	if (columns->has_rp_filter && !columns->needs_rules)
		check_reverse_paths(columns, frames, fib);
}
