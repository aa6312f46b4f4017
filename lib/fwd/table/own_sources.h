/*
 * Linux refuses IPv4 whose source is one of its own or broadcast addresses. These two filters rule
 * that out for nearly every packet without a second route lookup. They never miss such an address.
 * Under ip rules they likewise spare a destination the lookup in the table `local`.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "fwd/base/ip.h"

enum {
	OCTET_SET_BITS = 128,
	OWN_SLOT_BITS = 16,
	OWN_SLOTS = 1 << OWN_SLOT_BITS,
};

struct own_sources {
	/*
	 * The first filter fits a vector register: the set of the octets that occur in any of the
	 * addresses, as lanes_all_bytes_in() reads it. A source passes if it has another octet.
	 */
	_Alignas(16) _Atomic uint8_t octets[OCTET_SET_BITS / 8];

	/* The second has a bit set where one of the addresses hashes. */
	_Atomic uint8_t slots[OWN_SLOTS / 8];

	/* How many addresses have set each bit and slot. For the control thread. */
	uint32_t octet_counts[OCTET_SET_BITS], slot_counts[OWN_SLOTS];
};

static inline size_t own_slot(uint32_t source)
{
	return (size_t)(source * 0x9e3779b1u) >> (32 - OWN_SLOT_BITS);
}

/* The second filter. `source` is as it lies in a packet. */
static inline bool own_sources_may_have(const struct own_sources *own, uint32_t source)
{
	const size_t slot = own_slot(source);

	return atomic_load_explicit(own->slots + slot / 8, memory_order_relaxed) >> slot % 8 & 1;
}

/* Adds an IPv4 prefix with a `step` of 1, or takes one out with -1. */
void own_sources_count(struct own_sources *own, const struct ip_prefix *prefix, int step);
