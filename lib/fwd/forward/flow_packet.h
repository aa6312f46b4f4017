/* What conntrack reads of a packet. */
#pragma once

#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "fwd/packet/headers.h"
#include "fwd/table/flow_tuple.h"

enum {
	UDP_HEADER_BYTES = sizeof(struct rte_udp_hdr),
	TCP_HEADER_BYTES = sizeof(struct rte_tcp_hdr),
	ECHO_HEADER_BYTES = 8,
	ECHO_CHECKSUM = 2,
	ECHO_IDENTIFIER = 4,

	/* Those that conntrack's states go by. With ACK alone, a segment changes none. */
	TCP_STATE_FLAGS = RTE_TCP_FIN_FLAG | RTE_TCP_SYN_FLAG | RTE_TCP_RST_FLAG | RTE_TCP_ACK_FLAG,
};

static inline bool ip_is_echo(const struct ip_packet *ip)
{
	const uint8_t *icmp = ip_transport(ip, ECHO_HEADER_BYTES);

	return ip->transport.protocol == icmp_protocol_of(ip->family) && icmp != NULL &&
	       (read_be16(icmp) == echo_kind(ip->family, FLOW_ORIGINAL) ||
	        read_be16(icmp) == echo_kind(ip->family, FLOW_REPLY));
}

static inline bool ip_has_right_checksum(const struct ip_packet *ip, const uint8_t *transport)
{
	uint32_t sum = rte_raw_cksum(transport, ip->transport.size);

	if (ip->family == IPV6 || ip->transport.protocol != IPPROTO_ICMP)
		sum += rte_raw_cksum(ip->source, ip_bits(ip->family) / 4) +
		       rte_cpu_to_be_16(ip->transport.protocol) +
		       rte_cpu_to_be_16(ip->transport.size);
	return sum % UINT16_MAX == 0;
}

/* `transport` has the ports, or an echo's header. */
static inline struct flow_tuple ip_flow_tuple(const struct ip_packet *ip, const uint8_t *transport)
{
	return (struct flow_tuple){
		ip_address_of(ip->family, ip->source),
		ip_address_of(ip->family, ip->destination),
		read_be16(transport),
		read_be16(transport + (ip_is_echo(ip) ? ECHO_IDENTIFIER : sizeof(uint16_t))),
		ip->transport.protocol,
	};
}
