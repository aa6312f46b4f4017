/*
 * The ingress stage makes the checks that come before routing and that most bursts do not need:
 * each tagged frame's VLAN, checksums that the NIC has not verified, DHCP, and the source.
 */
#pragma once

#include "fwd/forward/columns.h"
#include "fwd/forward/control_traffic.h"
#include "fwd/forward/reverse_path.h"
#include "fwd/forward/stage_parse.h"
#include "fwd/table/table_column.h"

/* The VLAN of a tagged frame, or NULL unless that takes it as transit on the fast path. */
static __rte_always_inline const struct iface *vlan_of(const uint8_t *frame, enum ip_family family,
                                                       const struct fib *fib, unsigned port)
{
	const struct iface *vlan = iface_of_vlan(&fib->ifaces, port, frame_vlan(frame));

	return likely(vlan != NULL && vlan->up && mac_bits(frame) == mac_bits(vlan->mac) &&
	              iface_is_fast(vlan, family))
	               ? vlan
	               : NULL;
}

/* Whether all frames have the first one's tag and destination MAC. */
static __rte_always_inline bool have_one_vlan(struct frames frames)
{
	const uint8_t *first = frame_at(frames, 0) - TAG_BYTES;
	const row_t head = row_at(first, 0);
	row_t differences = {0};

	if (frame_vlan(first) != frame_vlan(frame_at(frames, frames.slice.count - 1) - TAG_BYTES))
		return false;
#pragma GCC unroll 4
	for (size_t i = 0; i < frames.slice.count; i++)
		differences |= row_at(frame_at(frames, i) - TAG_BYTES, 0) ^ head;
	return row_is_zero(differences & row_of(UINT64_MAX >> 16, UINT64_MAX << 32));
}

/* Finds the VLAN of each frame. Returns whether any of them has rp_filter on. */
static __rte_always_inline bool enter_vlans(struct columns *columns, struct frames frames,
                                            const struct fib *fib, unsigned port)
{
	const enum ip_family family = frames.shape.family;
	const struct iface *vlan = vlan_of(frame_at(frames, 0) - TAG_BYTES, family, fib, port);
	unsigned rp_filters = RP_FILTER_OFF;

	if (vlan != NULL && have_one_vlan(frames)) {
		for (size_t first = 0; first < frames.slice.count; first += LANES)
			LANES_AT(columns->vlan_ids, first) = lanes_of(vlan->vlan);
		return vlan->rp_filter != RP_FILTER_OFF;
	}
	for (size_t i = 0; i < frames.slice.count; i++) {
		const uint8_t *frame = frame_at(frames, i) - TAG_BYTES;

		vlan = vlan_of(frame, family, fib, port);
		columns->vlan_ids[i] = frame_vlan(frame);
		if (likely(vlan != NULL))
			rp_filters |= vlan->rp_filter;
		else
			columns->lengths[i] = EXCEPTION;
	}
	return rp_filters != RP_FILTER_OFF;
}

static inline lanes_t add_halves(lanes_t words)
{
	return (words & 0xffff) + (words >> 16);
}

/* RFC 1071: a sound header's 16-bit words add up to 0xffff, with each carry added back in. */
static __rte_always_inline void verify_checksums(struct columns *columns, struct frames frames)
{
	for (size_t first = 0; first < frames.slice.count; first += LANES) {
		struct rte_mbuf *spare[LANES];
		struct rte_mbuf *const *packets = lane_packets(frames.slice, first, spare);
		lanes_t words[4], sum = add_halves(LANES_AT(columns->destinations, first));
		row_t rows[LANES];

		for (size_t i = 0; i < LANES; i++)
			rows[i] = row_at(packets[i], frame_offset(frames) + FRAME_IP);
		rows_transpose(rows, words);
		for (size_t word = 0; word < 4; word++)
			sum += add_halves(words[word]);
		LANES_AT(columns->lengths, first) |= (lanes_t)(add_halves(sum) != 0xffff);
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

static __rte_always_inline void find_own_sources(struct columns *columns, struct slice slice,
                                                 const struct own_sources *own)
{
	const row_t octets = row_at((const void *)own->octets, 0);
	uint64_t suspects = 0;
	lanes_t any = {0};

	for (size_t first = 0; first < slice.count; first += LANES)
		any |= lanes_all_bytes_in(LANES_AT(columns->sources, first), octets);
	if (!lanes_any(any))
		return;
	for (size_t first = 0; first < slice.count; first += LANES)
		suspects |=
			lanes_signs(lanes_all_bytes_in(LANES_AT(columns->sources, first), octets))
			<< first;
	FOR_EACH_BIT(i, suspects) {
		if (unlikely(own_sources_may_have(own, columns->sources[i])))
			columns->lengths[i] = EXCEPTION;
	}
}

static __rte_always_inline void check_reverse_paths(struct columns *columns, struct frames frames,
                                                    const struct fib *fib, const struct iface *port)
{
	const struct iface untagged = *port;
	column_t back;

	table_lookup_ipv4(&fib->tables[IPV4], columns->sources, back, frames.slice.count);
	for (size_t i = 0; i < frames.slice.count; i++) {
		const struct adjacency *adjacency = nexthop_adjacency(&fib->nexthops, back[i]);
		const struct iface *in =
			frames.shape.tagged
				? iface_of_vlan(&fib->ifaces, untagged.port, columns->vlan_ids[i])
				: &untagged;

		if (unlikely(in == NULL || (reverse_path_check(adjacency, in) != REASON_NONE &&
		                            in->rp_filter != RP_FILTER_OFF)))
			columns->lengths[i] = EXCEPTION;
	}
}

static __rte_always_inline void stage_ingress(struct columns *columns, struct frames frames,
                                              const struct fib *fib, const struct iface *port)
{
	bool has_rp_filter = frames.shape.tagged ? enter_vlans(columns, frames, fib, port->port)
	                                         : port->rp_filter != RP_FILTER_OFF;

	if (frames.shape.family == IPV6)
		return;
	if (columns->needs_checksums)
		verify_checksums(columns, frames);
	find_dhcp(columns, frames);
	find_own_sources(columns, frames.slice, &fib->own_sources);
	if (has_rp_filter)
		check_reverse_paths(columns, frames, fib, port);
}
