/* A bond of the ports 1 and 2, on a real worker. */
#include <criterion/criterion.h>

#include "fwd/forward/bond.h"
#include "path/rig.h"
#include "support/random.h"

enum {
	BOND = PORTS_MAX,
	FLOWS = 200,
};

#define BY_BOND ((struct packet_spec){.to = "198.19.9.1"})

static void set_bond(enum bond_policy policy, uint32_t members)
{
	struct iface bond = rig.lab.iface;

	bond.port = BOND;
	bond.policy = policy;
	bond.members = members;
	cr_assert_eq(iface_set(&rig.lab.fib->ifaces, &bond), 0);
}

static void open_bond(void)
{
	rig_open();
	rig_start();
	lab_route(&rig.lab, "198.19.9.0/24", lab_nexthop(&rig.lab, lab_neighbor(BOND, 2, 1500)));
}

TestSuite(bond, .init = open_bond, .fini = rig_close);

/* Sends one packet of each of many flows, and notes the port by which each leaves. */
static void send_flows(uint8_t ports[FLOWS])
{
	unsigned first = rig.fakes[0].arrived;

	rig_arrive(0, FLOWS, BY_BOND);
	for (unsigned flow = 0; flow < FLOWS; flow++)
		write_be16(frame_of(rig.fakes[0].arriving[(first + flow) % RING]) + IPV4_PAYLOAD,
		           flow);
	rig_run();
	memset(ports, NO_MEMBER, FLOWS);
	for (unsigned port = 0; port < PORTS; port++) {
		for (unsigned i = 0; i < rig.fakes[port].sent_count; i++)
			ports[read_be16(frame_of(rig.fakes[port].sent[i]) + IPV4_PAYLOAD)] = port;
		rig_collect(port);
	}
}

static unsigned count_of(const uint8_t ports[FLOWS], unsigned port)
{
	unsigned count = 0;

	for (unsigned flow = 0; flow < FLOWS; flow++)
		count += ports[flow] == port;
	return count;
}

Test(bond, flows_spread_and_a_member_that_goes_moves_only_its_own)
{
	uint8_t before[FLOWS], after[FLOWS];

	set_bond(BOND_LAYER3_4, 0x7);
	send_flows(before);
	for (unsigned port = 0; port < PORTS; port++)
		cr_assert_gt(count_of(before, port), FLOWS / 5);
	set_bond(BOND_LAYER3_4, 0x5);
	send_flows(after);
	cr_assert_eq(count_of(after, 0) + count_of(after, 2), FLOWS);
	for (unsigned flow = 0; flow < FLOWS; flow++)
		cr_assert(before[flow] == 1 || after[flow] == before[flow]);
}

/* Of one kind but for a few, so that most are hashed in runs. */
static struct rte_mbuf *draw_packet(struct random *random, unsigned kind)
{
	static const uint8_t protocols[] = {IPPROTO_TCP,  IPPROTO_UDP, IPPROTO_SCTP,
	                                    IPPROTO_ICMP, IPPROTO_GRE, 64 + IPPROTO_TCP};
	const unsigned own = random_one_in(random, 50) ? random_below(random, 4) : kind;
	struct rte_mbuf *packet = lab_packet(
		&rig.lab,
		(struct packet_spec){
			.to = own % 2 ? "2001:db8:100::1" : "198.19.9.1",
			.protocol =
				protocols[random_below(random, random_one_in(random, 30) ? 6 : 2)],
			.source_port = random_next(random),
			.fragment = own % 2 == 0 && random_one_in(random, 50)
	                                    ? 1 << random_below(random, 15)
	                                    : 0,
			.options = own % 2 == 0 && random_one_in(random, 50)});

	return own / 2 ? with_tag(packet, 1 + random_below(random, 4000)) : packet;
}

Test(bond, a_packet_takes_the_same_member_alone_as_in_a_burst)
{
	const _Atomic uint8_t *buckets = rig.lab.fib->ifaces.buckets[BOND - PORTS_MAX];
	struct random random = random_seeded(1);

	set_bond(BOND_LAYER3_4, 0x7);
	for (unsigned round = 0; round < 400; round++) {
		const size_t count = 1 + random_below(&random, COLUMN_LENGTH);
		struct rte_mbuf *packets[COLUMN_LENGTH];
		uint8_t members[COLUMN_LENGTH], alone;

		for (size_t i = 0; i < count; i++)
			packets[i] = draw_packet(&random, round % 4);
		bond_choose_each(buckets, BOND_LAYER3_4, packets, count, members);
		for (size_t i = 0; i < count; i++) {
			bond_choose_each(buckets, BOND_LAYER3_4, &packets[i], 1, &alone);
			if (members[i] != alone)
				cr_assert_fail("packet %zu of round %u has changed member", i,
				               round);
		}
		rte_pktmbuf_free_bulk(packets, count);
	}
}

Test(bond, a_policy_that_reads_no_ports_keeps_two_hosts_on_one_member)
{
	static const enum bond_policy policies[] = {BOND_LAYER2, BOND_LAYER2_3,
	                                            BOND_VLAN_SOURCE_MAC};
	uint8_t ports[FLOWS];

	for (size_t at = 0; at < RTE_DIM(policies); at++) {
		set_bond(policies[at], 0x6);
		send_flows(ports);
		cr_assert(ports[0] == 1 || ports[0] == 2);
		cr_assert_eq(count_of(ports, ports[0]), FLOWS);
	}
}

Test(bond, without_members_its_packets_are_dropped_and_counted)
{
	uint8_t ports[FLOWS];

	set_bond(BOND_LAYER2, 0);
	send_flows(ports);
	cr_assert_eq(count_of(ports, NO_MEMBER), FLOWS);
	cr_assert_eq(rig.worker->counters[0].reasons[DROP_PORT_DOWN], FLOWS);
}

Test(bond, a_members_frames_arrive_on_the_bond)
{
	struct iface member = rig.lab.iface;

	member.bond = BOND;
	member.fast_families = 0;
	cr_assert_eq(iface_set(&rig.lab.fib->ifaces, &member), 0);
	set_bond(BOND_LAYER2, 0x1);
	rig_arrive(0, 8, (struct packet_spec){.to = "198.19.0.1"});
	rig_run();
	cr_assert_eq(rig_collect(1), 8);
}
