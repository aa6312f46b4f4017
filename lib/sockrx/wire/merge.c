/*
 * Merging consecutive data segments into one long segment, so that TCP's checks run once for all of
 * it. A packet joins only if those checks could tell it from the first by nothing but its place.
 */
#include <rte_ip.h>

#include "sockrx/wire/checksum.h"

enum {
	PORTS = 4
};

bool segment_may_lead(const struct segment *segment)
{
	uint32_t options = segment->payload_at - flow_header_size(&segment->flow);

	return !segment->too_big_mtu && segment->length &&
	       (segment->flags & ~RTE_TCP_PSH_FLAG) == RTE_TCP_ACK_FLAG &&
	       segment->transport_at + sizeof(struct rte_tcp_hdr) ==
	               flow_header_size(&segment->flow) &&
	       (options == 0 || options == TIMESTAMP_SPACE) && segment->mbuf->nb_segs == 1;
}

/* These give the packet's length, or 0 if it is of another kind or flow. */
static uint32_t length_if_same_ipv4(const struct rte_ipv4_hdr *lead, const struct rte_ipv4_hdr *ip)
{
	bool same = ip->version_ihl == lead->version_ihl &&
	            ip->fragment_offset == lead->fragment_offset &&
	            ip->next_proto_id == lead->next_proto_id &&
	            memcmp(&ip->src_addr, &lead->src_addr, 2 * sizeof(ip->src_addr) + PORTS) == 0;

	return same ? rte_be_to_cpu_16(ip->total_length) : 0;
}

static uint32_t length_if_same_ipv6(const struct rte_ipv6_hdr *lead, const struct rte_ipv6_hdr *ip)
{
	bool same = ip->vtc_flow == lead->vtc_flow && ip->proto == lead->proto &&
	            memcmp(&ip->src_addr, &lead->src_addr, 2 * sizeof(ip->src_addr) + PORTS) == 0;

	return same ? sizeof(*ip) + rte_be_to_cpu_16(ip->payload_len) : 0;
}

static bool continues(const struct rte_tcp_hdr *lead, const struct rte_tcp_hdr *tcp,
                      uint32_t sequence, bool has_options)
{
	return rte_be_to_cpu_32(tcp->sent_seq) == sequence && tcp->recv_ack == lead->recv_ack &&
	       tcp->data_off == lead->data_off && tcp->rx_win == lead->rx_win &&
	       (tcp->tcp_flags & ~RTE_TCP_PSH_FLAG) == RTE_TCP_ACK_FLAG &&
	       (!has_options || memcmp(tcp + 1, lead + 1, TIMESTAMP_SPACE) == 0);
}

uint32_t segment_length_if_next(const struct segment *segment, const struct rte_mbuf *packet)
{
	const void *lead = rte_pktmbuf_mtod(segment->mbuf, const void *);
	const void *ip = rte_pktmbuf_mtod(packet, const void *);
	uint32_t at = segment->transport_at, headers = segment->payload_at;

	if (packet->nb_segs > 1 || packet->data_len < headers)
		return 0;
	uint32_t length = segment->flow.local.family == AF_INET ? length_if_same_ipv4(lead, ip)
	                                                        : length_if_same_ipv6(lead, ip);

	if (length <= headers || length > packet->data_len ||
	    !continues(RTE_PTR_ADD(lead, at), RTE_PTR_ADD(ip, at),
	               segment->sequence + segment->length,
	               headers > at + sizeof(struct rte_tcp_hdr)))
		return 0;
	return length - headers;
}

unsigned segment_merge(struct segment *segment, struct rte_mbuf *const *packets, unsigned count)
{
	struct rte_mbuf *last = segment->mbuf;
	unsigned taken = 0;

	if (count == 0 || !segment_may_lead(segment))
		return 0;
	last->data_len = segment->payload_at + segment->length;
	for (; taken < count; taken++) {
		struct rte_mbuf *packet = packets[taken];
		const struct rte_mbuf *next = taken + 1 < count ? packets[taken + 1] : NULL;
		uint32_t length = segment_length_if_next(segment, packet);

		if (!length || !checksum_is_good(segment, packet, length, next))
			break;
		packet->data_off += segment->payload_at;
		packet->data_len = length;
		last = last->next = packet;
		segment->length += length;
		segment->merged += length;
	}
	segment->mbuf->nb_segs += taken;
	segment->mbuf->pkt_len = segment->payload_at + segment->length;
	return taken;
}
