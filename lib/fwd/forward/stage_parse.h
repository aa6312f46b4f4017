/*
 * The parse stage reads each packet's headers into the columns, and makes an exception of any that
 * is not sound transit. A check may reject a good packet, which only costs it time, but never
 * admits a bad one: forward_scalar.c has the exact rules and their sources.
 *
 * What must be the same in every packet is XORed with the expected bytes into a `mismatch`, which
 * is tested once for the slice. What varies is gathered into one row of sixteen bytes a packet, and
 * the rows are transposed into four vectors of words.
 */
#pragma once

#include <netinet/in.h>

#include "fwd/forward/columns.h"
#include "fwd/forward/flow_probe.h"
#include "fwd/policy/field.h"
#include "fwd/table/table_column.h"

enum {
	FETCH_TURNS = 4, /* behind a firewall: in so many turns are a slice's routes fetched */
};

/* What a firewall has the stage do for IPv4, while each packet is at hand. */
struct firewall_wants {
	column_t *fields;
	struct flow_columns *flows; /* to begin the search for them, or NULL */
};

/* The bits that are not as expected, in one packet or in any of several. */
struct mismatch {
	row_t frame; /* its first sixteen bytes */
	row_t mbuf;  /* from data_off to ol_flags */
};

static inline row_t frame_row(uint64_t mac, uint16_t tag_type, uint16_t type, uint8_t first_byte)
{
	return row_of(mac, __builtin_bswap16(tag_type) | (uint64_t)__builtin_bswap16(type) << 32 |
	                           (uint64_t)first_byte << 48);
}

static inline row_t mbuf_row(uint16_t data_off, uint16_t segments, uint64_t flags)
{
	return row_of((uint64_t)segments << 32 | data_off, flags);
}

static __rte_always_inline struct mismatch expected_of(struct frames frames,
                                                       const struct iface *port)
{
	enum ip_family family = frames.shape.family;

	return (struct mismatch){
		frame_row(mac_bits(port->mac), RTE_ETHER_TYPE_VLAN, ether_type_of(family),
	                  family == IPV4 ? RTE_IPV4_VHL_DEF : 6 << 4),
		mbuf_row(frames.data_off, 1, RTE_MBUF_F_RX_IP_CKSUM_GOOD),
	};
}

static __rte_always_inline struct mismatch mismatch_of(const struct rte_mbuf *packet, size_t offset,
                                                       struct mismatch expected)
{
	return (struct mismatch){row_at(packet, offset) ^ expected.frame,
	                         row_at(packet, offsetof(struct rte_mbuf, data_off)) ^
	                                 expected.mbuf};
}

/*
 * The frames are whole, lie where frame_at() has them, and are of this shape with no IPv4 options.
 * They are for the port's MAC address, unless a VLAN or macvlan may have another.
 */
static __rte_always_inline bool is_as_expected(struct mismatch mismatch, struct frames frames)
{
	const struct shape shape = frames.shape;
	row_t frame = frame_row(frames_are_stacked(frames) ? 0 : UINT64_MAX >> 16,
	                        shape.tagged ? UINT16_MAX : 0, UINT16_MAX,
	                        shape.family == IPV4 ? 0xff : 0xf0);
	row_t mbuf = mbuf_row(UINT16_MAX, UINT16_MAX, RTE_MBUF_F_EXTERNAL | RTE_MBUF_F_INDIRECT);

	return row_is_zero((mismatch.frame & frame) | (mismatch.mbuf & mbuf));
}

/* The NIC has found the IPv4 headers' checksums right, also those of tunnels' outer headers. */
static inline bool checksums_are_good(struct mismatch mismatch)
{
	return row_is_zero(
		mismatch.mbuf &
		mbuf_row(0, 0, RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_OUTER_IP_CKSUM_BAD));
}

/* Four words: the mbuf's length and the IP length; TTL, protocol and checksum; both addresses. */
static __rte_always_inline row_t ipv4_row(const struct rte_mbuf *packet, size_t offset)
{
	row_t row = row_at(packet, offset + IPV4_TTL - 4);

	row = ROW_TAKE_HALVES(row, row_at(packet, offset + IPV4_LENGTH - 2), 1 << 1);
	return ROW_TAKE_HALVES(row, row_at(packet, offsetof(struct rte_mbuf, data_len)), 1 << 0);
}

/*
 * Four words: the payload's length, next header and hop limit; the source's first four bytes; the
 * destination's first four; its next two and the mbuf's length.
 */
static __rte_always_inline row_t ipv6_row(const struct rte_mbuf *packet, size_t offset)
{
	row_t row = row_at(packet, offset + IPV6_LENGTH);

	row = ROW_TAKE_WORDS(row, row_at(packet, offset + IPV6_DESTINATION - 8), 1 << 2 | 1 << 3);
	return ROW_TAKE_HALVES(row, row_at(packet, offsetof(struct rte_mbuf, data_len) - 14),
	                       1 << 7);
}

/*
 * These two fill one vector of each column, and return each frame's bytes of padding. Each check
 * leaves a lane's top bit set if it fails: a difference does so when it is negative, and a
 * comparison when it is true.
 */
static __rte_always_inline lanes_t parse_ipv4(struct columns *columns, size_t first,
                                              const lanes_t words[4], uint32_t tag)
{
	lanes_t length = lanes_pick_bytes(words[0], 3, 2, ZERO_BYTE, ZERO_BYTE) + FRAME_IP;
	lanes_t padding = (words[0] & 0xffff) - tag - length;
	lanes_t ttl = words[1] & 0xff, network = words[2] & 0xff;
	lanes_t fails = padding | (length - IPV4_PAYLOAD) | (ttl - 2) | (network - 1) |
	                (223 - network) | (lanes_t)(network == IN_LOOPBACKNET);

	/* The one checksum in 32,768 that decrement_ttl() would get wrong (RFC 1624). */
	fails |= (lanes_t)(words[1] >> 17 == 0x7fff);
	LANES_AT(columns->lengths, first) = length | lanes_spread_signs(fails);
	LANES_AT(columns->sources, first) = words[2];
	LANES_AT(columns->destinations, first) = words[3];
	return padding;
}

static __rte_always_inline lanes_t parse_ipv6(struct columns *columns, size_t first,
                                              const lanes_t words[4], uint32_t tag)
{
	lanes_t length = lanes_pick_bytes(words[0], 1, 0, ZERO_BYTE, ZERO_BYTE) + IPV6_PAYLOAD;
	lanes_t padding = (words[3] >> 16) - tag - length;
	lanes_t hop_limit = words[0] >> 24, next_header = words[0] & 0xff0000;
	lanes_t fails = padding | (hop_limit - 2) |
	                (lanes_t)(next_header == IPPROTO_HOPOPTS << 16) | (lanes_t)(words[1] == 0) |
	                (0xfd - (words[1] & 0xff));

	LANES_AT(columns->lengths, first) = length | lanes_spread_signs(fails);
	LANES_AT(columns->destinations, first) = words[2];
	LANES_AT(columns->destinations_more, first) = words[3];
	return padding;
}

/* Fills one vector of the firewall's fields, from the TTL to the end of the transport's row. */
static __rte_always_inline void parse_fields(column_t *fields, size_t first, const lanes_t words[4],
                                             struct rte_mbuf *const *packets, size_t offset)
{
	lanes_t transport[4];
	row_t rows[LANES];

#pragma GCC unroll 8
	for (size_t i = 0; i < LANES; i++)
		rows[i] = row_at(packets[i], offset + IPV4_PAYLOAD);
	rows_transpose(rows, transport);
#pragma GCC unroll 4
	for (size_t word = 0; word < 4; word++) {
		LANES_AT(fields[FIELD_TRANSPORT + word], first) =
			lanes_reverse_bytes(transport[word]);
		if (word > 0)
			LANES_AT(fields[IPV4_TTL_FIELD + word - 1], first) =
				lanes_reverse_bytes(words[word]);
	}
}

/* A round that also searches for flows is too long for the CPU to see the next one's loads. */
static __rte_always_inline void fetch_packets(struct frames frames, size_t first)
{
	if (first + LANES > frames.slice.count)
		return;
#pragma GCC unroll 8
	for (size_t i = 0; i < LANES; i++) {
		__builtin_prefetch(frames.slice.packets[first + i]);
		__builtin_prefetch(frame_at(frames, first + i));
	}
}

/* The packets that have made a slice fail is_as_expected(). */
static __rte_always_inline uint64_t find_mismatches(struct frames frames, struct mismatch expected)
{
	uint64_t found = 0;

	for (size_t i = frames.slice.count; i-- > 0;) {
		struct mismatch one =
			mismatch_of(frames.slice.packets[i], frame_offset(frames), expected);

		found = 2 * found + !is_as_expected(one, frames);
	}
	return found;
}

/*
 * Returns false if more than `tolerance` packets are not of this shape, or not as expected. With a
 * large table it starts to fetch the routes, or with `wants` those of the first turn.
 */
static __rte_always_inline bool stage_parse(struct columns *columns, struct frames frames,
                                            const struct fib *fib, const struct iface *port,
                                            const struct firewall_wants *wants, size_t tolerance)
{
	const struct mismatch expected = expected_of(frames, port);
	const bool is_ipv4 = frames.shape.family == IPV4;
	const size_t offset = frame_offset(frames), tag = tag_bytes(frames.shape);
	const struct table *table = &fib->tables[frames.shape.family];
	const bool prefetches = atomic_load_explicit(&table->is_large, memory_order_relaxed);
	const bool has_fields = is_ipv4 && wants != NULL;
	const bool has_flows = has_fields && wants->flows != NULL;
	const size_t turns = wants != NULL ? FETCH_TURNS : 1;
	lanes_t padding = {0};
	row_t fragments = {0};
	struct mismatch all = {0};
	uint64_t mismatches;

	for (size_t first = 0; first < frames.slice.count; first += LANES) {
		struct rte_mbuf *spare[LANES];
		struct rte_mbuf *const *packets = lane_packets(frames.slice, first, spare);
		row_t rows[LANES];
		lanes_t words[4];

		if (has_flows)
			fetch_packets(frames, first + LANES);
#pragma GCC unroll 8
		for (size_t i = 0; i < LANES; i++) {
			struct mismatch one = mismatch_of(packets[i], offset, expected);

			all.frame = row_accumulate(all.frame, one.frame);
			all.mbuf = row_accumulate(all.mbuf, one.mbuf);
			if (has_fields)
				fragments = row_accumulate(
					fragments, row_at(packets[i], offset + IPV4_TTL - 4));
			rows[i] = is_ipv4 ? ipv4_row(packets[i], offset)
			                  : ipv6_row(packets[i], offset);
		}
		rows_transpose(rows, words);
		if (is_ipv4)
			padding |= parse_ipv4(columns, first, words, tag);
		else
			padding |= parse_ipv6(columns, first, words, tag);
		if (has_fields)
			parse_fields(wants->fields, first, words, packets, offset);
		if (has_flows) {
			flow_probe_step(wants->flows, first, frames.slice.count);
			flow_probe_hash(wants->flows, IPV4, wants->fields, words[1] >> 8 & 0xff,
			                first);
		}
		if (prefetches && first / LANES % turns == 0)
			table_prefetch(table, frames.shape.family, words[is_ipv4 ? 3 : 2]);
	}
	columns->has_padding = lanes_any(padding);
	columns->needs_checksums = is_ipv4 && !checksums_are_good(all);
	columns->has_fragments =
		!has_fields ||
		!row_is_zero(
			fragments &
			row_of((uint32_t)RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)
	                               << 16,
	                       0));
	columns->has_suspect_transport =
		!row_is_zero(all.mbuf & mbuf_row(0, 0, RTE_MBUF_F_RX_L4_CKSUM_BAD));
	if (likely(is_as_expected(all, frames)))
		return true;
	mismatches = find_mismatches(frames, expected);
	make_exceptions(columns, mismatches);
	return (size_t)__builtin_popcountll(mismatches) <= tolerance;
}
