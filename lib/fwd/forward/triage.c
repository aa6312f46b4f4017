#include "fwd/forward/triage.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>

#include "fwd/forward/control_traffic.h"

enum {
	LLC_ISO_NETWORK = 0xfefe, /* IS-IS */
	PROTOCOL_L2TP = 115,
};

/* Each segment of a service comes by here, and copies of whole ip_addresses would stall it. */
static bool is_connected(const struct fib *fib, const struct ip_packet *segment)
{
	struct connection connection = {.remote.family = segment->family,
	                                .local.family = segment->family};

	if (segment->family == IPV4) {
		memcpy(connection.remote.bytes, segment->source, sizeof(struct in_addr));
		memcpy(connection.local.bytes, segment->destination, sizeof(struct in_addr));
	} else {
		memcpy(connection.remote.bytes, segment->source, sizeof(struct in6_addr));
		memcpy(connection.local.bytes, segment->destination, sizeof(struct in6_addr));
	}
	memcpy(connection.ports, segment->header + segment->transport.offset,
	       sizeof(connection.ports));
	return connection_set_has(atomic_load_explicit(&fib->connections, memory_order_acquire),
	                          &connection);
}

static bool is_tunnel(const struct fib *fib, const struct ip_packet *packet)
{
	const uint8_t *ports = ip_transport(packet, 4);

	switch (packet->transport.protocol) {
	case IPPROTO_IPIP:
	case IPPROTO_IPV6:
	case IPPROTO_GRE:
	case IPPROTO_ESP:
	case IPPROTO_AH:
	case IPPROTO_MPLS:
	case PROTOCOL_L2TP:
		return true;
	case IPPROTO_UDP:
		return ports != NULL &&
		       local_port_has_use(&fib->local_ports, read_be16(ports + 2), PORT_TUNNELS);
	default:
		return false;
	}
}

static enum reason triage_ip(const struct fib *fib, const uint8_t *frame, unsigned length,
                             enum ip_family family, enum reason otherwise)
{
	struct ip_packet packet = ip_parse_frame(frame, length, family);
	const uint8_t *payload = ip_transport(&packet, 4);

	switch (packet.transport.protocol) {
	case IPPROTO_ICMPV6:
		/* RFC 4861 3.1: a hop limit of 255 proves that the sender is on the link. */
		if (family == IPV6 && payload != NULL && payload[0] >= ND_ROUTER_SOLICIT &&
		    payload[0] <= ND_REDIRECT && packet.ttl == 255)
			return PUNT_NEIGHBOR_DISCOVERY;
		return otherwise;
	case IPPROTO_TCP:
		return payload != NULL && is_connected(fib, &packet) ? PUNT_CONNECTION : otherwise;
	default:
		if (is_from_routing_neighbor(fib, &packet))
			return PUNT_ROUTING_PROTOCOL;
		return otherwise == PUNT_LOCAL && is_tunnel(fib, &packet) ? PUNT_TUNNEL : otherwise;
	}
}

enum reason triage(const struct fib *fib, const uint8_t *frame, unsigned length,
                   enum reason otherwise)
{
	uint16_t type = read_be16(frame + FRAME_TYPE);

	/* Past one tag, the offsets of an untagged frame hold again. */
	if (type == RTE_ETHER_TYPE_VLAN && length >= FRAME_IP + TAG_BYTES) {
		frame += TAG_BYTES;
		length -= TAG_BYTES;
		type = read_be16(frame + FRAME_TYPE);
	}
	if (type == RTE_ETHER_TYPE_IPV4 && length >= IPV4_PAYLOAD)
		return triage_ip(fib, frame, length, IPV4, otherwise);
	if (type == RTE_ETHER_TYPE_IPV6 && length >= IPV6_PAYLOAD)
		return triage_ip(fib, frame, length, IPV6, otherwise);
	if (type == RTE_ETHER_TYPE_ARP)
		return PUNT_NEIGHBOR_DISCOVERY;
	if (type == RTE_ETHER_TYPE_SLOW || (type <= RTE_ETHER_MTU && length >= FRAME_IP + 2 &&
	                                    read_be16(frame + FRAME_IP) == LLC_ISO_NETWORK))
		return PUNT_ROUTING_PROTOCOL;
	return otherwise;
}
