/* Any burst of frames meets the same verdicts, and leaves with the same bytes, in every variant. */
#include <sanitizer/lsan_interface.h>

#include <rte_ip.h>

#include "input.h"
#include "path/lab.h"

enum {
	MENDS_CHECKSUM = 1 << 0,
	HAS_VERDICT = 1 << 1,
	IS_TAGGED = 1 << 2,
	IS_RESIZED = 1 << 3,
	EDITS_SHIFT = 4,
	VLAN = 5,
};

static struct lab lab;

int LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	struct group_member members[] = {{lab_neighbor(0, 3, 1500), 1, 1},
	                                 {lab_neighbor(1, 4, 1280), 2, 2}};
	uint16_t group;

	lab_open(&lab);
	__lsan_register_root_region(lab.fib, sizeof(*lab.fib));
	members[0].adjacency.vlan = VLAN;
	group = nexthop_take(&lab.fib->nexthops);
	nexthop_set_group(&lab.fib->nexthops, group, members, RTE_DIM(members));
	lab_route(&lab, "198.19.5.0/24", group);
	lab_route(&lab, "2001:db8:105::/48", group);
	lab_route(&lab, "198.18.0.0/24", lab_nexthop(&lab, lab_neighbor(0, 2, 1500)));
	return 0;
}

static struct rte_mbuf *take_packet(struct input *input)
{
	static const char *const destinations[] = {
		"198.19.0.1",      "198.19.1.1",      "198.19.5.1",    "198.18.1.7",  "198.18.0.1",
		"2001:db8:100::1", "2001:db8:105::1", "2001:db8:1::7", "2001:db8::1",
	};
	struct packet_spec spec = {.to = take_among(input, destinations)};
	uint8_t manner = take8(input), *frame;
	struct rte_mbuf *packet;

	spec.ip_length = 44 + 8 * take8(input);
	packet = lab_packet(&lab, spec);
	frame = frame_of(packet);
	/* A frame may grow into what an earlier one left. */
	memset(frame + packet->data_len, 0, UINT8_MAX);
	for (int edits = manner >> EDITS_SHIFT; edits > 0; edits--) {
		unsigned at = take8(input) % 128;

		frame[at] = take8(input);
	}
	if (manner & MENDS_CHECKSUM)
		set_ipv4_checksum(frame);
	if (manner & IS_RESIZED)
		packet->pkt_len = packet->data_len = take8(input);
	if (manner & HAS_VERDICT && !frame_is_tagged(frame) &&
	    rte_raw_cksum(frame + FRAME_IP, sizeof(struct rte_ipv4_hdr)) == 0xffff)
		packet->ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	return manner & IS_TAGGED ? with_tag(packet, VLAN + take8(input) / 250) : packet;
}

static struct iface take_iface(struct input *input)
{
	struct iface iface = lab.iface;
	uint8_t settings = take8(input);

	iface.rp_filter = settings % 3;
	iface.fast_families = ~settings >> 4 & 3;
	iface.promiscuous = settings >> 7;
	return iface;
}

static void draw_and_forward(struct input input, forward_function *forward, struct burst *burst)
{
	struct iface iface = take_iface(&input);

	lab_vlan(&lab, VLAN, take_iface(&input));
	lab.fib->flow_fields[IPV4] = lab.fib->flow_fields[IPV6] = take8(&input) % 64;
	burst->count = 0;
	do {
		burst->packets[burst->count] = take_packet(&input);
		burst->packets[burst->count]->hash.usr = burst->count;
	} while (++burst->count < BURST_MAX && input.left > 0);
	forward(&lab.forwarder, &iface, burst);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const char *const variants[] = {"baseline", "avx2"};
	struct burst scalar, vector;

	draw_and_forward((struct input){bytes, size}, forward_burst_scalar, &scalar);
	for (size_t i = 0; i < RTE_DIM(variants); i++) {
		const struct forward_variant *variant = forward_variant_find(variants[i]);

		if (variant == NULL)
			continue;
		draw_and_forward((struct input){bytes, size}, variant->forward, &vector);
		for (unsigned at = 0; at < vector.count; at++) {
			const struct rte_mbuf *got = vector.packets[at],
					      *wanted = scalar.packets[got->hash.usr];

			REQUIRE(vector.verdicts[at] == scalar.verdicts[got->hash.usr]);
			REQUIRE(got->pkt_len == wanted->pkt_len &&
			        got->data_len == wanted->data_len);
			REQUIRE(memcmp(frame_of(got), frame_of(wanted), got->data_len) == 0);
		}
		rte_pktmbuf_free_bulk(vector.packets, vector.count);
	}
	rte_pktmbuf_free_bulk(scalar.packets, scalar.count);
	REQUIRE(rte_mempool_in_use_count(lab.pool) == 0);
	return 0;
}
