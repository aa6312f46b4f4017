/* When a NIC's verdict on a TCP or UDP checksum can be believed. */
#pragma once

#include <netinet/in.h>

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_udp.h>

/*
 * Intel's drivers call a checksum good whenever no error bit is set, also if the NIC never looked.
 * It looks at what it has recognised as TCP or UDP. Packet types do not tell of IP options and
 * extension headers on every NIC, so the header itself must show that there are none.
 *
 * `packet` starts at a sound IP header, and came from a port with these offloads.
 */
static inline bool nic_vouches_for_checksum(const struct rte_mbuf *packet, uint64_t rx_offloads)
{
	const struct rte_ipv4_hdr *ipv4 = rte_pktmbuf_mtod(packet, const struct rte_ipv4_hdr *);
	const struct rte_ipv6_hdr *ipv6 = rte_pktmbuf_mtod(packet, const struct rte_ipv6_hdr *);
	const uint32_t type = packet->packet_type & (RTE_PTYPE_L4_MASK | RTE_PTYPE_TUNNEL_MASK);
	const bool is_ipv4 = ipv4->version_ihl >> 4 == 4;
	const uint8_t protocol = is_ipv4 ? ipv4->next_proto_id : ipv6->proto;

	if ((packet->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) != RTE_MBUF_F_RX_L4_CKSUM_GOOD ||
	    (is_ipv4 && (ipv4->version_ihl != RTE_IPV4_VHL_DEF ||
	                 (ipv4->fragment_offset & ~RTE_BE16(RTE_IPV4_HDR_DF_FLAG)) != 0)))
		return false;
	if (protocol == IPPROTO_TCP)
		return type == RTE_PTYPE_L4_TCP && rx_offloads & RTE_ETH_RX_OFFLOAD_TCP_CKSUM;
	/* A NIC skips a UDP checksum of zero, which IPv6 forbids. */
	return protocol == IPPROTO_UDP && type == RTE_PTYPE_L4_UDP &&
	       rx_offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM &&
	       (is_ipv4 || (packet->data_len >= sizeof(*ipv6) + sizeof(struct rte_udp_hdr) &&
	                    ((const struct rte_udp_hdr *)(ipv6 + 1))->dgram_cksum != 0));
}
