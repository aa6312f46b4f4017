/* The hook for local delivery, with a service that takes what is sent to port 7. */
#include <criterion/criterion.h>

#include "path/rig.h"

static unsigned take_port_7(void *context __rte_unused, unsigned worker __rte_unused,
                            struct rte_mbuf **packets, unsigned count, uint64_t now)
{
	unsigned left = 0;

	cr_assert_eq(now, rig.now);
	for (unsigned i = 0; i < count; i++) {
		cr_assert(frame_of(packets[i])[0] == 0x45 && packets[i]->port == 1);
		if (read_be16(frame_of(packets[i]) + 22) == 7)
			rte_pktmbuf_free(packets[i]);
		else
			packets[left++] = packets[i];
	}
	return left;
}

static enum service_claim claim_as_new(void *context __rte_unused, unsigned worker __rte_unused,
                                       const struct iface *in __rte_unused,
                                       const struct ip_packet *packet __rte_unused)
{
	return CLAIM_NEW;
}

static bool never_busy(void *context __rte_unused, unsigned worker __rte_unused,
                       uint64_t now __rte_unused)
{
	return false;
}

static void start(void)
{
	static const struct local_service service = {
		.take = take_port_7, .poll = never_busy, .claim = claim_as_new};

	rig_open();
	rig_start();
	rig.datapath.workers[0]->service = &service;
	rig_run();
}

TestSuite(local, .init = start, .fini = rig_close);

Test(local, a_service_gets_only_local_packets_and_linux_gets_the_rest_whole)
{
	const struct queued_frame *frame;

	rig_arrive(1, 30, (struct packet_spec){.to = "198.18.0.1", .destination_port = 7});
	rig_arrive(1, 2, (struct packet_spec){.to = "198.18.0.1", .destination_port = 22});
	rig_arrive(1, 4, (struct packet_spec){.to = "198.18.9.9", .destination_port = 7});
	rig_run();
	cr_assert_eq(rig.worker->counters[1].consumed, 30);
	cr_assert_eq(rig_collect(2), 4);
	frame = frame_queue_peek(&rig.datapath.exchange->to_linux[0][CLASS_LOCAL]);
	cr_assert(frame->length == FRAME_IP + 64 &&
	          memcmp(frame->bytes, rig.lab.iface.mac, MAC_BYTES) == 0);
	cr_assert_eq(rig_drain(CLASS_LOCAL), 2);
}

Test(local, a_link_local_peer_on_a_vlan_is_left_to_linux)
{
	struct packet_spec global = {.to = "198.18.0.1", .destination_port = 7};
	struct packet_spec scoped = {.to = "fe80::1", .from = "fe80::2", .destination_port = 7};
	struct rte_mbuf *link_local = with_tag(lab_packet(&rig.lab, scoped), 10);
	struct rte_mbuf *frames[] = {with_tag(lab_packet(&rig.lab, global), 10), link_local};

	lab_vlan(&rig.lab, 10, *iface_of_port(&rig.lab.fib->ifaces, 1));
	cr_assert_eq(local_offer(rig.datapath.workers[0], 1, frames, 2), 1);
	cr_assert(frames[0] == link_local && frame_is_tagged(frame_of(link_local)));
	cr_assert_eq(rig.worker->counters[1].consumed, 1);
	rte_pktmbuf_free(link_local);
}

static void reply(unsigned count, struct packet_spec spec)
{
	struct rte_mbuf *packets[200];

	for (unsigned i = 0; i < count; i++) {
		packets[i] = lab_packet(&rig.lab, spec);
		packets[i]->port = i / 90;
		memset(frame_of(packets[i]), 0, FRAME_IP);
		rte_pktmbuf_adj(packets[i], FRAME_IP);
	}
	local_send(rig.worker, packets, count);
}

Test(local, a_reply_is_routed_with_its_ttl_as_it_was)
{
	static const uint8_t header[] = {2, 0, 0, 0, 1, 7, 2, 0, 0, 0, 1, 1, 0x86, 0xdd};
	const uint8_t *last;

	reply(200, (struct packet_spec){.to = "2001:db8:1::7"});
	cr_assert_eq(rig.fakes[1].sent_count, 200);
	last = frame_of(rig.fakes[1].sent[199]);
	cr_assert(memcmp(last, header, sizeof(header)) == 0 && last[IPV6_HOP_LIMIT] == 64);
	cr_assert(rig.worker->counters[0].generated == 90 &&
	          rig.worker->counters[2].generated == 20);
	cr_assert(nexthop_was_used(&rig.lab.fib->nexthops, rig.lab.host_nexthop));
}

Test(local, linux_sends_a_reply_whose_way_only_it_can_find)
{
	struct iface under_rules = rig.lab.iface;

	reply(1, (struct packet_spec){.to = "198.18.1.8"});
	reply(1, (struct packet_spec){.to = "198.19.4.1"});
	cr_assert_eq(rig_drain(CLASS_UNRESOLVED), 2);
	reply(1, (struct packet_spec){.to = "198.19.3.1"});
	reply(1, (struct packet_spec){.to = "fe80::1"});
	under_rules.plainly_routed = 1 << IPV6;
	under_rules.mtu = 1400;
	cr_assert_eq(iface_set(&rig.lab.fib->ifaces, &under_rules), 0);
	reply(1, (struct packet_spec){.to = "198.19.0.9"});
	cr_assert_eq(rig_drain(CLASS_TRANSIT), 3);
}

Test(local, a_reply_with_no_way_out_is_counted)
{
	reply(1, (struct packet_spec){.to = "198.19.1.1"});
	reply(1, (struct packet_spec){.to = "127.0.0.1"});
	reply(1, (struct packet_spec){.to = "198.19.0.9", .ip_length = 1501});
	cr_assert_eq(rig.worker->counters[0].reasons[DROP_REPLY_UNROUTABLE], 3);
}

Test(local, the_mtu_is_the_routes_or_else_the_ports)
{
	struct flow_tuple far = {.destination = address("198.18.9.9")},
			  unresolved = {.destination = address("198.18.1.8")};

	cr_assert_eq(local_metrics(rig.worker, &far, 0).mtu, 9000);
	cr_assert_eq(local_metrics(rig.worker, &unresolved, 0).mtu, 1400);
}
