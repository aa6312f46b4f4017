#include "fwd/punt/merge.h"

#include <rte_tcp.h>

#include "fwd/packet/checksum.h"
#include "fwd/packet/parse.h"
#include "fwd/packet/reason.h"

enum {
	MERGED_BYTES_MAX = UINT16_MAX,
	PORTS_BYTES = 4,
};

/* The segments that have been joined so far. */
struct run {
	const struct batched_frame *first, *last;
	unsigned length; /* of the joined frame */
};

static const struct rte_tcp_hdr *tcp_of(const struct batched_frame *segment)
{
	return (const void *)(segment->frame->bytes + segment->tcp);
}

static const struct rte_ipv4_hdr *ipv4_of(const struct batched_frame *segment)
{
	return (const void *)(segment->frame->bytes + segment->ip);
}

static unsigned payload_bytes(const struct batched_frame *segment)
{
	return segment->frame->length - segment->payload;
}

/* Without options or extension headers, the two addresses lie just before the ports. */
static unsigned addresses_bytes(const struct batched_frame *segment)
{
	return 2 * ip_bits(segment->family) / 8;
}

static const uint8_t *addresses_of(const struct batched_frame *segment)
{
	return segment->frame->bytes + segment->tcp - addresses_bytes(segment);
}

/* For an even number of header bytes, which are too few to be worth a call to memcmp(). */
static bool is_same(const void *one, const void *other, size_t size)
{
	const uint8_t *these = one, *those = other;
	uint32_t difference = 0;
	size_t at = 0;

	for (; at + sizeof(uint32_t) <= size; at += sizeof(uint32_t))
		difference |= *(const loose_uint32_t *)(these + at) ^
		              *(const loose_uint32_t *)(those + at);
	return difference == 0 && (at == size || read_be16(these + at) == read_be16(those + at));
}

static struct batched_frame classify(const struct queued_frame *frame)
{
	struct batched_frame found = {frame, KIND_OTHER, .ip = FRAME_IP};
	const struct rte_tcp_hdr *tcp;
	struct ip_packet ip;
	uint16_t type;

	if (frame->length < IPV4_PAYLOAD + TAG_BYTES)
		return found;
	found.ip += frame_is_tagged(frame->bytes) ? TAG_BYTES : 0;
	type = read_be16(frame->bytes + found.ip - sizeof(type));
	found.family = type == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	found.tcp = found.ip + ip_fixed_header_size(found.family);
	if (type != ether_type_of(found.family) || frame->length < found.tcp ||
	    frame->bytes[found.ip] >> 4 != (found.family == IPV4 ? 4 : 6))
		return found;
	ip = ip_parse(frame->bytes + found.ip, frame->length - found.ip, found.family);
	tcp = (const void *)ip_transport(&ip, sizeof(*tcp));
	if (ip.transport.protocol == IPPROTO_UDP)
		found.kind = KIND_UDP;
	if (ip.transport.protocol != IPPROTO_TCP || ip.transport.is_fragment || tcp == NULL ||
	    found.ip + ip.transport.offset != found.tcp)
		return found;
	found.kind = KIND_SEGMENT;
	/* With padding, or with lengths that are wrong, it gets no payload and so stays alone. */
	if (found.ip + ip.length == frame->length && tcp->data_off >> 4 >= sizeof(*tcp) / 4 &&
	    4 * (tcp->data_off >> 4) < ip.transport.size)
		found.payload = found.tcp + 4 * (tcp->data_off >> 4);
	return found;
}

/* Not what Linux answers with an error, fragments, queues for a neighbour or sends as its own. */
static bool suits_merging(enum reason reason)
{
	const enum punt_class class = reasons[reason].class;

	return class != CLASS_ICMP_ERROR && class != CLASS_UNRESOLVED && !reason_is_reply(reason) &&
	       reason != PUNT_NEEDS_FRAGMENTING && reason != PUNT_FLOW_REROUTED;
}

void merge_add(struct merge_batch *batch, const struct queued_frame *frame, bool may_merge)
{
	batch->pending |= UINT64_C(1) << batch->count;
	batch->frames[batch->count++] = may_merge && suits_merging(frame->reason)
	                                        ? classify(frame)
	                                        : (struct batched_frame){frame, .kind = KIND_OTHER};
}

static uint32_t pseudo_header_sum(const struct batched_frame *segment, unsigned frame_length)
{
	return rte_raw_cksum(addresses_of(segment), addresses_bytes(segment)) +
	       rte_cpu_to_be_16(IPPROTO_TCP) + rte_cpu_to_be_16(frame_length - segment->tcp);
}

/*
 * The worker summed the frame as it copied it, so the payload need not be read here. A checksum of
 * all ones is right too, but would leave Linux as zero.
 */
static bool has_right_checksums(const struct batched_frame *segment)
{
	const struct queued_frame *frame = segment->frame;
	const uint16_t before_tcp = rte_raw_cksum(frame->bytes, segment->tcp);

	if (segment->family == IPV4 &&
	    (rte_raw_cksum(ipv4_of(segment), sizeof(struct rte_ipv4_hdr)) != UINT16_MAX ||
	     ipv4_of(segment)->hdr_checksum == UINT16_MAX))
		return false;
	return tcp_of(segment)->cksum != UINT16_MAX &&
	       checksum_fold(pseudo_header_sum(segment, frame->length) + frame->sum +
	                     (uint16_t)~before_tcp) == UINT16_MAX;
}

static bool is_same_connection(const struct batched_frame *one, const struct batched_frame *other)
{
	return one->family == other->family &&
	       is_same(addresses_of(one), addresses_of(other), addresses_bytes(one) + PORTS_BYTES);
}

/* Cutting counts the identification up. A socket does not mind one that stays, with DF set. */
static bool continues_ipv4(const struct batched_frame *last, const struct batched_frame *next)
{
	const struct rte_ipv4_hdr *earlier = ipv4_of(last), *later = ipv4_of(next);
	const uint16_t step =
		rte_be_to_cpu_16(later->packet_id) - rte_be_to_cpu_16(earlier->packet_id);

	return later->type_of_service == earlier->type_of_service &&
	       later->fragment_offset == earlier->fragment_offset &&
	       later->time_to_live == earlier->time_to_live &&
	       (step == 1 || (next->frame->reason == PUNT_CONNECTION &&
	                      later->fragment_offset == rte_cpu_to_be_16(RTE_IPV4_HDR_DF_FLAG)));
}

static bool continues_ipv6(const struct batched_frame *last, const struct batched_frame *next)
{
	const struct rte_ipv6_hdr *earlier = (const void *)(last->frame->bytes + last->ip),
				  *later = (const void *)(next->frame->bytes + next->ip);

	return later->vtc_flow == earlier->vtc_flow && later->hop_limits == earlier->hop_limits;
}

static bool continues_tcp(const struct batched_frame *last, const struct batched_frame *next)
{
	const struct rte_tcp_hdr *earlier = tcp_of(last), *later = tcp_of(next);

	return rte_be_to_cpu_32(later->sent_seq) ==
	               rte_be_to_cpu_32(earlier->sent_seq) + payload_bytes(last) &&
	       later->recv_ack == earlier->recv_ack && later->data_off == earlier->data_off &&
	       (later->tcp_flags & ~RTE_TCP_PSH_FLAG) == earlier->tcp_flags &&
	       later->rx_win == earlier->rx_win && later->tcp_urp == earlier->tcp_urp &&
	       is_same(later + 1, earlier + 1, last->payload - last->tcp - sizeof(*earlier));
}

/* Only the last segment of a run may be shorter than the first, or be pushed. */
static bool is_open(const struct run *run)
{
	return run->last->payload != 0 && payload_bytes(run->last) == payload_bytes(run->first) &&
	       (tcp_of(run->last)->tcp_flags & ~RTE_TCP_ECE_FLAG) == RTE_TCP_ACK_FLAG;
}

static bool can_follow(const struct run *run, const struct batched_frame *next)
{
	const struct batched_frame *last = run->last;

	return next->frame->port == last->frame->port && next->ip == last->ip &&
	       next->payload == last->payload && payload_bytes(next) <= payload_bytes(last) &&
	       run->length + payload_bytes(next) <= MERGED_BYTES_MAX &&
	       is_same(next->frame->bytes, last->frame->bytes, last->ip) &&
	       (last->family == IPV4 ? continues_ipv4(last, next) : continues_ipv6(last, next)) &&
	       continues_tcp(last, next) && has_right_checksums(next) &&
	       (last != run->first || has_right_checksums(last));
}

/* As Linux has a segment for a NIC to cut: the checksum is that of the pseudo-header alone. */
static void write_headers(const struct run *run, struct twin_write *write)
{
	const struct batched_frame *first = run->first;
	struct rte_tcp_hdr *tcp = (void *)(write->headers + first->tcp);
	void *ip = write->headers + first->ip;

	memcpy(write->headers, first->frame->bytes, first->payload);
	if (first->family == IPV4) {
		((struct rte_ipv4_hdr *)ip)->total_length =
			rte_cpu_to_be_16(run->length - first->ip);
		ipv4_set_checksum(ip);
	} else {
		((struct rte_ipv6_hdr *)ip)->payload_len =
			rte_cpu_to_be_16(run->length - first->tcp);
	}
	tcp->tcp_flags = tcp_of(run->last)->tcp_flags;
	tcp->cksum = checksum_fold(pseudo_header_sum(first, run->length));
	write->header = (struct virtio_net_hdr){
		.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
		.gso_type =
			first->family == IPV4 ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6,
		.hdr_len = first->payload,
		.gso_size = payload_bytes(first),
		.csum_start = first->tcp,
		.csum_offset = offsetof(struct rte_tcp_hdr, cksum),
	};
	write->parts[1] = (struct iovec){write->headers, first->payload};
}

static void add_payload(struct twin_write *write, const struct batched_frame *segment)
{
	write->parts[write->part_count++] = (struct iovec){
		(void *)(segment->frame->bytes + segment->payload), payload_bytes(segment)};
}

void merge_next(struct merge_batch *batch, struct twin_write *write)
{
	const struct batched_frame *first = &batch->frames[__builtin_ctzll(batch->pending)];
	struct run run = {first, first, first->frame->length};

	write->members = batch->pending & -batch->pending;
	write->header = (struct virtio_net_hdr){0};
	write->parts[0] = (struct iovec){&write->header, sizeof(write->header)};
	write->parts[1] = (struct iovec){(void *)first->frame->bytes, first->frame->length};
	write->part_count = 2;
	for (uint64_t rest = batch->pending & ~write->members; rest != 0 && is_open(&run);
	     rest &= rest - 1) {
		const struct batched_frame *next = &batch->frames[__builtin_ctzll(rest)];

		if (next->kind == KIND_UDP ||
		    (next->kind == KIND_SEGMENT && !is_same_connection(first, next)))
			continue;
		if (!can_follow(&run, next))
			break;
		if (run.last == first)
			add_payload(write, first);
		add_payload(write, next);
		run.last = next;
		run.length += payload_bytes(next);
		write->members |= rest & -rest;
	}
	if (run.last != first)
		write_headers(&run, write);
	batch->pending &= ~write->members;
}

void merge_forget(struct merge_batch *batch, unsigned count)
{
	batch->count -= count;
	batch->pending = count < MERGE_BATCH ? batch->pending >> count : 0;
	memmove(batch->frames, batch->frames + count, batch->count * sizeof(*batch->frames));
}
