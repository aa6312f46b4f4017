#include "fwd/punt/raw_output.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fwd/linux/route_query.h"

/* What a raw socket routes by. The packet has its own header, which may name other addresses. */
struct raw_address {
	struct ip_address source, destination;
	uint32_t ifindex; /* to leave by, or of a VRF's device, or 0 */
};

void raw_output_open(struct raw_output *output, const struct netns *netns)
{
	/*
	 * Packets that wait for a neighbour count against it, and a dead one must not block the
	 * rest.
	 */
	int buffer = 16 << 20, on = 1;

	for (int family = 0; family < IP_FAMILIES; family++) {
		int fd = netns_socket(netns, ip_socket_family(family), SOCK_RAW | SOCK_NONBLOCK,
		                      IPPROTO_RAW);

		if (fd >= 0)
			setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &buffer, sizeof(buffer));
		/* The source may be one of a range that a `local` route gives the router. */
		if (fd >= 0 && family == IPV6)
			setsockopt(fd, SOL_IPV6, IPV6_FREEBIND, &on, sizeof(on));
		output->fds[family] = fd;
	}
	netlink_open(&output->routes, netns, NETLINK_ROUTE);
}

void raw_output_close(struct raw_output *output)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (output->fds[family] >= 0)
			close(output->fds[family]);
	}
	netlink_close(&output->routes);
}

/* The ancillary data gives Linux the source and the interface to route by. */
static bool send_with(int fd, struct msghdr message, int level, int type, const void *info,
                      size_t size)
{
	_Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(struct in6_pktinfo))] = {0};
	struct cmsghdr *header = (struct cmsghdr *)room;

	*header = (struct cmsghdr){
		.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
	memcpy(CMSG_DATA(header), info, size);
	message.msg_control = room;
	message.msg_controllen = CMSG_SPACE(size);
	return sendmsg(fd, &message, 0) > 0;
}

static bool send_ipv4(int fd, struct msghdr message, const struct raw_address *address)
{
	struct sockaddr_in peer = {.sin_family = AF_INET};
	struct in_pktinfo info = {.ipi_ifindex = (int)address->ifindex};

	memcpy(&peer.sin_addr, address->destination.bytes, sizeof(peer.sin_addr));
	memcpy(&info.ipi_spec_dst, address->source.bytes, sizeof(info.ipi_spec_dst));
	message.msg_name = &peer;
	message.msg_namelen = sizeof(peer);
	return send_with(fd, message, SOL_IP, IP_PKTINFO, &info, sizeof(info));
}

static bool send_ipv6(int fd, struct msghdr message, const struct raw_address *address)
{
	struct sockaddr_in6 peer = {.sin6_family = AF_INET6, .sin6_scope_id = address->ifindex};
	struct in6_pktinfo info = {.ipi6_ifindex = address->ifindex};

	memcpy(&peer.sin6_addr, address->destination.bytes, sizeof(peer.sin6_addr));
	memcpy(&info.ipi6_addr, address->source.bytes, sizeof(info.ipi6_addr));
	message.msg_name = &peer;
	message.msg_namelen = sizeof(peer);
	return send_with(fd, message, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
}

/* Whether Linux takes what a raw socket sends to `address` by the `wanted` hop. */
static bool leads_to(struct netlink *routes, const struct raw_address *address,
                     const struct first_hop *wanted)
{
	struct route_key key = {
		.family = address->destination.family,
		.fields = {[ROUTE_IIF] = LOOPBACK_IFINDEX, [ROUTE_OIF] = address->ifindex}};
	struct first_hop hop;

	route_key_set_address(&key, ROUTE_SOURCE, address->source.bytes);
	route_key_set_address(&key, ROUTE_DESTINATION, address->destination.bytes);
	return route_query_first_hop(routes, &key, &hop) == 0 && hop.ifindex == wanted->ifindex &&
	       hop.encapsulation == wanted->encapsulation &&
	       memcmp(&hop.address, &wanted->address, sizeof(hop.address)) == 0;
}

/*
 * Linux routes a raw socket's packets without their protocol and ports. If this one would take
 * another way with them, `address` becomes the first hop of that way. Returns false if the packet
 * has no way, or if no address leads there.
 */
static bool follow_port_rules(struct netlink *routes, const struct ip_packet *packet,
                              struct raw_address *address)
{
	struct route_key key = route_key_of(packet);
	struct first_hop wanted;

	key.fields[ROUTE_IIF] = LOOPBACK_IFINDEX;
	key.fields[ROUTE_OIF] = address->ifindex;
	if (routes->socket == NULL || route_query_first_hop(routes, &key, &wanted) != 0)
		return false;
	if (leads_to(routes, address, &wanted))
		return true;
	/* Only without a source does IPv6 keep to the interface that it is given. */
	*address = (struct raw_address){.destination = wanted.address, .ifindex = wanted.ifindex};
	return wanted.address.family == packet->family && leads_to(routes, address, &wanted);
}

bool raw_output_send(struct raw_output *output, const uint8_t *frame, size_t length, int ifindex)
{
	const enum ip_family family =
		read_be16(frame + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	const struct ip_packet packet = ip_parse_frame(frame, length, family);
	struct iovec bytes = {(void *)packet.header, length - FRAME_IP};
	const struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
	struct raw_address address = {ip_address_of(family, packet.source),
	                              ip_address_of(family, packet.destination), 0};
	struct raw_output_note note;

	memcpy(&note, frame, sizeof(note));
	address.ifindex = note.vrf;
	if (family == IPV6 &&
	    (ipv6_is_link_local(packet.source) || ipv6_is_link_local(packet.destination)))
		address.ifindex = ifindex;
	if (note.is_way_by_port && !follow_port_rules(&output->routes, &packet, &address))
		return false;
	return family == IPV4 ? send_ipv4(output->fds[IPV4], message, &address)
	                      : send_ipv6(output->fds[IPV6], message, &address);
}
