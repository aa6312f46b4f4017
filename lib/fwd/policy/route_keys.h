/* The keys of up to 64 route lookups, as columns. */
#pragma once

#include "fwd/policy/route_rules.h"
#include "fwd/table/table_column.h"

struct route_columns {
	size_t count;
	struct route_key common; /* has each field that has no column */
	const uint32_t *columns[ROUTE_FIELDS];
	struct ipv6_destinations to; /* the destinations as they lie; IPv4 has only `first` */
	column_t room[ROUTE_FIELDS];
};

_Static_assert(sizeof(uint32_t[ROUTE_FIELDS]) % sizeof(row_t) == 0, "they are cleared in rows");

/* The caller adds `to`, and the columns that the rules read. */
static inline void route_columns_begin(struct route_columns *route, enum ip_family family,
                                       size_t count)
{
	route->count = count;
	route->common.family = family;
	route->common.unknown = 0;
	/* GCC makes `rep stos` of a memset(), which takes far longer to start. */
	simd_fill_bytes((uint8_t *)route->common.fields, 0, sizeof(route->common.fields));
	simd_fill_bytes((uint8_t *)route->columns, 0, sizeof(route->columns));
}

/* A column of its own for a field, for the caller to fill. */
static inline uint32_t *route_columns_add(struct route_columns *route, enum route_field field)
{
	route->columns[field] = route->room[field];
	return route->room[field];
}

static inline struct route_key route_columns_key(const struct route_columns *route, size_t i)
{
	struct route_key key = route->common;

	for (int field = 0; field < ROUTE_FIELDS; field++) {
		if (route->columns[field] != NULL)
			key.fields[field] = route->columns[field][i];
	}
	return key;
}

static inline void column_reverse_bytes(uint32_t *to, const uint32_t *from, size_t count)
{
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(to, first) = lanes_reverse_bytes(LANES_AT(from, first));
}

/* Where each packet has come in: all by `sole`, or if that is NULL, by their lanes of `ins`. */
struct arrivals {
	const struct iface *sole;
	const struct iface *const *ins;
};

static inline const struct iface *arrival_of(struct arrivals arrivals, size_t i)
{
	return arrivals.sole ?: arrivals.ins[i];
}

static inline void route_columns_set_arrivals(struct route_columns *route, struct arrivals arrivals,
                                              uint64_t packets)
{
	static const enum route_field fields[] = {ROUTE_IIF, ROUTE_VRF, ROUTE_VRF_TABLE};

	if (arrivals.sole != NULL) {
		route_key_set_arrival(&route->common, arrivals.sole);
		return;
	}
	FOR_EACH_BIT(i, packets) {
		route_key_set_arrival(&route->common, arrivals.ins[i]);
#pragma GCC unroll 4
		for (size_t at = 0; at < RTE_DIM(fields); at++)
			route_columns_add(route, fields[at])[i] = route->common.fields[fields[at]];
	}
}

static inline uint64_t route_field_in_range(const struct route_columns *route, unsigned field,
                                            struct word_range range)
{
	if (route->columns[field] == NULL)
		return word_is_in_range(route->common.fields[field], range) ? UINT64_MAX : 0;
	if (range.span == 0)
		return column_masked_equal(route->columns[field], route->count, range.mask,
		                           range.low);
	return column_in_range(route->columns[field], route->count, range);
}

/* Sets the top bit of each lane if route_look_up() may call an address with that octet reserved. */
static __rte_always_inline lanes_t lanes_reserved(lanes_t octets, enum ip_family family)
{
	return (octets - 1) | ((family == IPV4 ? 223 : 0xfd) - octets) |
	       (family == IPV4 ? (lanes_t)(octets == IN_LOOPBACKNET) : octets);
}

/* Those whose address may be reserved. Its first octet is `shift` bits up in its column's word. */
static __rte_always_inline uint64_t find_reserved(const uint32_t *words, unsigned shift,
                                                  size_t count, enum ip_family family)
{
	uint64_t found = 0;
	lanes_t any = {0};

	for (size_t first = 0; first < count; first += LANES)
		any |= lanes_reserved(LANES_AT(words, first) >> shift & UINT8_MAX, family);
	for (size_t first = 0; unlikely(lanes_signs(any) != 0) && first < count; first += LANES)
		found |= lanes_signs(lanes_reserved(LANES_AT(words, first) >> shift & UINT8_MAX,
		                                    family))
		         << first;
	return found;
}

/* The same from the first big-endian word of each address. */
static inline uint64_t may_be_reserved(const uint32_t *first_words, size_t count,
                                       enum ip_family family)
{
	return find_reserved(first_words, 24, count, family);
}
