#include "flows/gateway.h"

#include <criterion/criterion.h>

size_t forward_chain;

void open_gateway(void)
{
	const struct expression masquerade = {EXPRESSION_UNSUPPORTED,
	                                      .unsupported = {"masq", true}};
	size_t nat;

	rig_open();
	forward_chain = rig_chain(CHAIN_FORWARD, 0);
	nat = rig_chain(CHAIN_POSTROUTING, 100);
	rig_chain_at(nat)->is_nat = true;
	rig_add_rule(nat, &masquerade, 1);
	rig_commit();
	for (int family = 0; family < IP_FAMILIES; family++)
		rig.lab.fib->flows[family] =
			flow_table_create(family, 10000, &rig.lab.fib->reclaim);
}

void close_gateway(void)
{
	reclaim_wait(&rig.lab.fib->reclaim);
	for (int family = 0; family < IP_FAMILIES; family++)
		flow_table_destroy(rig.lab.fib->flows[family]);
	rig_close();
}

struct flow *offload(const struct tuple_pair *pair)
{
	struct flow_table *table = rig.lab.fib->flows[pair->of[0].source.family];
	const uint32_t entry = flow_table_add(table, pair->of);

	table->entries[entry].flags = ENTRY_ANNOUNCED | ENTRY_LIBERAL;
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		flow_of_entry(table, entry, direction)->status =
			IPS_CONFIRMED | IPS_SEEN_REPLY | pair->nat;
		flow_of_entry(table, entry, direction)->gate = 0;
	}
	return flow_of_entry(table, entry, FLOW_ORIGINAL);
}

uint8_t *checksum_of(uint8_t *transport, uint8_t protocol)
{
	return transport + (protocol == IPPROTO_TCP ? 16 : protocol == IPPROTO_UDP ? 6 : 2);
}

static void write_transport(uint8_t *transport, unsigned size, const struct flow_tuple *tuple,
                            struct segment_spec spec)
{
	uint32_t sum = 0;

	memset(transport, 0, size);
	write_be16(transport, tuple->source_port);
	write_be16(transport + (flow_tuple_is_echo(tuple) ? 4 : 2), tuple->destination_port);
	if (tuple->protocol == IPPROTO_UDP)
		write_be16(transport + 4, size);
	if (tuple->protocol == IPPROTO_TCP) {
		*(loose_uint32_t *)(transport + 4) = htonl(spec.sequence);
		*(loose_uint32_t *)(transport + 8) = htonl(spec.ack);
		write_be16(transport + 12, 5 << 12 | (spec.flags ?: ACK));
		write_be16(transport + 14, spec.has_zero_window ? 0 : 512);
	}
	write_be16(transport + size - 2, spec.payload);
	for (unsigned at = 0; at < size; at += 2)
		sum += read_be16(transport + at);
	for (unsigned at = 0; tuple->protocol != IPPROTO_ICMP && at < IP_ADDRESS_BYTES; at += 2)
		sum += read_be16(tuple->source.bytes + at) +
		       read_be16(tuple->destination.bytes + at);
	sum += tuple->protocol != IPPROTO_ICMP ? tuple->protocol + size : 0;
	sum = (UINT16_MAX - sum % UINT16_MAX) % UINT16_MAX;
	write_be16(checksum_of(transport, tuple->protocol),
	           sum == 0 && tuple->protocol == IPPROTO_UDP ? UINT16_MAX : sum);
}

uint8_t *transport_of(const struct rte_mbuf *packet)
{
	return frame_of(packet) +
	       (frame_of(packet)[FRAME_IP] >> 4 == 4 ? IPV4_PAYLOAD : IPV6_PAYLOAD);
}

struct rte_mbuf *packet_of(const struct flow_tuple *tuple, struct segment_spec spec)
{
	const unsigned size = sizeof(struct rte_tcp_hdr) + PAYLOAD;
	struct rte_mbuf *packet = lab_packet(
		&rig.lab, (struct packet_spec){
				  ip_address_text(&tuple->destination).text,
				  ip_address_text(&tuple->source).text, spec.ttl, tuple->protocol,
				  .ip_length = ip_fixed_header_size(tuple->source.family) + size});

	write_transport(transport_of(packet), size, tuple, spec);
	return packet;
}

bool have_same_ip(const struct rte_mbuf *a, const struct rte_mbuf *b)
{
	return a->data_len == b->data_len &&
	       memcmp(frame_of(a) + FRAME_IP, frame_of(b) + FRAME_IP, a->data_len - FRAME_IP) == 0;
}

verdict_t send_packet(struct rte_mbuf *packet)
{
	struct rte_mbuf *before = lab_copy(&rig.lab, packet);
	const verdict_t verdict = forward_packet(&rig.lab.forwarder, &rig.lab.iface, packet);

	cr_assert(verdict_is_port(verdict) || verdict == VERDICT_HELD ||
	          have_same_ip(packet, before));
	rte_pktmbuf_free(before);
	rte_pktmbuf_free(packet);
	return verdict;
}
