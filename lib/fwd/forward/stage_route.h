/* The route stage looks each destination up, and fills the column of nexthops. */
#pragma once

#include "fwd/forward/columns.h"
#include "fwd/forward/reverse_column.h"

/* Fills the first `count` columns of an IPv6 address. */
static __rte_always_inline void read_address_words(struct route_columns *route,
                                                   enum route_field field, struct slice slice,
                                                   size_t offset, size_t count)
{
	for (size_t first = 0; first < slice.count; first += LANES) {
		struct rte_mbuf *spare[LANES];
		struct rte_mbuf *const *packets = lane_packets(slice, first, spare);
		lanes_t words[IP_ADDRESS_WORDS];
		row_t rows[LANES];

#pragma GCC unroll 8
		for (size_t i = 0; i < LANES; i++)
			rows[i] = row_at(packets[i], offset);
		rows_transpose(rows, words);
#pragma GCC unroll 4
		for (size_t word = 0; word < count; word++)
			LANES_AT(route_columns_add(route, field + word), first) =
				lanes_reverse_bytes(words[word]);
	}
}

/* Fills those columns of one address that the `fields` need. Most IPv6 rules stop at 64 bits. */
static __rte_always_inline void read_addresses(struct route_columns *route, enum route_field field,
                                               const struct columns *columns, struct frames frames,
                                               uint32_t fields)
{
	const bool is_source = field == ROUTE_SOURCE;
	const size_t offset = frame_offset(frames) + (is_source ? IPV6_SOURCE : IPV6_DESTINATION);
	const size_t half = IP_ADDRESS_WORDS / 2;

	if (frames.shape.family == IPV4)
		column_reverse_bytes(route_columns_add(route, field),
		                     is_source ? columns->sources : columns->destinations,
		                     frames.slice.count);
	else if (fields >> (field + half) & first_lanes(half))
		read_address_words(route, field, frames.slice, offset, IP_ADDRESS_WORDS);
	else
		read_address_words(route, field, frames.slice, offset, half);
}

static inline uint32_t *read_words(struct route_columns *route, enum route_field field,
                                   struct slice slice, size_t offset)
{
	uint32_t *column = route_columns_add(route, field);

#pragma GCC unroll 4
	for (size_t i = 0; i < slice.count; i++)
		column[i] =
			__builtin_bswap32(read_word((const uint8_t *)slice.packets[i] + offset));
	return column;
}

/* Returns the packets for which the columns hold: whole TCP and UDP, straight after the IP header.
 */
static inline uint64_t read_transport(struct route_columns *route, const struct columns *columns,
                                      struct frames frames)
{
	const bool is_ipv4 = frames.shape.family == IPV4;
	const uint32_t payload = is_ipv4 ? IPV4_PAYLOAD : IPV6_PAYLOAD;
	const uint32_t fragment_bits = (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK) << 16;
	const size_t count = frames.slice.count, offset = frame_offset(frames);
	/* The word that ends with the protocol, which in IPv4 begins with the fragment's flags. */
	uint32_t *protocols = read_words(route, ROUTE_PROTOCOL, frames.slice,
	                                 offset + (is_ipv4 ? IPV4_PROTOCOL : IPV6_NEXT_HEADER) - 3);

	read_words(route, ROUTE_PORTS, frames.slice, offset + payload);
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(protocols, first) &= is_ipv4 ? fragment_bits | UINT8_MAX : UINT8_MAX;
	return (column_equal(protocols, count, IPPROTO_TCP) |
	        column_equal(protocols, count, IPPROTO_UDP)) &
	       lanes_outside(columns->lengths, count,
	                     (struct word_range){UINT32_MAX, 0, payload + sizeof(uint32_t) - 1});
}

/* Reads only what the rules ask for. What it cannot route gets NEXTHOP_SLOW, and so goes singly. */
static __rte_noinline __rte_unused void route_by_rules(struct columns *columns,
                                                       struct frames frames, const struct fib *fib)
{
	const struct route_rules *rules = columns->rules;
	const uint32_t fields = rules != NULL ? rules->fields : 0;
	const size_t count = frames.slice.count, offset = frame_offset(frames);
	const uint32_t address_bits = first_lanes(IP_ADDRESS_WORDS);
	const bool is_ipv4 = frames.shape.family == IPV4;
	const bool checks_sources = is_ipv4 && columns->has_rp_filter;
	uint64_t packets = plain_packets(columns, frames.slice);
	struct route_columns route;

	route_columns_begin(&route, frames.shape.family, count);
	route.to = (struct ipv6_destinations){columns->destinations, columns->destinations_more,
	                                      (void *const *)frames.slice.packets,
	                                      offset + IPV6_DESTINATION};
	if (fields & address_bits << ROUTE_SOURCE || checks_sources)
		read_addresses(&route, ROUTE_SOURCE, columns, frames, fields);
	if (fields & address_bits << ROUTE_DESTINATION || checks_sources)
		read_addresses(&route, ROUTE_DESTINATION, columns, frames, fields);
	if (fields >> ROUTE_FIRST_WORD & 1)
		read_words(&route, ROUTE_FIRST_WORD, frames.slice, offset + FRAME_IP);
	/* In a VRF, neighbour discovery has another `iif` than the rest, and so goes singly. */
	if ((fields & ROUTE_TRANSPORT_BITS && rules->read_transport) ||
	    (frames.shape.family == IPV6 && fields >> ROUTE_IIF & 1 && rules->has_vrfs))
		packets &= read_transport(&route, columns, frames);
	route_columns_set_arrivals(&route, arrivals_of(columns), packets);
	route_column(fib, rules, &route, packets, columns->nexthops);
	if (checks_sources)
		make_exceptions(columns,
		                find_filtered_sources(fib, rules, &route, arrivals_of(columns),
		                                      columns->nexthops, packets));
}

static __rte_always_inline void stage_route(struct columns *columns, struct frames frames,
                                            const struct fib *fib)
{
	const struct table *table = &fib->tables[frames.shape.family];
	struct ipv6_destinations ipv6 = {columns->destinations, columns->destinations_more,
	                                 (void *const *)frames.slice.packets,
	                                 frame_offset(frames) + IPV6_DESTINATION};

	if (unlikely(columns->needs_rules))
		route_by_rules(columns, frames, fib);
	else if (frames.shape.family == IPV4)
		table_lookup_ipv4(table, columns->destinations, columns->nexthops,
		                  frames.slice.count);
	else
		table_lookup_ipv6(table, ipv6, columns->nexthops, frames.slice.count);
}
