/*
 * A random ruleset gives mutated frames the verdicts and counts of the reference, which runs one
 * packet register by register. A burst of them then fares in every variant as each did alone.
 */
#include <sanitizer/lsan_interface.h>

#include "fwd/forward/control_traffic.h"
#include "input.h"
#include "policy/random_ruleset.h"
#include "policy/reference.h"

enum {
	FRAMES_MAX = 100,
	SLOTS_MAX = 1024,
	EDITED_BYTES = 96, /* from the IP header on */
	EDITS_MASK = 7,
	KEEPS_CHECKSUM = 1 << 3,
	IS_RESIZED = 1 << 4,
};

struct trial {
	struct rte_mbuf *arrived, *left; /* the frame, and what became of it alone */
	bool is_transit;                 /* it is forwarded without a ruleset */
	verdict_t verdict;
};

static struct trial trials[FRAMES_MAX];
static unsigned trial_count;

int LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	rig_open();
	__lsan_register_root_region(rig.lab.fib, sizeof(*rig.lab.fib));
	return 0;
}

static struct rte_mbuf *take_frame(struct input *input)
{
	static const char *const destinations[] = {
		"198.19.0.1",      "198.18.9.1",    "198.18.1.7",    "198.18.0.1",
		"2001:db8:100::1", "2001:db8:7::1", "2001:db8:1::7", "2001:db8::1"};
	static const uint8_t protocols[] = {IPPROTO_TCP,     IPPROTO_UDP,      IPPROTO_ICMPV6,
	                                    IPPROTO_DSTOPTS, IPPROTO_FRAGMENT, IPPROTO_ROUTING,
	                                    IPPROTO_AH,      IPPROTO_GRE};
	struct packet_spec spec = {.to = take_among(input, destinations)};
	const uint8_t manner = take8(input);
	struct rte_mbuf *packet;
	uint8_t *frame;

	spec.protocol = take_among(input, protocols);
	spec.ip_length = ip_fixed_header_size(address(spec.to).family) + take8(input);
	packet = lab_packet(&rig.lab, spec);
	frame = frame_of(packet);
	/* A frame may grow into what an earlier one left. */
	memset(frame + packet->data_len, 0, UINT8_MAX);
	for (int edits = manner & EDITS_MASK; edits > 0; edits--) {
		const unsigned at = FRAME_IP + take8(input) % EDITED_BYTES;

		frame[at] = take8(input);
	}
	if (address(spec.to).family == IPV4 && !(manner & KEEPS_CHECKSUM))
		set_ipv4_checksum(frame);
	if (manner & IS_RESIZED)
		packet->pkt_len = packet->data_len = take8(input);
	return packet;
}

static void forward_alone(struct trial *trial)
{
	rte_pktmbuf_free(trial->left);
	trial->left = lab_copy(&rig.lab, trial->arrived);
	trial->verdict = forward_packet(&rig.lab.forwarder, &rig.lab.iface, trial->left);
}

static bool are_equal(const struct rte_mbuf *a, const struct rte_mbuf *b)
{
	return a->data_len == b->data_len && memcmp(frame_of(a), frame_of(b), a->data_len) == 0;
}

static bool is_punt(verdict_t verdict)
{
	return !verdict_is_port(verdict) && !reason_is_drop(reason_of_verdict(verdict));
}

/* The transit that docs/firewall.md leaves to Linux under any ruleset. */
static bool may_be_punted(const struct rte_mbuf *packet)
{
	const uint8_t *frame = frame_of(packet);
	const struct ip_packet ip =
		ip_parse_frame(frame, packet->data_len, frame[FRAME_IP] >> 4 == 4 ? IPV4 : IPV6);

	return is_bfd_echo(&ip) ||
	       (ip.family == IPV6 &&
	        (ipv6_is_extension_header(frame[IPV6_NEXT_HEADER]) ||
	         frame[IPV6_NEXT_HEADER] == IPPROTO_AH || ip.destination[0] == 0));
}

static void check_transit(struct trial *trial, struct rule_totals *expected)
{
	struct rte_mbuf *forwarded = lab_copy(&rig.lab, trial->left);

	forward_alone(trial);
	if (is_punt(trial->verdict))
		REQUIRE(may_be_punted(trial->arrived));
	else
		REQUIRE(trial->verdict == reference_verdict(trial->arrived, expected));
	REQUIRE(are_equal(trial->left,
	                  verdict_is_port(trial->verdict) ? forwarded : trial->arrived));
	rte_pktmbuf_free(forwarded);
}

static void check_other(struct trial *trial)
{
	forward_alone(trial);
	REQUIRE(!verdict_is_port(trial->verdict) && are_equal(trial->left, trial->arrived));
}

/* Moves the rules' counts so far to `totals`. */
static void take_counts(struct rule_totals *totals)
{
	for (uint32_t slot = 1; slot <= rig.slots; slot++) {
		const struct rule_totals sum = rule_counters_sum(&rig.counters, slot);

		totals[slot].packets += sum.packets;
		totals[slot].bytes += sum.bytes;
		rule_counters_clear(&rig.counters, slot);
	}
}

static void check_burst(const struct forward_variant *variant, const struct rule_totals *alone)
{
	struct rule_totals counted[SLOTS_MAX] = {0};
	struct burst burst = {.count = trial_count};

	for (unsigned i = 0; i < trial_count; i++) {
		burst.packets[i] = lab_copy(&rig.lab, trials[i].arrived);
		burst.packets[i]->dynfield1[0] = i;
	}
	variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
	for (unsigned i = 0; i < trial_count; i++) {
		const struct trial *trial = &trials[burst.packets[i]->dynfield1[0]];

		REQUIRE(burst.verdicts[i] == trial->verdict);
		REQUIRE(are_equal(burst.packets[i], trial->left));
	}
	rte_pktmbuf_free_bulk(burst.packets, burst.count);
	take_counts(counted);
	REQUIRE(memcmp(counted, alone, sizeof(counted)) == 0);
}

static void check_ruleset(void)
{
	static const char *const variants[] = {"baseline", "avx2"};
	struct rule_totals expected[SLOTS_MAX] = {0}, alone[SLOTS_MAX] = {0};

	REQUIRE(rig.slow_rule[0] == '\0' && rig.slots < SLOTS_MAX);
	for (unsigned i = 0; i < trial_count; i++) {
		if (trials[i].is_transit)
			check_transit(&trials[i], expected);
	}
	take_counts(alone);
	REQUIRE(memcmp(alone, expected, sizeof(alone)) == 0);
	for (unsigned i = 0; i < trial_count; i++) {
		if (!trials[i].is_transit)
			check_other(&trials[i]);
	}
	take_counts(alone);
	for (size_t i = 0; i < RTE_DIM(variants); i++) {
		if (forward_variant_find(variants[i]) != NULL)
			check_burst(forward_variant_find(variants[i]), alone);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const unsigned acl_sizes[] = {0, 0, 0, 0, 0, 0, 60, 130};
	struct input input = {bytes, size};
	struct random random = {take16(&input)};
	const unsigned acl_rules = take_among(&input, acl_sizes);
	struct rte_mbuf *transit[FRAMES_MAX];
	unsigned transit_count = 0;

	for (trial_count = 0; trial_count < FRAMES_MAX && input.left > 0; trial_count++) {
		struct trial *trial = &trials[trial_count];

		*trial = (struct trial){.arrived = take_frame(&input)};
		forward_alone(trial);
		trial->is_transit = verdict_is_port(trial->verdict);
		if (trial->is_transit)
			transit[transit_count++] = trial->arrived;
	}
	if (transit_count > 0) {
		random_ruleset(&random, transit, transit_count, acl_rules);
		check_ruleset();
		rig_flush();
	}
	for (unsigned i = 0; i < trial_count; i++) {
		rte_pktmbuf_free(trials[i].arrived);
		rte_pktmbuf_free(trials[i].left);
	}
	return 0;
}
