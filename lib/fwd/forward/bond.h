/* The choice of a bond's member. It reads the fields that Linux does, but hashes them otherwise. */
#pragma once

#include <rte_mbuf.h>

#include "fwd/packet/flow_hash.h"
#include "fwd/table/iface.h"

/* A packet as it leaves. */
struct bond_frame {
	const uint8_t *macs;  /* the destination and the source; sixteen bytes can be read */
	const uint8_t *frame; /* where an untagged one would begin */
	unsigned length;      /* from there */
	unsigned vlan;
	enum ip_family family;
};

/* The port that carries the packet's flow, or NO_MEMBER. `buckets` are the bond's. */
static __rte_always_inline uint8_t bond_choose(const _Atomic uint8_t buckets[BOND_BUCKETS],
                                               enum bond_policy policy, struct bond_frame packet)
{
	const unsigned addresses = FLOW_SOURCE | FLOW_DESTINATION;
	const uint64_t source_mac = mac_bits(packet.macs + MAC_BYTES);
	uint32_t hash = 0;

	if (policy == BOND_LAYER3_4)
		hash = flow_hash(packet.frame, packet.length, packet.family,
		                 addresses | FLOW_SOURCE_PORT | FLOW_DESTINATION_PORT);
	else if (policy == BOND_VLAN_SOURCE_MAC)
		hash = _mm_crc32_u64(packet.vlan, source_mac);
	else
		hash = _mm_crc32_u64(_mm_crc32_u64(hash, source_mac), mac_bits(packet.macs));
	if (policy == BOND_LAYER2_3)
		hash ^= flow_hash(packet.frame, packet.length, packet.family, addresses);
	/* Equal paths are chosen by the low bits, so these must not follow from those. */
	return atomic_load_explicit(&buckets[hash * 0x9e3779b1u / (UINT32_MAX / BOND_BUCKETS + 1)],
	                            memory_order_relaxed);
}

/* The same for a packet that has been rewritten. */
static __rte_always_inline uint8_t bond_choose_for(const _Atomic uint8_t buckets[BOND_BUCKETS],
                                                   enum bond_policy policy,
                                                   const struct rte_mbuf *packet)
{
	const uint8_t *macs = rte_pktmbuf_mtod(packet, const uint8_t *);
	const unsigned tag = frame_is_tagged(macs) ? TAG_BYTES : 0;
	const uint8_t *frame = macs + tag;
	const unsigned length = packet->data_len - tag, vlan = tag != 0 ? frame_vlan(macs) : 0;

	if (frame[FRAME_IP] >> 4 == 4)
		return bond_choose(buckets, policy,
		                   (struct bond_frame){macs, frame, length, vlan, IPV4});
	return bond_choose(buckets, policy, (struct bond_frame){macs, frame, length, vlan, IPV6});
}
