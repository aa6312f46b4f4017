/* What must happen to each kind of packet, in the middle of a good burst, on every variant. */
#include <netinet/in.h>

#include <rte_ip.h>

#include <criterion/criterion.h>

#include "path/lab.h"

enum {
	BURST = 21,
	MIDDLE = 10,
};

static struct lab lab;

static void open_lab(void)
{
	lab_open(&lab);
}

static void close_lab(void)
{
	lab_close(&lab);
}

TestSuite(verdicts, .init = open_lab, .fini = close_lab);

#define PACKET(...) lab_packet(&lab, (struct packet_spec){__VA_ARGS__})

static bool same_bytes(const struct rte_mbuf *packet, const struct rte_mbuf *expected)
{
	uint8_t joined[2][10000];

	return packet->pkt_len == expected->pkt_len &&
	       memcmp(rte_pktmbuf_read(packet, 0, packet->pkt_len, joined[0]),
	              rte_pktmbuf_read(expected, 0, expected->pkt_len, joined[1]),
	              packet->pkt_len) == 0;
}

static void try_variant(const struct forward_variant *variant, const struct rte_mbuf *packet,
                        verdict_t verdict, const struct rte_mbuf *result)
{
	bool is_ipv6 = read_be16(frame_of(packet) + FRAME_TYPE) == RTE_ETHER_TYPE_IPV6;
	verdict_t usual =
		iface_is_fast(&lab.iface, is_ipv6) ? 1 : verdict_of_reason(PUNT_SLOW_PORT);
	struct rte_mbuf *subject = lab_copy(&lab, packet);
	struct burst burst = {.count = BURST};

	for (unsigned i = 0; i < BURST; i++)
		burst.packets[i] =
			i == MIDDLE ? subject : PACKET(is_ipv6 ? "2001:db8:100::1" : "198.19.0.1");
	variant->forward(&lab.forwarder, &lab.iface, &burst);
	for (unsigned i = 0; i < BURST; i++) {
		verdict_t expected = burst.packets[i] == subject ? verdict : usual;

		cr_assert_eq(burst.verdicts[i], expected, "%s: packet %u has verdict %u, not %u",
		             variant->name, i, burst.verdicts[i], expected);
	}
	cr_assert(same_bytes(subject, result), "%s: wrong bytes", variant->name);
	cr_assert_eq(subject->nb_segs, 1);
	rte_pktmbuf_free_bulk(burst.packets, BURST);
}

static void try_variants(struct rte_mbuf *packet, verdict_t verdict, const struct rte_mbuf *result)
{
	static const char *const names[] = {"scalar", "baseline", "avx2"};

	for (size_t i = 0; i < RTE_DIM(names); i++) {
		if (forward_variant_find(names[i]) != NULL)
			try_variant(forward_variant_find(names[i]), packet, verdict, result);
	}
	rte_pktmbuf_free(packet);
}

static void expect_untouched(struct rte_mbuf *packet, enum reason reason)
{
	try_variants(packet, verdict_of_reason(reason), packet);
}

/* `result` is built as it should leave, but for its Ethernet addresses. */
static void expect_forwarded(struct rte_mbuf *packet, uint8_t port, uint8_t station,
                             struct rte_mbuf *result)
{
	memcpy(frame_of(result), (uint8_t[]){2, 0, 0, 0, port, station, 2, 0, 0, 0, port, 1},
	       FRAME_TYPE);
	try_variants(packet, port, result);
	rte_pktmbuf_free(result);
}

static void expect_route(struct packet_spec spec, uint8_t port, uint8_t station)
{
	struct rte_mbuf *packet = lab_packet(&lab, spec);

	spec.ttl = (spec.ttl != 0 ? spec.ttl : 64) - 1;
	spec.frame_length = 0;
	expect_forwarded(packet, port, station, lab_packet(&lab, spec));
}

static struct rte_mbuf *with_byte(struct rte_mbuf *packet, unsigned at, uint8_t value)
{
	bool is_ipv4 = read_be16(frame_of(packet) + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4;

	frame_of(packet)[at] = value;
	if (is_ipv4 && at >= FRAME_IP && at != IPV4_CHECKSUM)
		set_ipv4_checksum(frame_of(packet));
	return packet;
}

Test(verdicts, transit_takes_the_longest_match_and_is_rewritten)
{
	expect_route((struct packet_spec){.to = "198.19.0.9"}, 1, 2);
	expect_route((struct packet_spec){.to = "198.18.1.7", .ttl = 2}, 1, 7);
	expect_route((struct packet_spec){.to = "198.18.9.9", .ttl = 255, .fragment = 0x2010}, 2,
	             2);
	expect_route((struct packet_spec){.to = "198.19.0.9", .from = "240.0.0.1"}, 1, 2);
	expect_route((struct packet_spec){.to = "2001:db8:1ff::1"}, 1, 2);
	expect_route((struct packet_spec){.to = "2001:db8:1::7", .ttl = 2}, 1, 7);
	expect_route((struct packet_spec){.to = "2001:db8:9::1", .ttl = 255}, 2, 2);
	expect_route((struct packet_spec){.to = "2001:db8:9::1", .from = "fec0::1"}, 2, 2);
	cr_assert(nexthop_was_used(&lab.fib->nexthops, lab.host_nexthop));
	cr_assert(nexthop_was_used(&lab.fib->nexthops, lab.default_nexthop));
	cr_assert_not(nexthop_was_used(&lab.fib->nexthops, lab.host_nexthop));
}

Test(verdicts, padding_is_not_forwarded)
{
	expect_route((struct packet_spec){.to = "198.19.0.9", .ip_length = 40, .frame_length = 60},
	             1, 2);
	expect_route(
		(struct packet_spec){.to = "2001:db8:100::9", .ip_length = 44, .frame_length = 60},
		1, 2);
	expect_route(
		(struct packet_spec){.to = "198.19.0.9", .ip_length = 1500, .frame_length = 1600},
		1, 2);
	expect_untouched(PACKET("198.18.0.1", .ip_length = 40, .frame_length = 60), PUNT_LOCAL);
}

static struct rte_mbuf *with_checksum(uint8_t ttl, uint16_t checksum, uint16_t *id)
{
	struct rte_mbuf *packet = PACKET("198.19.0.9", .ttl = ttl);
	uint8_t *frame = frame_of(packet);

	for (*id = 0;; ++*id) {
		write_be16(frame + IPV4_LENGTH + 2, *id);
		set_ipv4_checksum(frame);
		if (read_be16(frame + IPV4_CHECKSUM) == checksum)
			return packet;
	}
}

Test(verdicts, the_checksum_carries_round_as_rfc_1624_says)
{
	static const uint16_t cases[][2] = {
		{0xfeff, 0x0000}, {0xff00, 0x0001}, {0xfefe, 0xfffe}, {0x0000, 0x0100}};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		uint16_t id, id_after;
		struct rte_mbuf *packet = with_checksum(64, cases[i][0], &id);

		expect_forwarded(packet, 1, 2, with_checksum(63, cases[i][1], &id_after));
		cr_assert_eq(id, id_after);
	}
}

Test(verdicts, a_bad_header_drops_only_its_own_packet)
{
	expect_untouched(with_byte(PACKET("198.19.0.9"), FRAME_IP, 0x55), DROP_BAD_VERSION);
	expect_untouched(with_byte(PACKET("198.19.0.9"), FRAME_IP, 0x43), DROP_BAD_HEADER_LENGTH);
	expect_untouched(PACKET("198.19.0.9", .ip_length = 65, .frame_length = 78),
	                 DROP_BAD_LENGTH);
	expect_untouched(PACKET("198.19.0.9", .ip_length = 19, .frame_length = 60),
	                 DROP_BAD_LENGTH);
	expect_untouched(with_byte(PACKET("198.19.0.9"), IPV4_CHECKSUM, 0), DROP_BAD_CHECKSUM);
	expect_untouched(PACKET("198.19.0.9", .ip_length = 20, .frame_length = 33), DROP_RUNT);
	expect_untouched(PACKET("198.19.0.9", .frame_length = 13), DROP_RUNT);
	expect_untouched(with_byte(PACKET("2001:db8:100::9"), FRAME_IP, 0x40), DROP_BAD_VERSION);
	expect_untouched(PACKET("2001:db8:100::9", .ip_length = 65, .frame_length = 78),
	                 DROP_BAD_LENGTH);
	expect_untouched(PACKET("2001:db8:100::9", .ip_length = 40, .frame_length = 53), DROP_RUNT);
}

Test(verdicts, a_last_ttl_expires_in_transit_but_reaches_the_router)
{
	expect_untouched(PACKET("198.19.0.9", .ttl = 1), PUNT_TTL_EXPIRED);
	expect_untouched(with_byte(PACKET("198.19.0.9"), IPV4_TTL, 0), PUNT_TTL_EXPIRED);
	expect_untouched(PACKET("2001:db8:100::9", .ttl = 1), PUNT_TTL_EXPIRED);
	expect_untouched(with_byte(PACKET("2001:db8:100::9"), IPV6_HOP_LIMIT, 0), PUNT_TTL_EXPIRED);
	expect_untouched(PACKET("198.18.0.1", .ttl = 1), PUNT_LOCAL);
	expect_untouched(PACKET("2001:db8::1", .ttl = 1), PUNT_LOCAL);
}

Test(verdicts, martians_do_not_follow_the_default_route)
{
	static const char *const suspects[] = {"0.0.0.0", "127.0.0.1", "198.18.0.1",
	                                       "198.18.1.255"};
	static const char *const suspects6[] = {"::", "::1", "fe80::1", "febf::1"};

	for (size_t i = 0; i < RTE_DIM(suspects); i++) {
		expect_untouched(PACKET("198.18.9.9", suspects[i]), PUNT_SUSPECT_SOURCE);
		expect_untouched(PACKET("2001:db8:9::1", suspects6[i]), PUNT_SUSPECT_SOURCE);
	}
	expect_untouched(PACKET("198.18.9.9", "224.0.0.1"), DROP_MARTIAN_SOURCE);
	expect_untouched(PACKET("198.18.9.9", "255.255.255.255"), DROP_MARTIAN_SOURCE);
	expect_untouched(PACKET("2001:db8:9::1", "ff02::1"), DROP_MARTIAN_SOURCE);
	expect_untouched(PACKET("127.0.0.1"), PUNT_SUSPECT_DESTINATION);
	expect_untouched(PACKET("::1"), PUNT_SUSPECT_DESTINATION);
	expect_untouched(PACKET("198.18.1.255"), PUNT_BROADCAST);
	expect_untouched(PACKET("239.1.1.1"), PUNT_MULTICAST);
}

Test(verdicts, a_source_is_suspect_only_while_it_is_the_routers_own)
{
	lab_route(&lab, "198.18.128.0/17", NEXTHOP_LOCAL);
	expect_untouched(PACKET("198.19.0.9", "198.18.200.9"), PUNT_SUSPECT_SOURCE);
	expect_route((struct packet_spec){.to = "198.19.0.9", .from = "198.18.100.9"}, 1, 2);
	lab_route(&lab, "198.18.128.0/17", NEXTHOP_NONE);
	expect_route((struct packet_spec){.to = "198.19.0.9", .from = "198.18.200.9"}, 1, 2);
	expect_untouched(PACKET("198.19.0.9", "198.18.0.1"), PUNT_SUSPECT_SOURCE);
}

Test(verdicts, each_kind_of_route_has_its_reason)
{
	static const struct {
		const char *to[IP_FAMILIES];
		enum reason reason;
	} cases[] = {
		{{"198.19.1.1", "2001:db8:101::1"}, DROP_BLACKHOLE},
		{{"198.19.2.1", "2001:db8:102::1"}, PUNT_REJECT_ROUTE},
		{{"198.19.3.1", "2001:db8:103::1"}, PUNT_SLOW_ROUTE},
		{{"198.19.4.1", "2001:db8:104::1"}, PUNT_UNRESOLVED},
		{{"198.18.1.8", "2001:db8:1::8"}, PUNT_UNRESOLVED},
		{{"198.18.9.9", "2001:db8:9::1"}, PUNT_NO_ROUTE},
	};

	lab_route(&lab, "0.0.0.0/0", NEXTHOP_NONE);
	lab_route(&lab, "::/0", NEXTHOP_NONE);
	for (size_t i = 0; i < 2 * RTE_DIM(cases); i++)
		expect_untouched(PACKET(cases[i / 2].to[i % 2]), cases[i / 2].reason);
}

Test(verdicts, the_mtu_is_exact)
{
	expect_route((struct packet_spec){.to = "198.19.0.9", .ip_length = 1500}, 1, 2);
	expect_route((struct packet_spec){.to = "2001:db8:9::1", .ip_length = 9000}, 2, 2);
	expect_untouched(PACKET("198.19.0.9", .ip_length = 1501), PUNT_NEEDS_FRAGMENTING);
	expect_untouched(PACKET("198.19.0.9", .ip_length = 1501, .fragment = RTE_IPV4_HDR_DF_FLAG),
	                 PUNT_TOO_BIG);
	expect_untouched(PACKET("2001:db8:100::9", .ip_length = 1501), PUNT_TOO_BIG);
	expect_untouched(PACKET("2001:db8:9::1", .ip_length = 9001), PUNT_TOO_BIG);
}

Test(verdicts, a_jumbo_frame_in_two_segments_leaves_in_one)
{
	struct rte_mbuf *head = PACKET("198.18.9.9", .ip_length = 9000),
			*tail = rte_pktmbuf_alloc(lab.pool);
	unsigned rest = head->pkt_len - 8192;

	memcpy(rte_pktmbuf_append(tail, rest), frame_of(head) + 8192, rest);
	memset(frame_of(head) + 8192, 0, rest);
	rte_pktmbuf_trim(head, rest);
	rte_pktmbuf_chain(head, tail);
	expect_forwarded(head, 2, 2, PACKET("198.18.9.9", .ip_length = 9000, .ttl = 63));
}

Test(verdicts, options_and_slow_ports_are_left_to_linux)
{
	expect_untouched(PACKET("198.19.0.9", .options = true), PUNT_IP_OPTIONS);
	expect_untouched(PACKET("2001:db8:100::9", .options = true), PUNT_IP_OPTIONS);
	lab.iface.fast_families = 1 << IPV6;
	expect_untouched(PACKET("198.19.1.1"), PUNT_SLOW_PORT);
	expect_untouched(PACKET("198.18.0.1"), PUNT_LOCAL);
	expect_route((struct packet_spec){.to = "2001:db8:100::9"}, 1, 2);
}

/* Services are offered only what is punted as `local`. */
Test(verdicts, a_source_that_linux_might_refuse_is_kept_from_services)
{
	static const char *const suspects[] = {"0.0.0.0", "127.0.0.1", "198.18.0.1",
	                                       "198.18.1.255"};

	for (size_t i = 0; i < RTE_DIM(suspects); i++)
		expect_untouched(PACKET("198.18.0.1", suspects[i]), PUNT_SUSPECT_SOURCE);
	expect_untouched(PACKET("2001:db8::1", "::"), PUNT_SUSPECT_SOURCE);
	expect_untouched(PACKET("2001:db8::1", "::1"), PUNT_SUSPECT_SOURCE);
	expect_untouched(PACKET("2001:db8::1", "fe80::2"), PUNT_LOCAL);
}

Test(verdicts, rp_filter_guards_services_while_transit_is_left_to_linux)
{
	lab.iface.rp_filter = RP_FILTER_STRICT;
	lab.iface.port = 2;
	expect_untouched(PACKET("198.18.0.1", "198.19.0.9"), DROP_RP_FILTER);
	lab.iface.fast_families = 0;
	expect_untouched(PACKET("198.18.0.1", "198.19.0.9"), PUNT_SUSPECT_SOURCE);
	expect_untouched(PACKET("198.18.0.1", "198.18.9.9"), PUNT_LOCAL);
}

Test(verdicts, only_frames_for_the_ports_own_mac_are_routed)
{
	struct rte_mbuf *broadcast = PACKET("198.19.0.9");

	memset(frame_of(broadcast), 0xff, MAC_BYTES);
	expect_untouched(broadcast, PUNT_BROADCAST);
	expect_untouched(with_byte(PACKET("198.19.0.9"), 0, 3), PUNT_MULTICAST);
	for (unsigned at = 0; at < MAC_BYTES; at++)
		expect_untouched(with_byte(PACKET("198.19.0.9"), at, 0x42), DROP_OTHER_MAC);
	expect_untouched(with_byte(PACKET("198.19.0.9"), FRAME_TYPE, 0x81), PUNT_VLAN);
	expect_untouched(with_byte(PACKET("198.19.0.9"), FRAME_TYPE, 0x89), PUNT_NOT_IP);
	lab.iface.promiscuous = true;
	expect_untouched(with_byte(PACKET("198.19.0.9"), 5, 0x42), PUNT_PROMISCUOUS);
}

Test(verdicts, control_traffic_is_told_from_other_local_traffic)
{
	expect_untouched(with_byte(PACKET("198.19.0.9"), FRAME_TYPE + 1, 0x06),
	                 PUNT_NEIGHBOR_DISCOVERY);
	expect_untouched(
		PACKET("ff02::1", .ttl = 255, .protocol = IPPROTO_ICMPV6, .source_port = 135 << 8),
		PUNT_NEIGHBOR_DISCOVERY);
	expect_untouched(PACKET("2001:db8::1", .ttl = 254, .protocol = IPPROTO_ICMPV6,
	                        .source_port = 135 << 8),
	                 PUNT_LOCAL);
	expect_untouched(PACKET("224.0.0.5", .protocol = 89), PUNT_ROUTING_PROTOCOL);
	expect_untouched(PACKET("2001:db8::1", .destination_port = 3784, .ttl = 255),
	                 PUNT_ROUTING_PROTOCOL);
	expect_untouched(PACKET("2001:db8::1", .destination_port = 3784, .ttl = 254), PUNT_LOCAL);
	expect_untouched(PACKET("198.18.0.1", .destination_port = 3784, .ttl = 255, .fragment = 1),
	                 PUNT_LOCAL);
	expect_route((struct packet_spec){.to = "198.19.0.9", .destination_port = 3784}, 1, 2);
}

Test(verdicts, dhcp_is_punted_from_its_least_size_on)
{
	for (uint16_t port = 67; port <= 68; port++) {
		expect_untouched(PACKET("198.19.0.9", .destination_port = port, .ip_length = 268),
		                 PUNT_DHCP);
		expect_untouched(PACKET("198.19.1.9", .destination_port = port, .ip_length = 1500),
		                 PUNT_DHCP);
		expect_route((struct packet_spec){.to = "198.19.0.9",
		                                  .destination_port = port,
		                                  .ip_length = 267},
		             1, 2);
	}
	expect_route(
		(struct packet_spec){.to = "198.19.0.9", .destination_port = 69, .ip_length = 300},
		1, 2);
	expect_route((struct packet_spec){.to = "198.19.0.9",
	                                  .destination_port = 68,
	                                  .ip_length = 300,
	                                  .protocol = IPPROTO_TCP},
	             1, 2);
}

Test(verdicts, dhcp_is_punted_though_ip_would_drop_it)
{
	struct rte_mbuf *packet = PACKET("198.19.0.9", .destination_port = 68, .ip_length = 300);

	frame_of(packet)[IPV4_CHECKSUM] ^= 1;
	expect_untouched(packet, PUNT_DHCP);
}

Test(verdicts, only_a_connection_that_linux_has_gets_its_class)
{
	struct connection_set *set = malloc(sizeof(*set) + sizeof(struct connection));

	set->count = 1;
	set->connections[0] =
		(struct connection){address("198.18.0.2"), address("198.18.0.1"), {4, 0, 0, 179}};
	lab.fib->connections = set;
	expect_untouched(PACKET("198.18.0.1", .protocol = IPPROTO_TCP, .source_port = 1024,
	                        .destination_port = 179),
	                 PUNT_CONNECTION);
	expect_untouched(PACKET("198.18.0.1", .protocol = IPPROTO_TCP, .source_port = 1025,
	                        .destination_port = 179),
	                 PUNT_LOCAL);
	expect_untouched(PACKET("198.18.0.1", "198.18.0.3", .protocol = IPPROTO_TCP,
	                        .source_port = 1024, .destination_port = 179),
	                 PUNT_LOCAL);
}
