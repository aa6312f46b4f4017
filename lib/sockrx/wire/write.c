#include <netinet/in.h>

#include <rte_ip.h>

#include "sockrx/wire/checksum.h"
#include "sockrx/wire/segment.h"

enum {
	HOP_LIMIT = 64
};

static uint8_t *put32(uint8_t *at, uint32_t value)
{
	value = rte_cpu_to_be_32(value);
	memcpy(at, &value, sizeof(value));
	return at + sizeof(value);
}

/* Two bytes of padding keep what follows the kind and size aligned. */
static uint8_t *put_padded(uint8_t *at, enum tcp_option kind, unsigned size)
{
	return put32(at, OPTION_NOP << 24 | OPTION_NOP << 16 | kind << 8 | size);
}

static unsigned options_size(const struct segment *segment)
{
	const struct syn_options *offer = &segment->offer;

	return 4 * ((offer->mss != 0) + offer->window_scale + offer->sack) +
	       (segment->timestamps ? TIMESTAMP_SPACE : 0) +
	       (segment->sack_count ? 4 + 8 * segment->sack_count : 0);
}

static void write_options(const struct segment *segment, uint8_t *at)
{
	const struct syn_options *offer = &segment->offer;

	if (offer->mss)
		at = put32(at, OPTION_MSS << 24 | 4 << 16 | offer->mss);
	if (offer->window_scale)
		at = put32(at, OPTION_NOP << 24 | OPTION_WINDOW_SCALE << 16 | 3 << 8 |
		                       offer->window_shift);
	if (offer->sack)
		at = put_padded(at, OPTION_SACK_PERMITTED, 2);
	if (segment->timestamps) {
		at = put_padded(at, OPTION_TIMESTAMPS, 10);
		at = put32(put32(at, segment->timestamp), segment->echo);
	}
	if (segment->sack_count)
		at = put_padded(at, OPTION_SACK, 2 + 8 * segment->sack_count);
	for (unsigned i = 0; i < segment->sack_count; i++)
		at = put32(put32(at, segment->sack[i].start), segment->sack[i].end);
}

static void write_ipv4(const struct segment *segment, struct rte_ipv4_hdr *ip, unsigned tcp_length)
{
	const struct tcp_flow *flow = &segment->flow;

	/* RFC 6864 4.1: a datagram that cannot be fragmented needs no identification. */
	*ip = (struct rte_ipv4_hdr){
		.version_ihl = RTE_IPV4_VHL_DEF,
		.total_length = rte_cpu_to_be_16(sizeof(*ip) + tcp_length),
		.packet_id = rte_cpu_to_be_16(segment->ip_id),
		.fragment_offset = segment->ip_id ? 0 : RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		.time_to_live = HOP_LIMIT,
		.next_proto_id = IPPROTO_TCP,
	};
	memcpy(&ip->src_addr, flow->local.ip, sizeof(ip->src_addr));
	memcpy(&ip->dst_addr, flow->peer.ip, sizeof(ip->dst_addr));
	ip->hdr_checksum = rte_ipv4_cksum(ip);
}

static void write_ipv6(const struct tcp_flow *flow, struct rte_ipv6_hdr *ip, unsigned tcp_length)
{
	ip->vtc_flow = RTE_BE32(6 << 28);
	ip->payload_len = rte_cpu_to_be_16(tcp_length);
	ip->proto = IPPROTO_TCP;
	ip->hop_limits = HOP_LIMIT;
	memcpy(&ip->src_addr, flow->local.ip, sizeof(ip->src_addr));
	memcpy(&ip->dst_addr, flow->peer.ip, sizeof(ip->dst_addr));
}

static struct rte_tcp_hdr *tcp_header(const struct segment *segment, struct rte_mbuf *packet)
{
	return rte_pktmbuf_mtod_offset(packet, struct rte_tcp_hdr *, segment->transport_at);
}

void segment_write(struct segment *segment, struct rte_mbuf *packet)
{
	const struct tcp_flow *flow = &segment->flow;
	unsigned size = sizeof(struct rte_tcp_hdr) + options_size(segment);

	segment->transport_at = flow_header_size(flow) - sizeof(struct rte_tcp_hdr);
	segment->payload_at = segment->transport_at + size;
	packet->data_len = segment->payload_at;
	packet->pkt_len = segment->payload_at;
	packet->port = segment->port;
	if (flow->local.family == AF_INET)
		write_ipv4(segment, rte_pktmbuf_mtod(packet, void *), size + segment->length);
	else
		write_ipv6(flow, rte_pktmbuf_mtod(packet, void *), size + segment->length);

	*tcp_header(segment, packet) = (struct rte_tcp_hdr){
		.src_port = rte_cpu_to_be_16(flow->local.port),
		.dst_port = rte_cpu_to_be_16(flow->peer.port),
		.sent_seq = rte_cpu_to_be_32(segment->sequence),
		.recv_ack = rte_cpu_to_be_32(segment->ack),
		.data_off = size / 4 << 4,
		.tcp_flags = segment->flags,
		.rx_win = rte_cpu_to_be_16(segment->window),
	};
	write_options(segment, (uint8_t *)(tcp_header(segment, packet) + 1));
}

void segment_seal(const struct segment *segment, struct rte_mbuf *packet)
{
	uint32_t length = packet->pkt_len - segment->transport_at;
	uint16_t sum = checksum_pseudo_header(&segment->flow, IPPROTO_TCP, length);

	tcp_header(segment, packet)->cksum =
		~checksum_chain(packet, segment->transport_at, length, sum, NULL);
}
