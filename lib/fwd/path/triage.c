#include "fwd/path/triage.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>

#include "fwd/path/headers.h"

enum {
	PROTOCOL_OSPF = 89,
	PROTOCOL_VRRP = 112,
	LLC_ISO_NETWORK = 0xfefe, /* IS-IS */
	FRAGMENT_OFFSET_MASK = 0x1fff,
};

struct datagram {
	enum ip_family family;
	uint8_t protocol;
	const uint8_t *source, *destination;
	const uint8_t *payload; /* its first four bytes, or NULL if they are not in this frame */
};

static bool is_routing_port(uint16_t port)
{
	switch (port) {
	case 520:  /* RIP */
	case 521:  /* RIPng */
	case 3784: /* BFD */
	case 3785: /* BFD echo */
	case 4784: /* multihop BFD */
	case 6696: /* Babel */
		return true;
	default:
		return false;
	}
}

static bool is_connected(const struct fib *fib, const struct datagram *segment)
{
	struct connection connection = {
		.remote = ip_address_of(segment->family, segment->source),
		.local = ip_address_of(segment->family, segment->destination),
	};

	memcpy(connection.ports, segment->payload, sizeof(connection.ports));
	return connection_set_has(atomic_load_explicit(&fib->connections, memory_order_acquire),
	                          &connection);
}

static enum reason triage_datagram(const struct fib *fib, const struct datagram *datagram,
                                   enum reason otherwise)
{
	const uint8_t *payload = datagram->payload;

	switch (datagram->protocol) {
	case PROTOCOL_OSPF:
	case PROTOCOL_VRRP:
	case IPPROTO_PIM:
		return PUNT_ROUTING_PROTOCOL;
	case IPPROTO_UDP:
		if (payload != NULL && is_routing_port(read_be16(payload + 2)))
			return PUNT_ROUTING_PROTOCOL;
		return otherwise;
	case IPPROTO_TCP:
		return payload != NULL && is_connected(fib, datagram) ? PUNT_CONNECTION : otherwise;
	default:
		return otherwise;
	}
}

static enum reason triage_ipv4(const struct fib *fib, const uint8_t *frame, unsigned length,
                               enum reason otherwise)
{
	unsigned payload = FRAME_IP + ipv4_header_size(frame);
	bool is_first = (read_be16(frame + IPV4_FRAGMENT) & FRAGMENT_OFFSET_MASK) == 0;
	struct datagram datagram = {
		.family = IPV4,
		.protocol = frame[IPV4_PROTOCOL],
		.source = frame + IPV4_SOURCE,
		.destination = frame + IPV4_DESTINATION,
		.payload = is_first && payload + 4 <= length ? frame + payload : NULL,
	};

	return triage_datagram(fib, &datagram, otherwise);
}

static enum reason triage_ipv6(const struct fib *fib, const uint8_t *frame, unsigned length,
                               enum reason otherwise)
{
	struct datagram datagram = {
		.family = IPV6,
		.protocol = frame[IPV6_NEXT_HEADER],
		.source = frame + IPV6_SOURCE,
		.destination = frame + IPV6_DESTINATION,
		.payload = IPV6_PAYLOAD + 4 <= length ? frame + IPV6_PAYLOAD : NULL,
	};

	/* RFC 4861 3.1: a hop limit of 255 proves that the sender is on the link. */
	if (datagram.protocol == IPPROTO_ICMPV6 && datagram.payload != NULL &&
	    datagram.payload[0] >= ND_ROUTER_SOLICIT && datagram.payload[0] <= ND_REDIRECT &&
	    frame[IPV6_HOP_LIMIT] == 255)
		return PUNT_NEIGHBOR_DISCOVERY;
	return triage_datagram(fib, &datagram, otherwise);
}

enum reason triage(const struct fib *fib, const uint8_t *frame, unsigned length,
                   enum reason otherwise)
{
	uint16_t type = read_be16(frame + FRAME_TYPE);

	/* Past one tag, the offsets of an untagged frame hold again. */
	if (type == RTE_ETHER_TYPE_VLAN && length >= FRAME_IP + RTE_VLAN_HLEN) {
		frame += RTE_VLAN_HLEN;
		length -= RTE_VLAN_HLEN;
		type = read_be16(frame + FRAME_TYPE);
	}
	if (type == RTE_ETHER_TYPE_IPV4 && length >= IPV4_PAYLOAD)
		return triage_ipv4(fib, frame, length, otherwise);
	if (type == RTE_ETHER_TYPE_IPV6 && length >= IPV6_PAYLOAD)
		return triage_ipv6(fib, frame, length, otherwise);
	if (type == RTE_ETHER_TYPE_ARP)
		return PUNT_NEIGHBOR_DISCOVERY;
	if (type == RTE_ETHER_TYPE_SLOW || (type <= RTE_ETHER_MTU && length >= FRAME_IP + 2 &&
	                                    read_be16(frame + FRAME_IP) == LLC_ISO_NETWORK))
		return PUNT_ROUTING_PROTOCOL;
	return otherwise;
}
