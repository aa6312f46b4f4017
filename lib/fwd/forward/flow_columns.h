/* What the flow stage has found out about a slice, for the stages after it. */
#pragma once

#include "fwd/base/simd.h"
#include "fwd/table/flow_table.h"

/* They say which lanes of the columns mean anything. If none is tracked, the rest are stale. */
struct flow_masks {
	_Alignas(32) uint64_t tracked; /* they were live at conntrack's hook, and not exempt */
	uint64_t found;                /* they have a flow, whatever becomes of them */
	uint64_t carried;              /* and that is open, so its state and translation hold */
	uint64_t unusual;    /* of the tracked: a protocol or fragment that never has a flow */
	uint64_t syn_acks;   /* of the tracked */
	uint64_t echoes;     /* of the carried */
	uint64_t translated; /* likewise */
	uint64_t rerouted;   /* likewise: Linux may end their connection for their way out */
	uint64_t bad_resets;
	uint64_t overruled; /* they are punted with their lane of `reasons` */
	uint64_t waiting;   /* they must wait for earlier packets, under their lane of `tickets` */
};

_Static_assert(sizeof(struct flow_masks) % sizeof(row_t) == 0, "they are cleared in whole rows");

/* flow_probe.h's own. */
struct flow_probe {
	struct flow_index index;
	bool has_begun;
	column_t homes; /* the bucket's offset in bytes */
	column_t tags;
};

struct flow_columns {
	struct flow_masks masks;
	const struct flow_table *table; /* or NULL */
	uint32_t now;
	struct flow_probe probe;

	struct flow *flows[COLUMN_LENGTH]; /* never NULL, if there is a table */
	column_t numbers;

	/* Of the translated packets. Addresses and ports are what they leave with, big-endian. */
	column_t uplinks;
	column_t address[IP_ADDRESS_WORDS]; /* the destination, and after routing the source */
	column_t ports;
	column_t deltas; /* IPv4's: the header's in the high half, the transport's in the low */

	uint8_t reasons[COLUMN_LENGTH], tickets[COLUMN_LENGTH];
};

static inline unsigned address_words(enum ip_family family)
{
	return ip_bits(family) / 32;
}

static inline struct flow_entry *flow_columns_entry(const struct flow_columns *columns, size_t i)
{
	return &columns->table->entries[columns->numbers[i] / FLOW_DIRECTIONS];
}

static __rte_always_inline void flow_columns_read_address(struct flow_columns *columns, size_t i,
                                                          enum ip_family family, bool is_source)
{
	const loose_uint32_t *address = flow_new_address(columns->flows[i], family, is_source);

#pragma GCC unroll 4
	for (unsigned word = 0; word < address_words(family); word++)
		columns->address[word][i] = __builtin_bswap32(address[word]);
}

/* Fills the lanes of one translated packet. */
static __rte_always_inline void flow_columns_read_translation(struct flow_columns *columns,
                                                              size_t i, enum ip_family family)
{
	const struct flow *flow = columns->flows[i];

	flow_columns_read_address(columns, i, family, false);
	columns->ports[i] = __builtin_bswap32(flow_new_ports(flow, family, false));
	if (family == IPV6) {
		columns->uplinks[i] = columns->numbers[i] % FLOW_DIRECTIONS == FLOW_ORIGINAL
		                              ? flow_columns_entry(columns, i)->uplink
		                              : UPLINK_ANY;
		return;
	}
	columns->uplinks[i] = flow->ipv4.uplink;
	columns->deltas[i] = (uint32_t)__builtin_bswap16(flow->ipv4.ip_delta) << 16 |
	                     __builtin_bswap16(flow->ipv4.transport_delta);
}
