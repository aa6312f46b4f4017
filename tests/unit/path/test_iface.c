/* VLANs' counters, and the sources that are the router's own, in every variant. */
#include <criterion/criterion.h>

#include "path/lab.h"

enum {
	VLAN_IN = 5,
	VLAN_OUT = 6,
	FRAME_BYTES = FRAME_IP + 64,
};

static const char *const variants[] = {"scalar", "baseline", "avx2"};
static struct lab lab;

static void open_lab(void)
{
	struct adjacency tagging = lab_neighbor(0, 3, 1500);

	lab_open(&lab);
	tagging.vlan = VLAN_OUT;
	lab_vlan(&lab, VLAN_IN, lab.iface);
	lab_vlan(&lab, VLAN_OUT, lab.iface);
	lab_route(&lab, "198.19.9.0/24", lab_nexthop(&lab, tagging));
}

static void close_lab(void)
{
	lab_close(&lab);
}

TestSuite(iface, .init = open_lab, .fini = close_lab);

/* Sends the packet through each variant, expecting one verdict. Returns how many variants ran. */
static unsigned offer(struct packet_spec spec, uint16_t vlan, verdict_t expected)
{
	unsigned ran = 0;

	for (size_t i = 0; i < RTE_DIM(variants); i++) {
		const struct forward_variant *variant = forward_variant_find(variants[i]);
		struct burst burst = {.count = 1};

		if (variant == NULL)
			continue;
		burst.packets[0] = lab_packet(&lab, spec);
		if (vlan != 0)
			with_tag(burst.packets[0], vlan);
		variant->forward(&lab.forwarder, &lab.iface, &burst);
		cr_assert_eq(burst.verdicts[0], expected, "%s gave %u", variants[i],
		             burst.verdicts[0]);
		rte_pktmbuf_free(burst.packets[0]);
		ran++;
	}
	return ran;
}

static struct iface_totals totals(uint16_t vlan)
{
	return iface_totals(&lab.fib->ifaces, iface_id(0, vlan));
}

Test(iface, a_vlan_counts_what_it_receives_whatever_the_verdict_and_what_it_sends)
{
	uint64_t forwarded = offer((struct packet_spec){.to = "198.19.9.1"}, VLAN_IN, 0);
	uint64_t others = offer((struct packet_spec){.to = "198.19.1.1"}, VLAN_IN,
	                        verdict_of_reason(DROP_BLACKHOLE)) +
	                  offer((struct packet_spec){.to = "198.18.0.1"}, VLAN_IN,
	                        verdict_of_reason(PUNT_LOCAL));

	cr_assert_eq(totals(VLAN_IN).received, forwarded + others);
	cr_assert_eq(totals(VLAN_IN).received_bytes, (forwarded + others) * FRAME_BYTES);
	cr_assert_eq(totals(VLAN_IN).sent, 0);
	cr_assert_eq(totals(VLAN_OUT).sent, forwarded);
	cr_assert_eq(totals(VLAN_OUT).sent_bytes, forwarded * FRAME_BYTES);
}

Test(iface, counters_outlast_a_change_and_end_with_their_vlan)
{
	unsigned sent = offer((struct packet_spec){.to = "198.19.9.1"}, 0, 0);
	struct iface changed = lab.iface;

	changed.rp_filter = RP_FILTER_LOOSE;
	lab_vlan(&lab, VLAN_OUT, changed);
	cr_assert_eq(totals(VLAN_OUT).sent, sent);
	iface_remove(&lab.fib->ifaces, iface_id(0, VLAN_OUT));
	lab_vlan(&lab, VLAN_OUT, changed);
	cr_assert_eq(totals(VLAN_OUT).sent, 0);
}

Test(iface, a_packet_that_is_only_tried_out_leaves_no_trace)
{
	lab.forwarder = (struct forwarder){lab.fib, lab.fib->ifaces.workers, .is_trial = true};
	struct rte_mbuf *packet =
		with_tag(lab_packet(&lab, (struct packet_spec){.to = "198.19.0.1"}), VLAN_IN);

	cr_assert_eq(forward_packet(&lab.forwarder, &lab.iface, packet), 1);
	cr_assert_eq(totals(VLAN_IN).received, 0);
	cr_assert_not(nexthop_was_used(&lab.fib->nexthops, lab.gateway_nexthop));
	rte_pktmbuf_free(packet);
}

Test(iface, a_tag_with_only_a_priority_is_left_to_linux)
{
	offer((struct packet_spec){.to = "198.19.0.1"}, 5 * VLAN_IDS, verdict_of_reason(PUNT_VLAN));
}

Test(iface, every_source_in_a_local_prefix_is_suspect_until_the_prefix_goes)
{
	static const char *const sources[] = {"198.18.64.0", "198.18.77.133", "198.18.127.255"};

	lab_route(&lab, "198.18.64.0/18", NEXTHOP_LOCAL);
	for (size_t i = 0; i < RTE_DIM(sources); i++)
		offer((struct packet_spec){.to = "198.19.0.1", .from = sources[i]}, 0,
		      verdict_of_reason(PUNT_SUSPECT_SOURCE));
	lab_route(&lab, "198.18.64.0/18", NEXTHOP_NONE);
	for (size_t i = 0; i < RTE_DIM(sources); i++)
		offer((struct packet_spec){.to = "198.19.0.1", .from = sources[i]}, 0, 1);
	offer((struct packet_spec){.to = "198.19.0.1", .from = "198.18.0.1"}, 0,
	      verdict_of_reason(PUNT_SUSPECT_SOURCE));
}
