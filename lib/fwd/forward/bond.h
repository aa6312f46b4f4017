/* The choice of a bond's member. It reads the fields that Linux does, but hashes them otherwise. */
#pragma once

#include <rte_mbuf.h>

#include "fwd/base/simd.h"
#include "fwd/packet/flow_hash.h"
#include "fwd/table/iface.h"

enum {
	BOND_LAYER3_4_FIELDS =
		FLOW_SOURCE | FLOW_DESTINATION | FLOW_SOURCE_PORT | FLOW_DESTINATION_PORT,
	BOND_RUN = 8,
};

/* A packet as it leaves. */
struct bond_frame {
	const uint8_t *macs;  /* the destination and the source; sixteen bytes can be read */
	const uint8_t *frame; /* where an untagged one would begin */
	unsigned length;      /* from there */
	unsigned vlan;
	enum ip_family family;
};

static __rte_always_inline uint32_t bond_hash(enum bond_policy policy, struct bond_frame packet)
{
	const uint64_t source_mac = mac_bits(packet.macs + MAC_BYTES);
	uint32_t hash = 0;

	if (policy == BOND_LAYER3_4)
		hash = flow_hash(packet.frame, packet.length, packet.family, BOND_LAYER3_4_FIELDS);
	else if (policy == BOND_VLAN_SOURCE_MAC)
		hash = _mm_crc32_u64(packet.vlan, source_mac);
	else
		hash = _mm_crc32_u64(_mm_crc32_u64(hash, source_mac), mac_bits(packet.macs));
	if (policy == BOND_LAYER2_3)
		hash ^= flow_hash(packet.frame, packet.length, packet.family,
		                  FLOW_SOURCE | FLOW_DESTINATION);
	return hash;
}

/* The same for a packet that has been rewritten. */
static __rte_always_inline uint32_t bond_hash_of(enum bond_policy policy,
                                                 const struct rte_mbuf *packet)
{
	const uint8_t *macs = rte_pktmbuf_mtod(packet, const uint8_t *);
	const unsigned tag = frame_is_tagged(macs) ? TAG_BYTES : 0;
	const uint8_t *frame = macs + tag;
	const unsigned length = packet->data_len - tag, vlan = tag != 0 ? frame_vlan(macs) : 0;

	if (frame[FRAME_IP] >> 4 == 4)
		return bond_hash(policy, (struct bond_frame){macs, frame, length, vlan, IPV4});
	return bond_hash(policy, (struct bond_frame){macs, frame, length, vlan, IPV6});
}

/*
 * has_plain_ports() as one row, from the EtherType or tag on: the bits that are fixed in a packet
 * whose ports follow its IP header, and their values. The protocol is below 64.
 */
struct plain_head {
	uint8_t mask[sizeof(row_t)], bits[sizeof(row_t)];
};

static const struct plain_head plain_heads[IP_FAMILIES][2] = {
	[IPV4] = {{{0xff, 0xff, 0xff, [8] = 0x3f, 0xff, 0, 0xc0}, {0x08, 0, 0x45}},
                  {{0xff, 0xff, [4] = 0xff, 0xff, 0xff, [12] = 0x3f, 0xff, 0, 0xc0},
                   {0x81, [4] = 0x08, 0, 0x45}}},
	[IPV6] = {{{0xff, 0xff, [8] = 0xc0}, {0x86, 0xdd}},
                  {{0xff, 0xff, [4] = 0xff, 0xff, [12] = 0xc0}, {0x81, [4] = 0x86, 0xdd}}},
};

/*
 * BOND_LAYER3_4's hashes of BOND_RUN rewritten packets, with one check for all. Returns false
 * unless they are plain TCP or UDP of this kind. One that ends before its ports is of no flow, so
 * it may get any hash.
 */
static __rte_always_inline bool bond_hash_run(struct rte_mbuf *const *packets, uint32_t *hashes,
                                              enum ip_family family, bool is_tagged)
{
	const struct plain_head *head = &plain_heads[family][is_tagged];
	const uint64_t with_ports = 1 << IPPROTO_TCP | 1 << IPPROTO_UDP;
	row_t differences = {0};
	uint64_t protocols = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < BOND_RUN; i++) {
		const uint8_t *macs = rte_pktmbuf_mtod(packets[i], const uint8_t *);
		const uint8_t *frame = macs + (is_tagged ? TAG_BYTES : 0);

		differences = row_accumulate(differences,
		                             row_at(macs, FRAME_TYPE) ^ row_at(head->bits, 0));
		protocols |= UINT64_C(1)
		             << frame[family == IPV4 ? IPV4_PROTOCOL : IPV6_NEXT_HEADER] % 64;
		hashes[i] = flow_hash_plain(frame, family, BOND_LAYER3_4_FIELDS);
	}
	return row_is_zero(differences & row_at(head->mask, 0)) && (protocols & ~with_ports) == 0;
}

/* The same for the kind of the first packet. */
static __rte_always_inline bool bond_hash_alike(struct rte_mbuf *const *packets, uint32_t *hashes)
{
	const uint8_t *macs = rte_pktmbuf_mtod(packets[0], const uint8_t *);

	if (!frame_is_tagged(macs))
		return macs[FRAME_IP] >> 4 == 4 ? bond_hash_run(packets, hashes, IPV4, false)
		                                : bond_hash_run(packets, hashes, IPV6, false);
	return macs[TAG_BYTES + FRAME_IP] >> 4 == 4 ? bond_hash_run(packets, hashes, IPV4, true)
	                                            : bond_hash_run(packets, hashes, IPV6, true);
}

/* Equal paths are chosen by a hash's low bits, so a bond's bucket must not follow from those. */
static inline lanes_t bond_buckets(lanes_t hashes)
{
	return hashes * 0x9e3779b1u / (UINT32_MAX / BOND_BUCKETS + 1);
}

/* The port that carries the packet's flow, or NO_MEMBER. `buckets` are the bond's. */
static inline uint8_t bond_choose(const _Atomic uint8_t buckets[BOND_BUCKETS],
                                  enum bond_policy policy, struct bond_frame packet)
{
	return atomic_load_explicit(&buckets[bond_buckets(lanes_of(bond_hash(policy, packet)))[0]],
	                            memory_order_relaxed);
}

/* The same for up to 64 rewritten packets. In short loops the CPU overlaps more of them. */
static __rte_always_inline void bond_choose_each(const _Atomic uint8_t buckets[BOND_BUCKETS],
                                                 enum bond_policy policy,
                                                 struct rte_mbuf *const *packets, size_t count,
                                                 uint8_t *members)
{
	column_t hashes;

	for (size_t first = 0; first < count; first += BOND_RUN) {
		const size_t end = RTE_MIN(first + BOND_RUN, count);

		if (policy == BOND_LAYER3_4 && end == first + BOND_RUN &&
		    likely(bond_hash_alike(&packets[first], &hashes[first])))
			continue;
		for (size_t i = first; i < end; i++)
			hashes[i] = bond_hash_of(policy, packets[i]);
	}
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(hashes, first) = bond_buckets(LANES_AT(hashes, first));
#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		members[i] = atomic_load_explicit(&buckets[hashes[i]], memory_order_relaxed);
}
