#include "fwd/table/own_sources.h"

#include <rte_byteorder.h>
#include <rte_common.h>

static void count_bit(_Atomic uint8_t *bits, uint32_t *counts, size_t bit, int step)
{
	counts[bit] += step;
	bits[bit / 8] = (bits[bit / 8] & ~(1 << bit % 8)) | (counts[bit] != 0) << bit % 8;
}

static void count_octet(struct own_sources *own, uint8_t octet, int step)
{
	count_bit(own->octets, own->octet_counts, 8 * (octet >> 4) + octet % 8, step);
}

static void count_octets(struct own_sources *own, const struct ip_prefix *prefix, int step)
{
	for (int at = 0; at < 4; at++) {
		int free_bits = 8 * (at + 1) - prefix->length;
		unsigned values = free_bits > 0 ? 1u << RTE_MIN(free_bits, 8) : 1;

		for (unsigned i = 0; i < values; i++)
			count_octet(own, prefix->address.bytes[at] + i, step);
	}
}

static void count_slots(struct own_sources *own, const struct ip_prefix *prefix, int step)
{
	uint32_t first = rte_be_to_cpu_32(*(const loose_uint32_t *)prefix->address.bytes);
	bool everywhere = 32 - prefix->length >= OWN_SLOT_BITS;
	uint32_t count = everywhere ? OWN_SLOTS : 1u << (32 - prefix->length);

	for (uint32_t i = 0; i < count; i++) {
		uint32_t slot = everywhere ? i : own_slot(rte_cpu_to_be_32(first + i));

		count_bit(own->slots, own->slot_counts, slot, step);
	}
}

void own_sources_count(struct own_sources *own, const struct ip_prefix *prefix, int step)
{
	count_octets(own, prefix, step);
	count_slots(own, prefix, step);
}
