/* Fills a field's column when it is first asked for. It is compiled for each instruction set. */
#pragma once

#include <linux/netfilter/nf_conntrack_common.h>

#include "fwd/packet/headers.h"
#include "fwd/policy/inspection.h"
#include "fwd/policy/route_column.h"

enum {
	ROW_WORDS = sizeof(row_t) / sizeof(uint32_t),
};

static void fill_fixed(struct inspection *inspection, unsigned number);
static void fill_field(struct inspection *inspection, unsigned number);

/* NOLINTBEGIN(misc-no-recursion): a field is made from fields of lower numbers. */

/* A fixed field's column may be written, and inspection_forget() must then be called. */
static __rte_always_inline uint32_t *field_column(struct inspection *inspection, unsigned number)
{
	if (!inspection_has(inspection, number))
		(number < FIXED_FIELDS ? fill_fixed : fill_field)(inspection, number);
	return inspection->columns[number];
}

/* Fills four fields from the bytes at `offset` of each IP header, or at its lane of `offsets`. */
static __rte_always_inline void fill_rows(struct inspection *inspection, unsigned first_field,
                                          size_t offset, const uint32_t *offsets)
{
	const size_t count = inspection_count(inspection);

	for (size_t first = 0; first < count; first += LANES) {
		row_t rows[LANES];
		lanes_t words[ROW_WORDS];

#pragma GCC unroll 8
		for (size_t i = 0; i < LANES; i++)
			rows[i] = row_at(inspection->headers[first + i],
			                 offsets != NULL ? (uint16_t)offsets[first + i] : offset);
		rows_transpose(rows, words);
#pragma GCC unroll 4
		for (size_t word = 0; word < ROW_WORDS; word++)
			LANES_AT(inspection->columns[first_field + word], first) =
				lanes_reverse_bytes(words[word]);
	}
	inspection->filled[0] |= first_lanes(ROW_WORDS) << first_field;
}

/* Two words are read alone, and the rest by rows. IPv4's row begins with the second once more. */
static void fill_fixed(struct inspection *inspection, unsigned number)
{
	const unsigned lone_words = 2, first_row = inspection->family == IPV4 ? 1 : lone_words;
	uint32_t *column = inspection->columns[number];

	if (number < lone_words) {
#pragma GCC unroll 4
		for (size_t i = 0; i < inspection_count(inspection); i++)
			column[i] = __builtin_bswap32(
				read_word(inspection->headers[i] + sizeof(uint32_t) * number));
	} else if (number < FIELD_TRANSPORT) {
		number -= (number - first_row) % ROW_WORDS;
		fill_rows(inspection, number, sizeof(uint32_t) * number, NULL);
	} else if (number < FIELD_PROTOCOL) {
		fill_rows(inspection, FIELD_TRANSPORT, 0, inspection->transport_offsets);
	} else {
		for (size_t first = 0; first < inspection_count(inspection); first += LANES)
			LANES_AT(column, first) =
				lanes_of(number == FIELD_CT ? NF_CT_STATE_INVALID_BIT : 0);
	}
	inspection->filled[0] |= UINT64_C(1) << number;
}

static inline lanes_t derive(lanes_t lanes, struct derivation derivation)
{
	if (derivation.rotation != 0)
		lanes = lanes << derivation.rotation | lanes >> (32 - derivation.rotation);
	lanes = (lanes & derivation.mask) ^ derivation.flips;
	return derivation.is_reversed ? lanes_reverse_bytes(lanes) : lanes;
}

static inline lanes_t xt_state(lanes_t ct)
{
	const uint32_t untracked = NF_CT_STATE_UNTRACKED_BIT;

	return (ct & (untracked - 1)) | ((lanes_t)((ct & untracked) != 0) & XT_STATE_UNTRACKED) |
	       (ct >> CT_STATUS_SHIFT & IPS_NAT_MASK) << XT_STATE_NAT_SHIFT;
}

/* One vector of a field that has a formula. */
static __rte_always_inline lanes_t compute_lanes(const struct inspection *inspection,
                                                 const struct field *field, size_t first)
{
	const lanes_t parent = LANES_AT(inspection->columns[field->parent], first);
	const lanes_t sizes = LANES_AT(inspection_sizes(inspection, inspection->place), first);

	switch (field->kind) {
	case FIELD_DERIVED:
		return derive(parent, field->derivation);
	case FIELD_XOR:
		return parent ^ LANES_AT(inspection->columns[field->other], first);
	case FIELD_PRESENCE:
		return (lanes_t)(parent != 0) & 1;
	case FIELD_XT_STATE:
		return xt_state(parent);
	case FIELD_LENGTH:
		return sizes + (inspection->place == PLACE_EGRESS ? FRAME_IP : 0);
	case FIELD_NETWORK_SIZE:
		return sizes;
	default:
		return lanes_max(sizes, LANES_AT(inspection->transport_offsets, first)) -
		       LANES_AT(inspection->transport_offsets, first);
	}
}

/* Room for a column of addresses as tables take them. */
struct lookup_addresses {
	column_t firsts, seconds;
	void *bases[COLUMN_LENGTH];
	struct ip_address translated[COLUMN_LENGTH];
};

/* Each packet's source or destination, as NAT has left it so far. */
static __rte_always_inline struct ipv6_destinations
addresses_to_look_up(struct inspection *inspection, bool is_source, struct lookup_addresses *room)
{
	const column_t *words = (const column_t *)field_column(
		inspection, address_field(inspection->family, is_source));
	const size_t offset = (is_source ? IPV6_SOURCE : IPV6_DESTINATION) - FRAME_IP;

	column_reverse_bytes(room->firsts, words[0], inspection_count(inspection));
	if (inspection->family == IPV6) {
		column_reverse_bytes(room->seconds, words[1], inspection_count(inspection));
		for (size_t i = 0; i < inspection_count(inspection); i++)
			room->bases[i] = inspection->headers[i] + offset;
		FOR_EACH_BIT(i, ~inspection->traits[TRAIT_UNTRANSLATED] & inspection->live) {
			room->translated[i] = inspection_address(inspection, i, is_source);
			room->bases[i] = room->translated[i].bytes;
		}
	}
	return (struct ipv6_destinations){room->firsts, room->seconds, room->bases, 0};
}

/* Looks those addresses up in the main table. */
static void inspection_route(struct inspection *inspection, bool is_source, uint32_t *nexthops)
{
	const struct table *table = &inspection->fib->tables[inspection->family];
	struct lookup_addresses room;
	const struct ipv6_destinations to = addresses_to_look_up(inspection, is_source, &room);

	if (inspection->family == IPV4)
		table_lookup_ipv4(table, to.first, nexthops, inspection_count(inspection));
	else
		table_lookup_ipv6(table, to, nexthops, inspection_count(inspection));
}

/* Gives a lookup through the ip rules both addresses, which change places if `is_source`. */
static void begin_route(struct inspection *inspection, struct route_columns *route,
                        struct lookup_addresses *room, bool is_source)
{
	const enum ip_family family = inspection->family;

	route_columns_begin(route, family, inspection_count(inspection));
	route->to = addresses_to_look_up(inspection, is_source, room);
	for (unsigned word = 0; word < ip_bits(family) / 32; word++) {
		route->columns[ROUTE_SOURCE + word] =
			field_column(inspection, address_field(family, !is_source) + word);
		route->columns[ROUTE_DESTINATION + word] =
			field_column(inspection, address_field(family, is_source) + word);
	}
}

/*
 * The lookup of the `fib` expression. What it shows the rules differs among kernels, and in a VRF
 * so does the table, unless it names the incoming interface.
 */
static __rte_noinline void look_up_for_fib(struct inspection *inspection, unsigned flags,
                                           uint32_t *nexthops)
{
	const struct iface_groups *ins = inspection->ifaces[SUBJECT_IN];
	const bool names_in = flags & NFTA_FIB_F_IIF, is_source = flags & NFTA_FIB_F_SADDR;
	uint64_t packets = inspection->scope & (names_in ? UINT64_MAX : ~inspection->in_vrf);
	struct lookup_addresses room;
	struct route_columns route;

	begin_route(inspection, &route, &room, is_source);
	route.common.fields[ROUTE_IIF] = LOOPBACK_IFINDEX;
	route.common.unknown = ROUTE_TRANSPORT_BITS | 1 << ROUTE_FIRST_WORD | 1 << ROUTE_OIF;
	/* Newer kernels look IPv6 up in a way that passes over no route. */
	if (inspection->family == IPV6)
		route.common.unknown |= ROUTE_PASSING_BIT;
	if (names_in && is_source && inspection->place == PLACE_FORWARD)
		route.common.unknown |= 1 << ROUTE_IIF;
	if (flags & NFTA_FIB_F_OIF)
		route.common.unknown |= 1 << ROUTE_VRF;
	if (inspection->rules != NULL && inspection->rules->fields & first_lanes(IP_ADDRESS_WORDS)
	                                                                     << ROUTE_SOURCE)
		packets &= ~may_be_reserved(route.columns[ROUTE_SOURCE], route.count,
		                            inspection->family);
	if (flags & NFTA_FIB_F_MARK)
		route.columns[ROUTE_MARK] = field_column(inspection, FIELD_MARK);
	for (size_t group = 0; inspection->in_vrf != 0 && group < ins->count; group++) {
		route_key_set_vrf(&route.common, ins->ifaces[group]);
		FOR_EACH_BIT(i, ins->packets[group] & packets) {
			route_columns_add(&route, ROUTE_VRF)[i] = route.common.fields[ROUTE_VRF];
			route_columns_add(&route, ROUTE_VRF_TABLE)[i] =
				route.common.fields[ROUTE_VRF_TABLE];
		}
	}
	FOR_EACH_BIT(i,
	             route_column(inspection->fib, inspection->rules, &route, packets, nexthops)) {
		const struct route_key key = route_columns_key(&route, i);

		nexthops[i] = route_look_up(inspection->fib, inspection->rules, &key, NULL);
	}
}

static inline void fill_nexthops(struct inspection *inspection, unsigned flags, uint32_t *nexthops)
{
	if (flags & FIB_BY_RULES && (inspection->rules != NULL || inspection->in_vrf != 0))
		look_up_for_fib(inspection, flags, nexthops);
	else
		inspection_route(inspection, flags & NFTA_FIB_F_SADDR, nexthops);
}

static inline void fill_iface_fields(struct inspection *inspection, enum subject subject)
{
	const unsigned first_field = subject == SUBJECT_IN ? FIELDS_OF_IN : FIELDS_OF_OUT;
	const struct iface_groups *groups = inspection->ifaces[subject];

	for (size_t group = 0; group < groups->count; group++) {
#pragma GCC unroll 8
		for (unsigned attribute = 0; attribute < IFACE_ATTRIBUTES; attribute++)
			inspection->columns[first_field + attribute][group] =
				iface_attribute(groups->ifaces[group], attribute);
	}
	inspection->filled[0] |= first_lanes(IFACE_ATTRIBUTES) << first_field;
}

static __rte_noinline void fill_field(struct inspection *inspection, unsigned number)
{
	const struct field field = inspection->program->fields[number];
	const size_t lanes = inspection_lanes(inspection, field.subject);
	uint32_t *column = inspection->columns[number];

	if (field_has_parent(&field))
		field_column(inspection, field.parent);
	if (field.kind == FIELD_XOR)
		field_column(inspection, field.other);
	if (field.kind <= LAST_FORMULA) {
		for (size_t first = 0; first < lanes; first += LANES)
			LANES_AT(column, first) = compute_lanes(inspection, &field, first);
	} else if (field.kind == FIELD_IFACE) {
		fill_iface_fields(inspection, field.subject);
	} else if (field.kind == FIELD_NEXTHOP) {
		fill_nexthops(inspection, field.detail, column);
	} else {
		inspection_fill_singly(inspection, number);
	}
	inspection->filled[number / 64] |= UINT64_C(1) << number % 64;
}

/* NOLINTEND(misc-no-recursion) */
