#include "service/udp_datagram.h"

#include "fwd/packet/parse.h"

enum udp_verdict udp_parse(const uint8_t *packet, size_t size, struct udp_datagram *datagram)
{
	unsigned version = size > 0 ? packet[0] >> 4 : 0;
	enum ip_family family = version == 4 ? IPV4 : IPV6;
	struct ip_packet ip;

	*datagram = (struct udp_datagram){0};
	if ((version != 4 && version != 6) || size < ip_fixed_header_size(family))
		return UDP_FOREIGN;
	ip = ip_parse(packet, size, family);
	datagram->header = ip_transport(&ip, UDP_HEADER);
	/* Leave a packet with a routing header to Linux: we may not be its last destination. */
	if (ip.transport.protocol != IPPROTO_UDP || datagram->header == NULL || ip.length > size ||
	    ip.transport.has_routing_header)
		return UDP_FOREIGN;
	datagram->source =
		(struct endpoint){ip_address_of(family, ip.source), read_be16(datagram->header)};
	datagram->destination = (struct endpoint){ip_address_of(family, ip.destination),
	                                          read_be16(datagram->header + 2)};
	datagram->length = read_be16(datagram->header + 4);
	if (ip.transport.more_fragments)
		return UDP_FRAGMENT;
	if (datagram->length < UDP_HEADER || datagram->length > ip.transport.size)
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
