#include "fwd/forward/control_traffic.h"

#include <netinet/in.h>

#include "fwd/packet/routing_ports.h"

enum {
	PROTOCOL_OSPF = 89,
	PROTOCOL_VRRP = 112,

	PORT_DHCP_SERVER = 67,
	PORT_DHCP_CLIENT = 68,

	TTL_MAX = 255, /* RFC 5082: a packet that arrives with it has passed no router */
};

/* The destination port of UDP, or 0. */
static uint16_t udp_port(const struct ip_packet *packet)
{
	const uint8_t *ports = ip_transport(packet, 4);

	return packet->transport.protocol == IPPROTO_UDP && ports != NULL ? read_be16(ports + 2)
	                                                                  : 0;
}

bool is_dhcp(const struct ip_packet *packet)
{
	return packet->family == IPV4 && packet->length >= DHCP_BYTES_MIN &&
	       (udp_port(packet) == PORT_DHCP_SERVER || udp_port(packet) == PORT_DHCP_CLIENT);
}

bool is_bfd_echo(const struct ip_packet *packet)
{
	return udp_port(packet) == PORT_BFD_ECHO && packet->ttl >= TTL_MAX - 1;
}

static bool is_in(struct prefix_set *_Atomic const *set, enum ip_family family,
                  const uint8_t *bytes)
{
	struct ip_address address = ip_address_of(family, bytes);

	return (family == IPV6 && ipv6_is_link_local(bytes)) ||
	       prefix_set_contains(atomic_load_explicit(set, memory_order_acquire), &address);
}

/* 224.0.0.0/24, ff02::/16 and the limited broadcast: no router passes these on. */
static bool is_for_whole_link(const struct ip_packet *packet)
{
	uint32_t first = __builtin_bswap32(read_word(packet->destination));

	if (packet->family == IPV6)
		return (first >> 16 & 0xff0f) == 0xff02;
	return first >> 8 == INADDR_UNSPEC_GROUP >> 8 || first == INADDR_BROADCAST;
}

static bool is_for_router(const struct fib *fib, const struct ip_packet *packet)
{
	uint16_t nexthop;

	if (is_for_whole_link(packet) ||
	    is_in(&fib->own_addresses, packet->family, packet->destination))
		return true;
	nexthop = table_lookup(&fib->tables[packet->family], packet->destination);
	return nexthop_is_own(nexthop);
}

/* For a protocol that leaves the TTL to its sender, who starts with one of a few values. */
static bool may_be_from_link(const struct fib *fib, const struct ip_packet *packet)
{
	uint8_t ttl = packet->ttl;

	return is_for_whole_link(packet) || ttl == TTL_MAX ||
	       ((ttl == 1 || ttl == 2 || ttl == 64 || ttl == 128) &&
	        is_in(&fib->subnets, packet->family, packet->source));
}

/* Multihop BFD comes from afar, and watches over a session that the two ends have by TCP. */
static bool is_from_peer(const struct fib *fib, const struct ip_packet *packet)
{
	struct ip_address source = ip_address_of(packet->family, packet->source);

	return connection_set_has_remote(
		atomic_load_explicit(&fib->connections, memory_order_acquire), &source);
}

static bool fits_protocol(const struct fib *fib, const struct ip_packet *packet)
{
	if (packet->transport.protocol == PROTOCOL_OSPF ||
	    packet->transport.protocol == IPPROTO_PIM)
		return may_be_from_link(fib, packet);
	if (packet->transport.protocol == PROTOCOL_VRRP)
		return packet->ttl == TTL_MAX; /* RFC 9568 7.1 */
	switch (udp_port(packet)) {
	case PORT_BFD:
		return packet->ttl == TTL_MAX; /* RFC 5881 5 */
	case PORT_BFD_ECHO:
		return is_bfd_echo(packet) && is_in(&fib->subnets, packet->family, packet->source);
	case PORT_BFD_MULTIHOP:
		return packet->ttl == TTL_MAX || is_from_peer(fib, packet);
	case PORT_RIP:
	case PORT_RIPNG:
	case PORT_BABEL:
		return may_be_from_link(fib, packet);
	default:
		return false;
	}
}

/* RFC 5881 4: a neighbour addresses its echoes to itself, and the router turns them round. */
static bool is_neighbors_echo(const struct fib *fib, const struct ip_packet *packet)
{
	return is_bfd_echo(packet) && packet->ttl == TTL_MAX &&
	       is_in(&fib->subnets, packet->family, packet->destination);
}

bool is_from_routing_neighbor(const struct fib *fib, const struct ip_packet *packet)
{
	return fits_protocol(fib, packet) &&
	       (is_for_router(fib, packet) || is_neighbors_echo(fib, packet));
}
