/* Each vector variant against the scalar one, on seeded random tables and damaged packets. */
#include <netinet/in.h>

#include <rte_ip.h>

#include <criterion/criterion.h>

#include "fwd/forward/filter_pass.h"
#include "path/random_rules.h"

enum {
	ROUNDS = 6000,
	ROUNDS_PER_TICK = 100,
	ROUTES = 800,
	VLANS = 12,
	MACVLANS = 4, /* each but 0 is on the VLAN before its number */
};

/* Each has all that those before it have. */
enum features {
	PLAIN,
	WITH_RULES, /* and VRFs and macvlans */
	WITH_FIREWALL,
};

static enum features features;

static struct lab lab;
static struct naive routes[IP_FAMILIES];
static uint8_t shapes[BURST_MAX]; /* packets of one shape must keep their order */

static struct adjacency draw_adjacency(struct random *random, unsigned serial)
{
	struct adjacency adjacency =
		lab_neighbor(random_below(random, features == PLAIN ? LOGICAL_PORTS : 1), serial,
	                     1280 + random_below(random, 400));

	/* Half lead back to the port on which packets arrive, so that rp_filter passes some. */
	adjacency.port *= random_one_in(random, 2);
	adjacency.vlan = random_one_in(random, 3) ? random_below(random, VLANS) : 0;
	if (features >= WITH_RULES && adjacency.vlan < MACVLANS - 1 && random_one_in(random, 5))
		adjacency.macvlan = adjacency.vlan + 1;
	if (random_one_in(random, 20)) {
		adjacency.kind = ADJACENCY_UNRESOLVED;
		adjacency.max_frame = 0;
	}
	return adjacency;
}

static uint16_t draw_nexthop(struct random *random, unsigned serial)
{
	struct group_member members[4];
	uint16_t nexthop;

	if (random_one_in(random, 12))
		return 1 + random_below(random, NEXTHOP_SLOW);
	if (!random_one_in(random, 4))
		return lab_nexthop(&lab, draw_adjacency(random, serial));
	for (unsigned i = 0; i < RTE_DIM(members); i++)
		members[i] =
			(struct group_member){draw_adjacency(random, serial + i),
		                              random_next(random), 1 + random_below(random, 3)};
	nexthop = nexthop_take(&lab.fib->nexthops);
	nexthop_set_group(&lab.fib->nexthops, nexthop, members, 2 + random_below(random, 3));
	return nexthop;
}

static void add_random_routes(struct random *random)
{
	for (unsigned i = 0; i < ROUTES; i++) {
		struct ip_prefix drawn = naive_random_prefix(&routes[i % 2], random, i % 2);
		uint16_t nexthop = draw_nexthop(random, i);

		/* A wide range of own addresses would make every IPv4 packet odd. */
		if (drawn.length < 12 || (nexthop_is_own(nexthop) && drawn.length < 30))
			continue;
		naive_set(&routes[i % 2], drawn, nexthop);
		cr_assert_eq(fib_set(lab.fib, &drawn, nexthop), 0);
	}
}

static struct iface draw_iface(struct random *random)
{
	struct iface iface = lab.iface;

	iface.fast_families = random_one_in(random, 20) ? random_below(random, 4) : 3;
	iface.rp_filter = random_one_in(random, 3) ? random_below(random, 3) : RP_FILTER_OFF;
	iface.vrf = iface.vrf_ifindex = iface.vrf_table = 0;
	iface.has_macvlans = features >= WITH_RULES && random_one_in(random, 2);
	if (features >= WITH_RULES && random_one_in(random, 3))
		iface_join_vrf(&iface, 1 + random_below(random, RANDOM_VRFS));
	iface.ifindex = 2 + random_below(random, 4);
	iface.mtu = RTE_ETHER_MTU;
	return iface;
}

static void draw_macvlans_and_rules(struct random *random)
{
	const enum ip_family family = random_below(random, IP_FAMILIES);

	for (unsigned number = 1; number < MACVLANS; number++) {
		struct iface macvlan = draw_iface(random);

		macvlan.macvlan = number;
		macvlan.mac[4] = 1;
		lab_vlan(&lab, number - 1, macvlan);
	}
	lab_vlan(&lab, 0, lab.iface);
	random_rules_set(&lab, random, &routes[family], family);
}

/* The last VLAN stays unknown. */
static void draw_settings(struct random *random)
{
	lab.iface = draw_iface(random);
	for (unsigned vlan = 1; vlan < VLANS - 1; vlan++) {
		struct iface iface = draw_iface(random);

		iface.up = !random_one_in(random, 30);
		iface.mac[5] += random_one_in(random, 30);
		lab_vlan(&lab, vlan, iface);
	}
	if (features >= WITH_RULES)
		draw_macvlans_and_rules(random);
	lab.fib->flow_fields[random_below(random, IP_FAMILIES)] = random_below(random, 64);
}

static void draw_address(struct random *random, enum ip_family family, uint8_t *into)
{
	const struct naive *known = &routes[family];
	struct ip_address drawn =
		random_one_in(random, 8)
			? random_address(random, family)
			: random_address_in(
				  random,
				  &known->routes[random_below(random, known->count)].prefix);

	memcpy(into, drawn.bytes, ip_bits(family) / 8);
}

static void damage(struct random *random, struct rte_mbuf *packet, enum ip_family family,
                   bool ethernet_too)
{
	static const uint8_t edges[] = {0,    1,    2,    0x44, 0x45, 0x46, 0x5f,
	                                0x60, 0x6f, 0x70, 126,  127,  128,  0xbf,
	                                0xc0, 223,  224,  239,  240,  254,  255};
	unsigned first = ethernet_too ? 0 : FRAME_IP,
		 at = first + random_below(random, IPV4_DESTINATION - first);
	uint8_t *frame = frame_of(packet);

	switch (random_below(random, 5)) {
	case 0:
		packet->pkt_len = packet->data_len = random_below(random, packet->data_len + 30);
		return;
	case 1:
		frame[at] ^= 1 << random_below(random, 8);
		return;
	case 2:
		draw_address(random, family, frame + source_offset(family));
		break;
	default:
		frame[at] = random_among(random, edges);
	}
	if (family == IPV4)
		set_ipv4_checksum(frame);
}

/* With `one_way`, it is for the lab's gateway, like all of its burst. */
static struct rte_mbuf *draw_packet(struct random *random, enum ip_family family, bool one_way)
{
	static const uint8_t protocols[] = {IPPROTO_UDP, IPPROTO_TCP, IPPROTO_ICMP, IPPROTO_ICMPV6,
	                                    IPPROTO_FRAGMENT};
	struct packet_spec spec = {
		.to = family == IPV4 ? "198.19.0.1" : "2001:db8:100::1",
		.ttl = 2 + random_below(random, 254),
		.protocol = random_among(random, protocols),
		.source_port = random_below(random, 4 << 8),
		.destination_port = 60 + random_below(random, 16), /* around DHCP's */
		.ip_length = 44 + random_below(random, random_one_in(random, 20) ? 2200 : 30),
	};
	struct rte_mbuf *packet = lab_packet(&lab, spec);
	uint8_t *frame = frame_of(packet);

	if (!one_way)
		draw_address(random, family, frame + destination_offset(family));
	if (random_one_in(random, 2))
		draw_address(random, family, frame + source_offset(family));
	if (family == IPV4) {
		write_be16(frame + IPV4_LENGTH + 2, random_next(random));
		set_ipv4_checksum(frame);
		/* Steer some onto the checksums where the carry matters. */
		if (random_one_in(random, 8)) {
			write_be16(frame + IPV4_LENGTH + 2, 0);
			set_ipv4_checksum(frame);
			write_be16(frame + IPV4_LENGTH + 2, read_be16(frame + IPV4_CHECKSUM) +
			                                            0xfe + random_below(random, 5));
			set_ipv4_checksum(frame);
		}
	}
	return packet;
}

/* As a NIC would: it may keep silent, but does not call a wrong checksum right. */
static void give_verdict(struct rte_mbuf *packet)
{
	const uint8_t *header = frame_of(packet) + FRAME_IP;

	packet->ol_flags = rte_raw_cksum(header, sizeof(struct rte_ipv4_hdr)) == 0xffff
	                           ? RTE_MBUF_F_RX_IP_CKSUM_GOOD
	                           : RTE_MBUF_F_RX_IP_CKSUM_BAD;
}

static void displace(struct rte_mbuf *packet)
{
	const uint8_t *frame = frame_of(packet);

	packet->data_off -= 64;
	memmove(frame_of(packet), frame, packet->data_len);
}

static uint16_t draw_tag(struct random *random)
{
	return random_below(random, VLANS) + VLAN_IDS * random_below(random, 16);
}

static void draw_burst(struct random *random, struct burst *burst)
{
	unsigned sixes_in_two = random_below(random, 3), damage_odds = 1 + random_below(random, 20);
	unsigned tagged_in_two = random_one_in(random, 2) ? random_below(random, 3) : 0;
	unsigned displaced_in_two = random_one_in(random, 3) ? random_below(random, 3) : 0;
	bool ethernet_too = random_one_in(random, 3), has_verdicts = random_one_in(random, 2);
	bool one_way = random_one_in(random, 5), one_tag = random_one_in(random, 3);
	unsigned virtual_in_two =
		features >= WITH_RULES && random_one_in(random, 4) ? random_below(random, 3) : 0;
	uint16_t tag = draw_tag(random);

	burst->count =
		random_one_in(random, 4)
			? 64
			: 1 + random_below(random, random_one_in(random, 10) ? BURST_MAX : 70);
	/* Some bursts are flawless, or nearly. */
	damage_odds *= random_one_in(random, 3) ? 20 : 1;
	for (unsigned i = 0; i < burst->count; i++) {
		enum ip_family family = random_below(random, 2) < sixes_in_two ? IPV6 : IPV4;

		burst->packets[i] = draw_packet(random, family, one_way);
		burst->packets[i]->hash.usr = i;
		frame_of(burst->packets[i])[4] = random_below(random, 2) < virtual_in_two;
		while (random_one_in(random, damage_odds + 1))
			damage(random, burst->packets[i], family, ethernet_too);
		if (has_verdicts)
			give_verdict(burst->packets[i]);
		if (random_below(random, 2) < displaced_in_two)
			displace(burst->packets[i]);
		if (random_below(random, 2) < tagged_in_two)
			with_tag(burst->packets[i], tag);
		if (!one_tag)
			tag = draw_tag(random);
		shapes[i] = 2 * frame_is_tagged(frame_of(burst->packets[i])) + family;
	}
}

/* Returns how many were forwarded. */
static unsigned compare_bursts(const struct burst *vector, const struct burst *scalar)
{
	int last_forwarded[] = {-1, -1, -1, -1};
	bool seen[BURST_MAX] = {false};
	unsigned forwarded = 0;

	for (unsigned at = 0; at < vector->count; at++) {
		const struct rte_mbuf *packet = vector->packets[at];
		int origin = packet->hash.usr;
		const struct rte_mbuf *expected = scalar->packets[origin];
		int *last = &last_forwarded[shapes[origin]];

		if (seen[origin] || vector->verdicts[at] != scalar->verdicts[origin])
			cr_assert_fail("packet %d has verdict %u, not %u", origin,
			               vector->verdicts[at], scalar->verdicts[origin]);
		if (packet->pkt_len != expected->pkt_len ||
		    packet->data_len != expected->data_len ||
		    memcmp(frame_of(packet), frame_of(expected), packet->data_len) != 0)
			cr_assert_fail("packet %d differs", origin);
		seen[origin] = true;
		if (!verdict_is_port(vector->verdicts[at]))
			continue;
		if (origin < *last)
			cr_assert_fail("packet %d was overtaken", origin);
		*last = origin;
		forwarded++;
	}
	return forwarded;
}

/* Forwards a burst, and notes which nexthops it has marked as used. */
static void forward_noting_use(forward_function *forward, const struct forwarder *forwarder,
                               struct burst *burst, bool *used)
{
	struct nexthop_table *nexthops = &lab.fib->nexthops;

	for (unsigned nexthop = 0; nexthop < nexthops->fresh; nexthop++)
		nexthop_was_used(nexthops, nexthop);
	forward(forwarder, &lab.iface, burst);
	for (unsigned nexthop = 0; nexthop < nexthops->fresh; nexthop++)
		used[nexthop] = nexthop_was_used(nexthops, nexthop);
}

/* It has no chains, but sends each packet through all the filter's stages. */
static void add_firewall(struct forwarder *one, struct forwarder *other)
{
	static struct program program;
	static struct rule_counters counters;
	static struct firewall firewall = {{&program, &program}, .counters = &counters};
	static struct filter_pass pass;

	cr_assert_eq(rule_counters_init(&counters, 2), 0);
	one->pass = other->pass = &pass;
	lab.fib->firewall = &firewall;
}

static void compare_counters(const struct forwarder *reference, uint32_t first_id, unsigned count)
{
	for (uint32_t id = first_id; id < first_id + count; id++) {
		const struct iface_counters *vector = &forwarder_counters(&lab.forwarder)[id];

		cr_assert(vector->received.packets > 0 && vector->sent.packets > 0);
		cr_assert_arr_eq(vector, &forwarder_counters(reference)[id], sizeof(*vector));
	}
}

static void equals_scalar(const char *name, enum features wanted)
{
	const struct forward_variant *variant = forward_variant_find(name);
	struct random random = random_seeded(42);
	unsigned total = 0, forwarded = 0;
	static bool used[2][NEXTHOP_FIRST_TAKEN + 4 * ROUTES];
	struct forwarder reference;

	if (variant == NULL)
		cr_skip_test("SKIPPED: this CPU cannot run the %s variant", name);
	lab_open(&lab);
	reference = (struct forwarder){.fib = lab.fib, .worker = 1};
	features = wanted;
	add_random_routes(&random);
	if (features >= WITH_RULES)
		random_tables_add(&lab, &random, routes);
	if (features == WITH_FIREWALL)
		add_firewall(&lab.forwarder, &reference);
	for (unsigned round = 0; round < ROUNDS; round++) {
		struct burst vector, scalar;

		draw_burst(&random, &vector);
		scalar.count = vector.count;
		for (unsigned i = 0; i < vector.count; i++)
			scalar.packets[i] = lab_copy(&lab, vector.packets[i]);
		draw_settings(&random);
		if (round % ROUNDS_PER_TICK == 0) {
			forward_noting_use(forward_burst_scalar, &reference, &scalar, used[1]);
			forward_noting_use(variant->forward, &lab.forwarder, &vector, used[0]);
			cr_assert_arr_eq(used[0], used[1], sizeof(used[0]));
		} else {
			variant->forward(&lab.forwarder, &lab.iface, &vector);
			forward_burst_scalar(&reference, &lab.iface, &scalar);
		}
		forwarded += compare_bursts(&vector, &scalar);
		total += vector.count;
		rte_pktmbuf_free_bulk(vector.packets, vector.count);
		rte_pktmbuf_free_bulk(scalar.packets, scalar.count);
	}
	compare_counters(&reference, iface_id(0, 1), VLANS - 2);
	if (features >= WITH_RULES)
		compare_counters(&reference, MACVLAN_IDS_START + 1, MACVLANS - 1);
	cr_assert(forwarded > total / (features == PLAIN ? 2 : 4) && forwarded < total * 9 / 10,
	          "a poor mix: %u of %u were forwarded", forwarded, total);
	lab_close(&lab);
}

Test(variants, baseline_equals_scalar)
{
	equals_scalar("baseline", PLAIN);
}

Test(variants, avx2_equals_scalar)
{
	equals_scalar("avx2", PLAIN);
}

Test(variants, baseline_equals_scalar_with_rules_vrfs_and_macvlans)
{
	equals_scalar("baseline", WITH_RULES);
}

Test(variants, baseline_equals_scalar_with_all_that_and_a_firewall)
{
	equals_scalar("baseline", WITH_FIREWALL);
}

Test(variants, avx2_equals_scalar_with_rules_vrfs_and_macvlans)
{
	equals_scalar("avx2", WITH_RULES);
}

Test(variants, avx2_equals_scalar_with_all_that_and_a_firewall)
{
	equals_scalar("avx2", WITH_FIREWALL);
}

static void selects_in_order(const char *name)
{
	const struct forward_variant *variant = forward_variant_find(name);
	struct random random = random_seeded(7);
	static struct rte_mbuf mbufs[64];
	struct rte_mbuf *packets[64];

	if (variant == NULL)
		cr_skip_test("SKIPPED: this CPU cannot run the %s variant", name);
	for (unsigned i = 0; i < 64; i++)
		packets[i] = &mbufs[i];
	for (unsigned round = 0; round < ROUNDS; round++) {
		size_t count = round % 2 ? 64 : 1 + random_below(&random, 64), size, at = 0;
		uint64_t chosen =
			(round % 100 == 1 ? UINT64_MAX : random_next(&random)) >> (64 - count);
		struct rte_mbuf *group[64];

		size = variant->select(group, packets, count, chosen);
		cr_assert_eq(size, (size_t)__builtin_popcountll(chosen));
		for (unsigned i = 0; i < count; i++) {
			if (chosen >> i & 1 && group[at++] != packets[i])
				cr_assert_fail("packet %u of %#lx is out of place", i, chosen);
		}
	}
}

Test(variants, baseline_selects_packets_in_order)
{
	selects_in_order("baseline");
}

Test(variants, avx2_selects_packets_in_order)
{
	selects_in_order("avx2");
}
