#include "fwd/punt/cut.h"

#include <rte_tcp.h>

#include "fwd/packet/checksum.h"
#include "fwd/packet/parse.h"

/* The offsets in a large segment. */
struct segment_layout {
	enum ip_family family;
	size_t ip, tcp, payload;
};

static size_t give_up(struct cutter *cutter)
{
	cutter->length = 0;
	return QUEUED_FRAME_MAX;
}

/* The checksum field holds the pseudo-header's sum. As in Linux, zero is written as all ones. */
static size_t finish_whole(struct cutter *cutter, uint8_t *out)
{
	const struct virtio_net_hdr *header = &cutter->header;
	const size_t length = cutter->length, start = header->csum_start;
	const size_t field = start + header->csum_offset;
	const bool needs_checksum = header->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM;

	if (length > QUEUED_FRAME_MAX || (needs_checksum && field + sizeof(uint16_t) > length))
		return give_up(cutter);
	memcpy(out, cutter->frame, needs_checksum ? start : length);
	if (needs_checksum) {
		const uint16_t sum =
			checksum_copy(out + start, cutter->frame + start, length - start);

		*(loose_uint16_t *)(out + field) = (UINT16_MAX - sum) ?: UINT16_MAX;
	}
	cutter->length = 0;
	return length;
}

static bool find_layout(const struct cutter *cutter, struct segment_layout *layout)
{
	const struct virtio_net_hdr *header = &cutter->header;
	const uint8_t *frame = cutter->frame;
	size_t type = FRAME_TYPE;

	layout->family = header->gso_type == VIRTIO_NET_HDR_GSO_TCPV4 ? IPV4 : IPV6;
	layout->tcp = header->csum_start;
	if ((layout->family == IPV6 && header->gso_type != VIRTIO_NET_HDR_GSO_TCPV6) ||
	    !(header->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) || header->gso_size == 0 ||
	    layout->tcp + sizeof(struct rte_tcp_hdr) > cutter->length ||
	    cutter->length - layout->tcp > UINT16_MAX)
		return false;
	while (type < layout->tcp && (read_be16(frame + type) == RTE_ETHER_TYPE_VLAN ||
	                              read_be16(frame + type) == RTE_ETHER_TYPE_QINQ))
		type += TAG_BYTES;
	layout->ip = type + sizeof(uint16_t);
	layout->payload =
		layout->tcp +
		(size_t)4 * (((const struct rte_tcp_hdr *)(frame + layout->tcp))->data_off >> 4);
	return layout->ip + ip_fixed_header_size(layout->family) <= layout->tcp &&
	       read_be16(frame + type) == ether_type_of(layout->family) &&
	       (layout->family == IPV6 ||
	        layout->ip + rte_ipv4_hdr_len((const void *)(frame + layout->ip)) == layout->tcp) &&
	       layout->payload >= layout->tcp + sizeof(struct rte_tcp_hdr) &&
	       layout->payload <= cutter->length &&
	       layout->payload + header->gso_size <= QUEUED_FRAME_MAX;
}

static void adjust_ip(const struct cutter *cutter, const struct segment_layout *layout,
                      uint8_t *out, size_t length)
{
	struct rte_ipv4_hdr *ipv4 = (void *)(out + layout->ip);
	struct rte_ipv6_hdr *ipv6 = (void *)(out + layout->ip);

	if (layout->family == IPV6) {
		ipv6->payload_len = rte_cpu_to_be_16(length - layout->ip - sizeof(*ipv6));
		return;
	}
	ipv4->total_length = rte_cpu_to_be_16(length - layout->ip);
	ipv4->packet_id = rte_cpu_to_be_16(rte_be_to_cpu_16(ipv4->packet_id) +
	                                   cutter->given / cutter->header.gso_size);
	ipv4_set_checksum(ipv4);
}

/* The pseudo-header's sum, in the checksum field, counts the length of the whole. */
static void adjust_tcp(const struct cutter *cutter, const struct segment_layout *layout,
                       uint8_t *out, size_t length, uint16_t payload_sum, bool is_last)
{
	struct rte_tcp_hdr *tcp = (void *)(out + layout->tcp);
	const uint16_t whole = rte_cpu_to_be_16(cutter->length - layout->tcp);

	tcp->sent_seq = rte_cpu_to_be_32(rte_be_to_cpu_32(tcp->sent_seq) + cutter->given);
	if (cutter->given != 0)
		tcp->tcp_flags &= ~RTE_TCP_CWR_FLAG;
	if (!is_last)
		tcp->tcp_flags &= ~(RTE_TCP_PSH_FLAG | RTE_TCP_FIN_FLAG);
	tcp->cksum =
		~checksum_fold(rte_raw_cksum(tcp, layout->payload - layout->tcp) + payload_sum +
	                       (uint16_t)~whole + rte_cpu_to_be_16(length - layout->tcp));
}

size_t cutter_next(struct cutter *cutter, uint8_t out[QUEUED_FRAME_MAX])
{
	struct segment_layout layout;
	size_t left, size;
	uint16_t sum;

	if (cutter->header.gso_type == VIRTIO_NET_HDR_GSO_NONE)
		return finish_whole(cutter, out);
	if (!find_layout(cutter, &layout))
		return give_up(cutter);
	left = cutter->length - layout.payload - cutter->given;
	size = RTE_MIN(left, (size_t)cutter->header.gso_size);
	memcpy(out, cutter->frame, layout.payload);
	sum = checksum_copy(out + layout.payload, cutter->frame + layout.payload + cutter->given,
	                    size);
	adjust_ip(cutter, &layout, out, layout.payload + size);
	adjust_tcp(cutter, &layout, out, layout.payload + size, sum, size == left);
	cutter->given += size;
	if (size == left)
		cutter->length = 0;
	return layout.payload + size;
}
