#include "command/probe.h"

#include <rte_ip.h>

#include "fwd/packet/headers.h"

struct probe_buffers {
	struct rte_mbuf mbuf;
	uint8_t buffer[RTE_PKTMBUF_HEADROOM + TAG_BYTES + FRAME_IP + UINT16_MAX];
};

/* These return where the ports go. */
static uint8_t *write_ipv4(uint8_t *frame, const struct probe *probe)
{
	struct rte_ipv4_hdr header = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.total_length = rte_cpu_to_be_16(probe->size),
		.fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		.time_to_live = probe->ttl,
		.next_proto_id = probe->protocol,
		.src_addr = read_word(probe->source.address.bytes),
		.dst_addr = read_word(probe->destination.address.bytes),
	};

	header.hdr_checksum = rte_ipv4_cksum(&header);
	memcpy(frame + FRAME_IP, &header, sizeof(header));
	return frame + IPV4_PAYLOAD;
}

static uint8_t *write_ipv6(uint8_t *frame, const struct probe *probe)
{
	frame[FRAME_IP] = 6 << 4;
	write_be16(frame + IPV6_LENGTH, FRAME_IP + probe->size - IPV6_PAYLOAD);
	frame[IPV6_NEXT_HEADER] = probe->protocol;
	frame[IPV6_HOP_LIMIT] = probe->ttl;
	memcpy(frame + IPV6_SOURCE, probe->source.address.bytes, IP_ADDRESS_BYTES);
	memcpy(frame + IPV6_DESTINATION, probe->destination.address.bytes, IP_ADDRESS_BYTES);
	return frame + IPV6_PAYLOAD;
}

static void write_packet(struct rte_mbuf *mbuf, const struct fib *fib, const struct probe *probe)
{
	enum ip_family family = probe->destination.address.family;
	uint8_t *start = rte_pktmbuf_mtod(mbuf, uint8_t *), *frame = start, *ports;
	const struct iface *vlan = iface_of_vlan(&fib->ifaces, probe->iface.port, probe->vlan);

	if (vlan != NULL) {
		write_be16(start + FRAME_TYPE, RTE_ETHER_TYPE_VLAN);
		write_be16(start + TAG_CONTROL, probe->vlan);
		frame += TAG_BYTES;
	}
	memcpy(start, vlan != NULL ? vlan->mac : probe->iface.mac, MAC_BYTES);
	write_be16(frame + FRAME_TYPE, ether_type_of(family));
	ports = family == IPV4 ? write_ipv4(frame, probe) : write_ipv6(frame, probe);
	write_be16(ports, probe->source.port);
	write_be16(ports + 2, probe->destination.port);
	mbuf->pkt_len = frame - start + FRAME_IP + probe->size;
	mbuf->data_len = mbuf->pkt_len;
}

int probe_run(const struct fib *fib, const struct probe *probe, struct probe_outcome *outcome)
{
	struct probe_buffers *buffers =
		aligned_alloc(_Alignof(struct probe_buffers), sizeof(*buffers));
	const struct forwarder trial = {fib, fib->ifaces.workers, .is_trial = true};
	const uint8_t *frame;

	if (buffers == NULL)
		return -ENOMEM;
	memset(buffers, 0, sizeof(*buffers));
	buffers->mbuf.buf_addr = buffers->buffer;
	buffers->mbuf.data_off = RTE_PKTMBUF_HEADROOM;
	buffers->mbuf.nb_segs = 1;
	write_packet(&buffers->mbuf, fib, probe);
	outcome->verdict = probe->iface.up ? forward_packet(&trial, &probe->iface, &buffers->mbuf)
	                                   : verdict_of_reason(DROP_PORT_DOWN);
	frame = rte_pktmbuf_mtod(&buffers->mbuf, const uint8_t *);
	outcome->vlan = frame_is_tagged(frame) ? frame_vlan(frame) : 0;
	memcpy(outcome->mac, frame, MAC_BYTES);
	free(buffers);
	return 0;
}
