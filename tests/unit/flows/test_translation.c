/* NAT in each variant, held to packets that are built afresh from their tuples. */
#include <criterion/criterion.h>

#include "flows/gateway.h"
#include "fwd/packet/checksum.h"
#include "support/random.h"

enum {
	CONNECTIONS = 2550, /* just before the index grows, so some buckets overflow */
};

TestSuite(translation, .init = open_gateway, .fini = close_gateway);

/* Of each protocol and each kind of NAT in turn. Those that have no flow are masqueraded. */
static struct tuple_pair connection_of(enum ip_family family, unsigned number)
{
	static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP};
	static const unsigned kinds[] = {0, IPS_SRC_NAT, IPS_DST_NAT, IPS_NAT_MASK};

	return connection(family, protocols[number % RTE_DIM(protocols)], number,
	                  number < CONNECTIONS ? kinds[number % RTE_DIM(kinds)] : IPS_SRC_NAT);
}

static void offload_all(void)
{
	for (unsigned number = 0; number < IP_FAMILIES * CONNECTIONS; number++) {
		const struct tuple_pair pair = connection_of(number % 2, number / 2);

		offload(&pair);
	}
}

/* Returns how many of its packets have left with the router's address as their source. */
static unsigned check_burst(const struct forward_variant *variant, struct random *random)
{
	const enum ip_family family = random_below(random, IP_FAMILIES);
	const unsigned count = 1 + random_below(random, 100);
	struct burst burst = {.count = count};
	struct rte_mbuf *wanted[BURST_MAX];
	verdict_t verdicts[BURST_MAX];
	const struct ip_address outside = outside_address(family);
	unsigned from_router = 0;

	for (unsigned i = 0; i < count; i++) {
		const unsigned number = random_below(random, CONNECTIONS + 100),
			       direction = random_below(random, FLOW_DIRECTIONS);
		const struct tuple_pair pair = connection_of(family, number);
		const struct flow_tuple leaves = flow_tuple_inverse(&pair.of[!direction]);
		struct segment_spec spec = {.payload = random_next(random)};

		burst.packets[i] = packet_of(&pair.of[direction], spec);
		spec.ttl = 63;
		from_router += number < CONNECTIONS &&
		               memcmp(&leaves.source, &outside, sizeof(outside)) == 0;
		wanted[i] = number < CONNECTIONS ? packet_of(&leaves, spec)
		                                 : lab_copy(&rig.lab, burst.packets[i]);
		verdicts[i] = number < CONNECTIONS ? OUT
		              : direction == FLOW_REPLY && flow_tuple_is_echo(&leaves)
		                      ? AS(PUNT_LOCAL) | VERDICT_UNSERVED
		                      : AS(PUNT_NEW_FLOW);
	}
	variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
	for (unsigned i = 0; i < count; i++)
		cr_assert(burst.verdicts[i] == verdicts[i] &&
		                  have_same_ip(burst.packets[i], wanted[i]),
		          "%s: packet %u got %u, not %u", variant->name, i, burst.verdicts[i],
		          verdicts[i]);
	rte_pktmbuf_free_bulk(burst.packets, count);
	rte_pktmbuf_free_bulk(wanted, count);
	return from_router;
}

static uint64_t check_bursts(void)
{
	static const char *const names[] = {"scalar", "baseline", "avx2"};
	struct random random = random_seeded(1);
	uint64_t from_router = 0;

	offload_all();
	for (size_t round = 0; round < 600; round++) {
		const struct forward_variant *variant = forward_variant_find(names[round % 3]);

		if (variant != NULL)
			from_router += check_burst(variant, &random);
	}
	return from_router;
}

Test(translation, every_variant_translates_known_flows_to_the_byte_and_punts_others_untouched)
{
	cr_assert_gt(check_bursts(), 0);
}

Test(translation, every_variant_shows_rules_the_new_source_after_nat)
{
	const size_t chain = rig_chain(CHAIN_POSTROUTING, 200);
	const uint32_t ipv4 = RULE(chain, LOAD(NETWORK, 12, 4), EQUALS(4, 198, 18, 0, 1), COUNTER);
	const uint32_t ipv6 =
		RULE(chain, {EXPRESSION_META, .key = NFT_META_NFPROTO}, EQUALS(1, NFPROTO_IPV6),
	             LOAD(NETWORK, 8, 16), EQUALS(16, 0x20, 0x01, 0x0d, 0xb8, [15] = 1), COUNTER);
	uint64_t from_router;

	rig_commit();
	from_router = check_bursts();
	cr_assert_eq(rig_totals(ipv4).packets + rig_totals(ipv6).packets, from_router);
}

static struct rte_mbuf *packet_with_id(const struct flow_tuple *tuple, uint8_t ttl, uint16_t id)
{
	struct rte_mbuf *packet = packet_of(tuple, (struct segment_spec){.ttl = ttl});
	struct rte_ipv4_hdr *header = (void *)(frame_of(packet) + FRAME_IP);

	header->packet_id = id;
	ipv4_set_checksum(header);
	return packet;
}

/* Each identification gives the header another checksum. */
static void check_header_checksums(const struct forward_variant *variant, uint8_t protocol)
{
	const struct tuple_pair pair = masqueraded(IPV4, protocol, 1);
	const struct flow_tuple leaves = flow_tuple_inverse(&pair.of[FLOW_REPLY]);

	offload(&pair);
	for (unsigned first = 0; first <= UINT16_MAX; first += COLUMN_LENGTH) {
		struct burst burst = {.count = COLUMN_LENGTH};
		unsigned right = 0;

		for (unsigned i = 0; i < burst.count; i++)
			burst.packets[i] = packet_with_id(&pair.of[FLOW_ORIGINAL], 64, first + i);
		variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
		for (unsigned i = 0; i < burst.count; i++) {
			struct rte_mbuf *wanted = packet_with_id(&leaves, 63, first + i);

			right += have_same_ip(burst.packets[i], wanted);
			rte_pktmbuf_free(wanted);
		}
		rte_pktmbuf_free_bulk(burst.packets, burst.count);
		cr_assert_eq(right, burst.count, "protocol %u, from id %u", protocol, first);
	}
}

Test(translation, every_checksum_of_an_ipv4_header_comes_out_as_with_linux)
{
	const struct forward_variant *variant = forward_variant_find("baseline");

	check_header_checksums(variant, IPPROTO_ICMP);
	check_header_checksums(variant, IPPROTO_TCP);
	check_header_checksums(variant, IPPROTO_UDP);
}

Test(translation, a_udp_checksum_of_none_stays_and_one_that_comes_to_zero_is_all_ones)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_UDP, 1);
	const struct flow_tuple leaves = flow_tuple_inverse(&pair.of[FLOW_REPLY]);
	struct rte_mbuf *packet = packet_of(&leaves, (struct segment_spec){0});
	const struct segment_spec cancelling = {
		.payload = read_be16(checksum_of(transport_of(packet), IPPROTO_UDP))};

	offload(&pair);
	for (int has_checksum = 0; has_checksum < 2; has_checksum++) {
		uint8_t *checksum;

		rte_pktmbuf_free(packet);
		packet = packet_of(&pair.of[FLOW_ORIGINAL], cancelling);
		checksum = checksum_of(transport_of(packet), IPPROTO_UDP);
		write_be16(checksum, has_checksum * read_be16(checksum));
		cr_assert_eq(forward_packet(&rig.lab.forwarder, &rig.lab.iface, packet), OUT);
		cr_assert_eq(read_be16(checksum), has_checksum * UINT16_MAX);
	}
	rte_pktmbuf_free(packet);
}

Test(translation, rules_see_the_destination_after_nat_and_the_source_before_it)
{
	const struct tuple_pair pair = masqueraded(IPV4, IPPROTO_UDP, 0x1234);

	offload(&pair);
	RULE(forward_chain, LOAD(NETWORK, 12, 4), EQUALS(4, 198, 18, 0, 1), VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), OUT);
	RULE(forward_chain, DPORT(0x1234), VERDICT(DROP));
	RULE(rig_chain(CHAIN_POSTROUTING, 200), LOAD(NETWORK, 12, 4), EQUALS(4, 198, 18, 0, 1),
	     VERDICT(DROP));
	rig_commit();
	cr_assert_eq(SEND(pair.of[FLOW_REPLY], ACK), AS(DROP_FIREWALL));
	cr_assert_eq(SEND(pair.of[FLOW_ORIGINAL], ACK), AS(DROP_FIREWALL));
}
