#include "command/probe.h"

#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "fwd/packet/headers.h"

enum {
	ICMP_CHECKSUM = 2,
	ICMP_IDENTIFIER = 4,
};

struct probe_buffers {
	struct rte_mbuf mbuf;
	uint8_t buffer[RTE_PKTMBUF_HEADROOM + TAG_BYTES + FRAME_IP + UINT16_MAX];
};

/* These return where the transport header goes. */
static uint8_t *write_ipv4(uint8_t *frame, const struct probe *probe)
{
	struct rte_ipv4_hdr header = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.type_of_service = probe->dscp << 2,
		.total_length = rte_cpu_to_be_16(probe->size),
		.fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		.time_to_live = probe->ttl,
		.next_proto_id = probe->tuple.protocol,
		.src_addr = read_word(probe->tuple.source.bytes),
		.dst_addr = read_word(probe->tuple.destination.bytes),
	};

	header.hdr_checksum = rte_ipv4_cksum(&header);
	memcpy(frame + FRAME_IP, &header, sizeof(header));
	return frame + IPV4_PAYLOAD;
}

static uint8_t *write_ipv6(uint8_t *frame, const struct probe *probe)
{
	write_be16(frame + FRAME_IP, 6 << 12 | probe->dscp << 6);
	write_be16(frame + IPV6_LENGTH, FRAME_IP + probe->size - IPV6_PAYLOAD);
	frame[IPV6_NEXT_HEADER] = probe->tuple.protocol;
	frame[IPV6_HOP_LIMIT] = probe->ttl;
	memcpy(frame + IPV6_SOURCE, probe->tuple.source.bytes, IP_ADDRESS_BYTES);
	memcpy(frame + IPV6_DESTINATION, probe->tuple.destination.bytes, IP_ADDRESS_BYTES);
	return frame + IPV6_PAYLOAD;
}

/* Returns the offset of its checksum, or 0 for a protocol of which only the ports are known. */
static size_t write_transport(uint8_t *header, unsigned size, const struct probe *probe)
{
	const struct flow_tuple *tuple = &probe->tuple;

	write_be16(header, tuple->source_port);
	if (flow_tuple_is_echo(tuple)) {
		write_be16(header + ICMP_IDENTIFIER, tuple->destination_port);
		return ICMP_CHECKSUM;
	}
	write_be16(header + 2, tuple->destination_port);
	if (tuple->protocol == IPPROTO_UDP) {
		write_be16(header + offsetof(struct rte_udp_hdr, dgram_len), size);
		return offsetof(struct rte_udp_hdr, dgram_cksum);
	}
	if (tuple->protocol != IPPROTO_TCP)
		return 0;
	header[offsetof(struct rte_tcp_hdr, data_off)] = sizeof(struct rte_tcp_hdr) / 4 << 4;
	header[offsetof(struct rte_tcp_hdr, tcp_flags)] = probe->tcp_flags;
	write_be16(header + offsetof(struct rte_tcp_hdr, rx_win), UINT16_MAX);
	return offsetof(struct rte_tcp_hdr, cksum);
}

/* It is never 0, which for UDP would mean that there is none. */
static uint16_t transport_checksum(const uint8_t *header, unsigned size,
                                   const struct flow_tuple *tuple)
{
	uint32_t sum = rte_raw_cksum(header, size);

	/* Only IPv4's ICMP has no pseudo-header. A ones' complement sum is taken modulo 65535. */
	if (tuple->source.family == IPV6 || tuple->protocol != IPPROTO_ICMP)
		sum += rte_raw_cksum(tuple->source.bytes, IP_ADDRESS_BYTES) +
		       rte_raw_cksum(tuple->destination.bytes, IP_ADDRESS_BYTES) +
		       rte_cpu_to_be_16(tuple->protocol) + rte_cpu_to_be_16(size);
	return rte_be_to_cpu_16(UINT16_MAX - sum % UINT16_MAX);
}

static void write_packet(struct rte_mbuf *mbuf, const struct probe *probe)
{
	enum ip_family family = probe->tuple.destination.family;
	uint8_t *start = rte_pktmbuf_mtod(mbuf, uint8_t *), *frame = start, *transport;
	unsigned size = probe->size - ip_fixed_header_size(family);
	size_t checksum_at;

	if (probe->in.vlan != 0 && !probe->skips_lower) {
		write_be16(start + FRAME_TYPE, RTE_ETHER_TYPE_VLAN);
		write_be16(start + TAG_CONTROL, probe->in.vlan);
		frame += TAG_BYTES;
	}
	memcpy(start, probe->in.mac, MAC_BYTES);
	write_be16(frame + FRAME_TYPE, ether_type_of(family));
	transport = family == IPV4 ? write_ipv4(frame, probe) : write_ipv6(frame, probe);
	checksum_at = write_transport(transport, size, probe);
	if (checksum_at != 0)
		write_be16(transport + checksum_at,
		           transport_checksum(transport, size, &probe->tuple));
	mbuf->pkt_len = frame - start + FRAME_IP + probe->size;
	mbuf->data_len = mbuf->pkt_len;
}

/* The logical port that takes the packet, or NULL if it is down. A bond's is by its first member.
 */
static const struct iface *enter(struct forwarder *trial, const struct probe *probe)
{
	const struct iface *port = iface_of_port(&trial->fib->ifaces, probe->in.port);

	if (port != NULL && port->port < PORTS_MAX)
		port = forwarder_enter(trial, port->port);
	else if (port != NULL)
		port = port->members != 0 ? forwarder_enter(trial, __builtin_ctz(port->members))
		                          : NULL;
	if (port == NULL || !probe->skips_lower)
		return port;
	return probe->in.up ? &probe->in : NULL;
}

static void try_out(const struct router *router, const struct probe *probe,
                    struct filter_pass *pass, struct rte_mbuf *mbuf, struct probe_outcome *outcome)
{
	const struct local_service *service = router->datapath.workers[0]->service;
	struct forwarder trial = {
		.fib = router->fib,
		.worker = router->fib->ifaces.workers,
		.is_trial = true,
		.pass = pass,
		.claim = service != NULL ? service->claim : NULL,
		.claim_context = service != NULL ? service->context : NULL,
		.trace = &outcome->trace,
		.mark = probe->mark,
	};
	const struct iface *port;

	*outcome = (struct probe_outcome){.verdict = verdict_of_reason(DROP_PORT_DOWN)};
	fib_begin_reading(router->fib);
	port = enter(&trial, probe);
	if (port != NULL)
		outcome->verdict = forward_packet(&trial, port, mbuf);
	fib_end_reading(router->fib);
	memcpy(outcome->mac, rte_pktmbuf_mtod(mbuf, const uint8_t *), MAC_BYTES);
}

int probe_run(const struct router *router, const struct probe *probe, struct probe_outcome *outcome)
{
	struct probe_buffers *buffers =
		aligned_alloc(_Alignof(struct probe_buffers), sizeof(*buffers));
	struct filter_pass *pass = filter_pass_create();
	int result = buffers != NULL && pass != NULL ? 0 : -ENOMEM;

	if (result == 0) {
		memset(buffers, 0, sizeof(*buffers));
		buffers->mbuf.buf_addr = buffers->buffer;
		buffers->mbuf.data_off = RTE_PKTMBUF_HEADROOM;
		buffers->mbuf.nb_segs = 1;
		write_packet(&buffers->mbuf, probe);
		try_out(router, probe, pass, &buffers->mbuf, outcome);
	}
	free(pass);
	free(buffers);
	return result;
}
