/* The last steps of a packet that leaves: the choice among equal paths, and its Ethernet header. */
#pragma once

#include <rte_mbuf.h>

#include "fwd/forward/forward.h"
#include "fwd/packet/flow_hash.h"

/* The member of a group that carries the packet's flow; any other adjacency itself. */
static __rte_always_inline const struct adjacency *
egress_choose(const struct fib *fib, const struct adjacency *adjacency, const uint8_t *frame,
              unsigned length, enum ip_family family)
{
	const struct nexthop_group *group = group_of(adjacency);
	uint32_t hash;

	if (adjacency->kind != ADJACENCY_GROUP)
		return adjacency;
	hash = flow_hash(frame, length, family,
	                 atomic_load_explicit(&fib->flow_fields[family], memory_order_relaxed));
	return group_choose(group, hash);
}

/* Makes the mbuf hold just the untagged frame at `frame`, addressed and tagged for `adjacency`. */
static __rte_always_inline void egress_address(const struct forwarder *forwarder,
                                               struct rte_mbuf *mbuf, uint8_t *frame,
                                               unsigned length, const struct adjacency *adjacency)
{
	struct iface_counters *counters = forwarder_counters(forwarder);

	if (unlikely(adjacency->macvlan != 0))
		traffic_count(&counters[adjacency_iface_id(adjacency)].sent, length);
	if (adjacency->vlan != 0) {
		traffic_count(&counters[iface_id(adjacency->port, adjacency->vlan)].sent, length);
		frame -= TAG_BYTES;
		length += TAG_BYTES;
		write_be16(frame + FRAME_TYPE, RTE_ETHER_TYPE_VLAN);
		write_be16(frame + TAG_CONTROL, adjacency->vlan);
	}
	memcpy(frame, adjacency, FRAME_TYPE);
	mbuf->data_off = frame - (uint8_t *)mbuf->buf_addr;
	mbuf->pkt_len = mbuf->data_len = length;
}
