/*
 * The TCP segments without a flow that workers have lately seen. An entry does not name its
 * interfaces, and this tells the conntrack thread at once that one passes a port. A later tuple may
 * take an earlier one's place, which only delays that connection's move to the fast path.
 */
#pragma once

#include <stdatomic.h>

#include "fwd/table/flow_tuple.h"

enum {
	RECENT_TUPLE_BITS = 14,
};

/* Any worker writes it. */
struct recent_tuples {
	_Atomic uint32_t hashes[1 << RECENT_TUPLE_BITS];
};

/* Never 0. */
static inline uint32_t recent_tuple_hash(const struct flow_tuple *tuple)
{
	uint32_t hash = (uint32_t)tuple->source_port << 16 | tuple->destination_port;

	for (size_t at = 0; at < IP_ADDRESS_BYTES; at += sizeof(uint32_t)) {
		hash = (hash ^ hash >> 15 ^ *(const loose_uint32_t *)(tuple->source.bytes + at)) *
		       UINT32_C(0x9e3779b1);
		hash = (hash ^ hash >> 15 ^
		        *(const loose_uint32_t *)(tuple->destination.bytes + at)) *
		       UINT32_C(0x9e3779b1);
	}
	return hash | 1;
}

static inline void recent_tuples_note(struct recent_tuples *recent, const struct flow_tuple *tuple)
{
	const uint32_t hash = recent_tuple_hash(tuple);

	atomic_store_explicit(&recent->hashes[hash >> (32 - RECENT_TUPLE_BITS)], hash,
	                      memory_order_relaxed);
}

static inline bool recent_tuples_have(const struct recent_tuples *recent,
                                      const struct flow_tuple *tuple)
{
	const uint32_t hash = recent_tuple_hash(tuple);

	return atomic_load_explicit(&recent->hashes[hash >> (32 - RECENT_TUPLE_BITS)],
	                            memory_order_relaxed) == hash;
}
