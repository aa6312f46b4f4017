#include "service/udp_datagram.h"

#include <netinet/in.h>

#include <rte_ip.h>

#include "fwd/packet/headers.h"

enum {
	EXTENSION_UNIT = 8
};

/* Where an IP packet's payload lies. */
struct payload {
	size_t start, end;
	bool continues; /* in another fragment */
};

static bool find_in_ipv4(const uint8_t *packet, struct payload *payload,
                         struct udp_datagram *datagram)
{
	const struct rte_ipv4_hdr *ip = (const void *)packet;
	uint16_t fragment = rte_be_to_cpu_16(ip->fragment_offset);

	*payload = (struct payload){rte_ipv4_hdr_len(ip), rte_be_to_cpu_16(ip->total_length),
	                            fragment & RTE_IPV4_HDR_MF_FLAG};
	datagram->source.address = ip_address_of(IPV4, &ip->src_addr);
	datagram->destination.address = ip_address_of(IPV4, &ip->dst_addr);
	return ip->next_proto_id == IPPROTO_UDP && payload->start >= sizeof(*ip) &&
	       (fragment & RTE_IPV4_HDR_OFFSET_MASK) == 0;
}

static bool find_in_ipv6(const uint8_t *packet, size_t size, struct payload *payload,
                         struct udp_datagram *datagram)
{
	const struct rte_ipv6_hdr *ip = (const void *)packet;
	uint8_t next = ip->proto;

	*payload = (struct payload){sizeof(*ip), sizeof(*ip) + rte_be_to_cpu_16(ip->payload_len),
	                            false};
	datagram->source.address = ip_address_of(IPV6, &ip->src_addr);
	datagram->destination.address = ip_address_of(IPV6, &ip->dst_addr);
	while (next != IPPROTO_UDP && payload->start + EXTENSION_UNIT <= size) {
		const uint8_t *header = packet + payload->start;

		if (next == IPPROTO_FRAGMENT &&
		    (read_be16(header + 2) & RTE_IPV6_EHDR_FO_MASK) == 0) {
			payload->continues |= read_be16(header + 2) & RTE_IPV6_EHDR_MF_MASK;
			payload->start += EXTENSION_UNIT;
		} else if (next == IPPROTO_HOPOPTS || next == IPPROTO_DSTOPTS) {
			payload->start += EXTENSION_UNIT * (header[1] + 1);
		} else {
			return false;
		}
		next = header[0];
	}
	return next == IPPROTO_UDP;
}

enum udp_verdict udp_parse(const uint8_t *packet, size_t size, struct udp_datagram *datagram)
{
	struct payload payload = {0};
	bool found = false;

	*datagram = (struct udp_datagram){0};
	if (size >= sizeof(struct rte_ipv4_hdr) && packet[0] >> 4 == 4)
		found = find_in_ipv4(packet, &payload, datagram);
	else if (size >= sizeof(struct rte_ipv6_hdr) && packet[0] >> 4 == 6)
		found = find_in_ipv6(packet, size, &payload, datagram);
	if (!found || payload.end > size || payload.start + UDP_HEADER > payload.end)
		return UDP_FOREIGN;
	datagram->header = packet + payload.start;
	datagram->source.port = read_be16(datagram->header);
	datagram->destination.port = read_be16(datagram->header + 2);
	datagram->length = read_be16(datagram->header + 4);
	if (payload.continues)
		return UDP_FRAGMENT;
	if (datagram->length < UDP_HEADER || datagram->length > payload.end - payload.start)
		return UDP_MALFORMED;
	return UDP_WHOLE;
}

bool udp_checksum_is_good(const struct udp_datagram *datagram)
{
	uint32_t sum;

	/* RFC 768 lets an IPv4 sender leave it out; RFC 8200 8.1 does not. */
	if (read_be16(datagram->header + 6) == 0)
		return datagram->source.address.family == IPV4;
	sum = rte_raw_cksum(datagram->source.address.bytes, IP_ADDRESS_BYTES) +
	      rte_raw_cksum(datagram->destination.address.bytes, IP_ADDRESS_BYTES) +
	      rte_cpu_to_be_16(IPPROTO_UDP) + rte_cpu_to_be_16(datagram->length) +
	      rte_raw_cksum(datagram->header, datagram->length);
	/* A ones' complement sum is taken modulo 65535. */
	return sum % UINT16_MAX == 0;
}
