/* Merging segments and cutting the result gives them back to the byte, whatever they were. */
#include <criterion/criterion.h>
#include <rte_ip.h>
#include <rte_tcp.h>

#include "fwd/packet/checksum.h"
#include "fwd/packet/headers.h"
#include "fwd/packet/reason.h"
#include "fwd/punt/cut.h"
#include "fwd/punt/merge.h"
#include "support/random.h"

enum {
	OPTION_BYTES = 12,
	TCP_BYTES = sizeof(struct rte_tcp_hdr) + OPTION_BYTES,
	MSS = 1400,
};

/* A sender, as of its next segment. */
struct sender {
	enum ip_family family;
	bool is_tagged;
	uint16_t port, identification;
	uint32_t sequence;
};

static struct frame_queue queue;
static struct merge_batch batch;
static struct cutter cutter;

static size_t ip_offset(const struct sender *sender)
{
	return FRAME_IP + (sender->is_tagged ? TAG_BYTES : 0);
}

static size_t tcp_offset(const struct sender *sender)
{
	return ip_offset(sender) + (sender->family == IPV4 ? 20 : 40);
}

/* Goes by the sender's layout, whatever the headers say by now. */
static void set_checksums(const struct sender *sender, struct queued_frame *frame)
{
	const size_t addresses = 2 * ip_bits(sender->family) / 8, tcp = tcp_offset(sender);
	struct rte_tcp_hdr *header = (void *)(frame->bytes + tcp);
	struct rte_ipv4_hdr *ip = (void *)(frame->bytes + ip_offset(sender));
	uint32_t sum = htons(IPPROTO_TCP) + htons(frame->length - tcp);

	header->cksum = 0;
	sum += rte_raw_cksum(frame->bytes + tcp - addresses, frame->length - tcp + addresses);
	header->cksum = (UINT16_MAX - sum % UINT16_MAX) % UINT16_MAX;
	if (sender->family == IPV6)
		return;
	ip->hdr_checksum = 0;
	ip->hdr_checksum = ~rte_raw_cksum(ip, sizeof(*ip));
}

static struct queued_frame *next_segment(struct sender *sender, unsigned size)
{
	const size_t ip = ip_offset(sender), tcp = tcp_offset(sender),
		     length = tcp + TCP_BYTES + size;
	struct queued_frame *frame = frame_queue_reserve(&queue, length);

	*frame = (struct queued_frame){.length = length, .reason = PUNT_SLOW_ROUTE};
	memset(frame->bytes, 2, tcp + TCP_BYTES);
	for (unsigned at = 0; at < size; at++)
		frame->bytes[length - size + at] = (sender->sequence + at) % 251;
	write_be16(frame->bytes + FRAME_TYPE, RTE_ETHER_TYPE_VLAN);
	write_be16(frame->bytes + ip - 2, ether_type_of(sender->family));
	if (sender->family == IPV4)
		*(struct rte_ipv4_hdr *)(frame->bytes + ip) =
			(struct rte_ipv4_hdr){.version_ihl = RTE_IPV4_VHL_DEF,
		                              .total_length = htons(length - ip),
		                              .packet_id = htons(sender->identification++),
		                              .fragment_offset = htons(RTE_IPV4_HDR_DF_FLAG),
		                              .time_to_live = 64,
		                              .next_proto_id = IPPROTO_TCP};
	else
		*(struct rte_ipv6_hdr *)(frame->bytes + ip) =
			(struct rte_ipv6_hdr){.vtc_flow = htonl(6 << 28),
		                              .payload_len = htons(length - tcp),
		                              .proto = IPPROTO_TCP,
		                              .hop_limits = 64};
	*(struct rte_tcp_hdr *)(frame->bytes + tcp) = (struct rte_tcp_hdr){
		htons(sender->port), htons(22), htonl(sender->sequence), 1, TCP_BYTES / 4 << 4,
		RTE_TCP_ACK_FLAG,    512};
	sender->sequence += size;
	set_checksums(sender, frame);
	frame_queue_push(&queue, frame);
	return frame;
}

/* Sums the frame as it is by now, as the worker does when it punts one. */
static void add(struct queued_frame *frame)
{
	uint8_t copy[QUEUED_FRAME_MAX];

	frame->sum = checksum_copy(copy, frame->bytes, frame->length);
	merge_add(&batch, frame, true);
}

/* Takes the next write, and checks that cutting it gives its members. Returns them. */
static uint64_t write_and_cut(void)
{
	uint8_t out[QUEUED_FRAME_MAX];
	struct twin_write write;
	size_t length = 0;

	merge_next(&batch, &write);
	cutter.header = write.header;
	for (unsigned at = 1; at < write.part_count; at++) {
		memcpy(cutter.frame + length, write.parts[at].iov_base, write.parts[at].iov_len);
		length += write.parts[at].iov_len;
	}
	cr_assert_leq(length, UINT16_MAX);
	cutter_begin(&cutter, length);
	for (uint64_t rest = write.members; rest != 0; rest &= rest - 1) {
		const struct queued_frame *frame = batch.frames[__builtin_ctzll(rest)].frame;

		if (!cutter_has_more(&cutter) || cutter_next(&cutter, out) != frame->length ||
		    memcmp(out, frame->bytes, frame->length) != 0)
			cr_assert_fail("frame %d came back changed", __builtin_ctzll(rest));
	}
	cr_assert_not(cutter_has_more(&cutter));
	return write.members;
}

Test(batching, interleaved_connections_get_a_write_each)
{
	struct sender senders[] = {{IPV4, false, 1, UINT16_MAX, -3000}, {IPV6, true, 2}};

	for (int count = 0; count < 16; count++)
		add(next_segment(&senders[count % 2], count < 14 ? MSS : 1));
	cr_assert_eq(write_and_cut(), 0x5555);
	cr_assert_eq(write_and_cut(), 0xaaaa);
}

Test(batching, a_write_ends_at_64_kib)
{
	struct sender sender = {IPV4};

	for (int count = 0; count < MERGE_BATCH; count++)
		add(next_segment(&sender, MSS));
	cr_assert_eq(__builtin_popcountll(write_and_cut()), UINT16_MAX / MSS);
}

Test(batching, a_refilled_batch_keeps_its_pending_frames_and_gives_another_full_write)
{
	const unsigned full = UINT16_MAX / MSS;
	struct sender sender = {IPV4};

	for (int round = 0; round < 3; round++) {
		while (batch.count < MERGE_BATCH)
			add(next_segment(&sender, MSS));
		cr_assert_eq(write_and_cut(), (UINT64_C(1) << full) - 1);
		merge_forget(&batch, full);
		cr_assert_eq(batch.count, MERGE_BATCH - full);
	}
}

Test(batching, the_copy_sums_any_length_at_any_alignment)
{
	static uint8_t from[UINT16_MAX], to[UINT16_MAX];
	struct random random = random_seeded(1);

	for (size_t at = 0; at < 2000; at++)
		from[at] = random_next(&random) | 1;
	for (size_t size = 0; size < 1600; size++) {
		const uint8_t *source = from + size % 7;
		uint8_t *copy = to + size % 5;

		memset(to, 0, 2000);
		if (checksum_copy(copy, source, size) != rte_raw_cksum(source, size) ||
		    memcmp(copy, source, size) != 0 || copy[size] != 0)
			cr_assert_fail("%zu bytes", size);
	}
	memset(from, UINT8_MAX, sizeof(from));
	cr_assert_eq(checksum_copy(to, from, UINT16_MAX - 1), UINT16_MAX);
}

Test(batching, a_segment_with_a_wrong_checksum_is_written_alone)
{
	struct sender sender = {IPV6};

	for (int count = 0; count < 5; count++) {
		struct queued_frame *frame = next_segment(&sender, MSS);

		frame->bytes[frame->length - 1] += count == 2;
		add(frame);
	}
	cr_assert_eq(write_and_cut(), 0x3);
	cr_assert_eq(write_and_cut(), 0x4);
	cr_assert_eq(cutter.header.flags, 0, "Linux must check it");
	cr_assert_eq(write_and_cut(), 0x18);
}

Test(batching, only_a_socket_gets_segments_merged_whose_identification_stays)
{
	for (int is_local = 0; is_local < 2; is_local++) {
		struct sender sender = {IPV4};
		struct twin_write write;

		batch = (struct merge_batch){0};
		for (int count = 0; count < 2; count++) {
			struct queued_frame *frame = next_segment(&sender, MSS);

			frame->reason = is_local ? PUNT_CONNECTION : PUNT_SLOW_ROUTE;
			sender.identification = 0;
			add(frame);
		}
		merge_next(&batch, &write);
		cr_assert_eq(write.members, is_local ? 0x3 : 0x1);
	}
}

/* Flips a bit of the headers, with or without mending the checksums. The source port stays. */
static void damage(struct random *random, const struct sender *sender, struct queued_frame *frame)
{
	const size_t tcp = tcp_offset(sender), at = random_below(random, tcp + TCP_BYTES);

	if (at != tcp && at != tcp + 1)
		frame->bytes[at] ^= 1 << random_below(random, 8);
	if (!random_one_in(random, 4))
		set_checksums(sender, frame);
}

Test(batching, any_mix_of_segments_comes_back_the_same)
{
	struct random random = random_seeded(1);
	unsigned frames = 0, writes = 0;

	for (int round = 0; round < 2000; round++) {
		const unsigned mss = 1 + random_below(&random, round % 8 == 0 ? 4000 : 100);
		struct sender senders[3];

		for (unsigned at = 0; at < RTE_DIM(senders); at++)
			senders[at] = (struct sender){random_below(&random, IP_FAMILIES),
			                              random_one_in(&random, 3), at,
			                              random_next(&random), random_next(&random)};
		batch = (struct merge_batch){0};
		for (; batch.count < MERGE_BATCH; frames++) {
			struct sender *sender = &random_among(&random, senders);
			struct queued_frame *frame = next_segment(
				sender,
				random_one_in(&random, 10) ? random_below(&random, 2 * mss) : mss);

			if (random_one_in(&random, 10))
				damage(&random, sender, frame);
			add(frame);
		}
		for (; batch.pending != 0; writes++)
			write_and_cut();
		queue.read = queue.written;
	}
	cr_assert_lt(writes, frames * 3 / 4);
}

Test(batching, nothing_overtakes_an_earlier_frame_of_its_connection)
{
	struct sender sender = {IPV4}, retransmitter = sender;

	add(next_segment(&sender, MSS));
	add(next_segment(&retransmitter, MSS));
	add(next_segment(&sender, MSS));
	cr_assert_eq(write_and_cut(), 0x1);
}

Test(batching, a_large_frame_that_cannot_be_cut_is_one_giant)
{
	static const struct virtio_net_hdr headers[] = {
		{0},
		{VIRTIO_NET_HDR_F_NEEDS_CSUM, VIRTIO_NET_HDR_GSO_TCPV4, 0, 0, 34, 16},
		{VIRTIO_NET_HDR_F_NEEDS_CSUM, VIRTIO_NET_HDR_GSO_TCPV4, 0, 11000, 34, 16},
		{VIRTIO_NET_HDR_F_NEEDS_CSUM, VIRTIO_NET_HDR_GSO_TCPV4, 0, MSS, 60000, 16},
		{VIRTIO_NET_HDR_F_NEEDS_CSUM, VIRTIO_NET_HDR_GSO_TCPV6, 0, MSS, 34, 16},
		{VIRTIO_NET_HDR_F_NEEDS_CSUM, VIRTIO_NET_HDR_GSO_UDP, 0, MSS, 34, 6},
	};
	const struct queued_frame *frame = next_segment(&(struct sender){IPV4}, MSS);
	uint8_t out[QUEUED_FRAME_MAX];

	memcpy(cutter.frame, frame->bytes, frame->length);
	for (size_t at = 0; at < RTE_DIM(headers); at++) {
		cutter.header = headers[at];
		cutter_begin(&cutter, 20000);
		cr_assert(cutter_next(&cutter, out) == QUEUED_FRAME_MAX &&
		          !cutter_has_more(&cutter));
	}
}
