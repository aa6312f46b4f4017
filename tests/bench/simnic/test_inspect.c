/* The simulated NIC's judge, on which every benchmark's claim of correctness rests. */
#include <criterion/criterion.h>
#include <rte_ip.h>

#include "queue.h"

enum {
	HOP = 5
}; /* on port 1 */

static struct panel panel;
static struct traffic_file file = {.hop_mask = TAG_HOP};
static const uint8_t *whole_frames;

struct frame {
	uint8_t bytes[HEAD];
	unsigned length;
};

static void mend_checksum(struct frame *frame)
{
	struct rte_ipv4_hdr *header = (struct rte_ipv4_hdr *)&frame->bytes[L3];

	header->hdr_checksum = 0;
	header->hdr_checksum = rte_ipv4_cksum(header);
}

/* What a router should make of a frame that came in by port 0. */
static struct frame forwarded(bool ipv6, uint8_t tag)
{
	static const uint8_t macs[] = {2, 0, 0, 0, 1, HOP, 2, 0, 0, 0, 0, 2};
	static const uint8_t ipv4_start[] = {0x08, 0, 0x45, 0, 0, 46, 0, 0, 0, 0, 64, IPPROTO_UDP};
	static const uint8_t ipv6_start[] = {0x86, 0xdd, 0x60, 0, 0, 0, 0, 10, IPPROTO_UDP, 64};
	const struct layout at = layout_of(ipv6);
	struct frame frame = {.length = ipv6 ? 64 : 60};

	tag |= ipv6 ? TAG_IPV6 : 0;
	memcpy(&frame.bytes[L3 - 2], ipv6 ? ipv6_start : ipv4_start,
	       ipv6 ? sizeof(ipv6_start) : sizeof(ipv4_start));
	memcpy(file.templates[0][tag >> TAG_KIND_SHIFT], frame.bytes, HEAD);
	memcpy(file.templates[1][0], &macs[RTE_ETHER_ADDR_LEN], RTE_ETHER_ADDR_LEN);
	memcpy(frame.bytes, macs, sizeof(macs));
	frame.bytes[at.destination] = frame.bytes[at.tag + 1] = 198;
	frame.bytes[at.tag] = tag;
	frame.bytes[at.ttl]--;
	if (!ipv6)
		mend_checksum(&frame);
	return frame;
}

static unsigned verdict_on(struct frame frame, uint16_t port)
{
	struct counters counters = {0};
	struct place place = {
		&panel, &counters, {.file = &file, .whole_frames = whole_frames}, port};
	struct rte_mbuf packet = {.buf_addr = frame.bytes, .pkt_len = frame.length};
	unsigned verdict = 0;

	inspect(&place, &packet);
	while (verdict < VERDICTS && counters.verdicts[verdict] == 0)
		verdict++;
	cr_assert_lt(verdict, VERDICTS, "it was not counted");
	return verdict;
}

Test(inspect, a_right_frame_passes_and_no_frame_that_differs_in_a_bit_does)
{
	for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
		const struct frame right = forwarded(ipv6, HOP);

		cr_assert_eq(verdict_on(right, 1), INTACT | CROSSED | ROUTED | REWRITTEN);
		for (unsigned bit = 0; bit < 8 * right.length; bit++) {
			struct frame wrong = right;

			wrong.bytes[bit / 8] ^= 1 << bit % 8;
			cr_assert_not(verdict_on(wrong, 1) & REWRITTEN, "IPv6 %d, bit %u", ipv6,
			              bit);
		}
	}
}

Test(inspect, the_wrong_port_the_wrong_length_and_an_unchanged_ttl_are_caught)
{
	struct frame frame = forwarded(false, HOP);

	cr_assert_eq(verdict_on(frame, 0), INTACT);
	frame.bytes[layout_of(false).ttl]++;
	mend_checksum(&frame);
	cr_assert_eq(verdict_on(frame, 1), INTACT | CROSSED | ROUTED);
	frame.length++;
	cr_assert_eq(verdict_on(frame, 1), 0);
}

Test(inspect, a_bad_packet_is_never_rightly_forwarded)
{
	cr_assert_not(verdict_on(forwarded(false, HOP | TAG_BAD), 1) & REWRITTEN);
	cr_assert_not(verdict_on(forwarded(true, HOP | TAG_BAD), 1) & REWRITTEN);
}

Test(inspect, any_equal_path_passes_but_only_on_its_own_port)
{
	file.hop_mask = TAG_HOP & ~3;
	for (uint8_t hop = 0; hop < 12; hop++) {
		struct frame frame = forwarded(false, HOP - 1);

		frame.bytes[RTE_ETHER_ADDR_LEN - 1] = hop;
		cr_assert_eq((verdict_on(frame, 1) & REWRITTEN) != 0, hop == 5 || hop == 7);
	}
}

Test(inspect, a_whole_frame_must_leave_as_the_file_has_it_unless_that_drops_it)
{
	static uint8_t slots[2][PORTS][HEAD];
	struct frame untranslated = forwarded(false, 0), right;

	memset(&untranslated.bytes[56], 0, 4); /* the index */
	right = untranslated;
	right.bytes[L3 + 12]++;
	mend_checksum(&right);
	memcpy(slots[0][0], untranslated.bytes, HEAD);
	memcpy(slots[1][0], right.bytes, HEAD);
	slots[1][0][HEAD - 1] = HOP;
	file.flows_per_port = 1;
	whole_frames = slots[0][0];

	cr_assert_eq(verdict_on(right, 1), INTACT | CROSSED | ROUTED | REWRITTEN);
	cr_assert_eq(verdict_on(right, 0), INTACT);
	cr_assert_eq(verdict_on(untranslated, 1), INTACT | CROSSED | ROUTED);
	for (unsigned bit = 0; bit < 8 * right.length; bit++) {
		struct frame wrong = right;

		wrong.bytes[bit / 8] ^= 1 << bit % 8;
		cr_assert_not(verdict_on(wrong, 1) & REWRITTEN, "bit %u", bit);
	}
	slots[1][0][HEAD - 1] |= TAG_BAD;
	cr_assert_eq(verdict_on(right, 1), INTACT | CROSSED | ROUTED);
}
