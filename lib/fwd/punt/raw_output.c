#include "fwd/punt/raw_output.h"

#include <netinet/in.h> /* before linux/in.h, which is for IP_PROTOCOL */

#include <errno.h>
#include <linux/in.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "fwd/linux/route_query.h"

#define WARNING_PERIOD (60 * NANOSECONDS_PER_SECOND)

/* What a raw socket routes by. The packet has its own header, which may name other addresses. */
struct raw_address {
	struct ip_address source, destination;
	uint32_t ifindex; /* to leave by, or of a VRF's device, or 0 */
	uint8_t protocol; /* or 0 */
	bool is_on_link;  /* IPv4 passes over all routes by a gateway */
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

/* The ancillary data gives Linux the source, the interface and the protocol to route by. */
static void add_control(struct msghdr *message, int level, int type, const void *data, size_t size)
{
	struct cmsghdr *header = (void *)((char *)message->msg_control + message->msg_controllen);

	*header = (struct cmsghdr){
		.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
	memcpy(CMSG_DATA(header), data, size);
	message->msg_controllen += CMSG_SPACE(size);
}

static bool send_ipv4(int fd, struct msghdr message, const struct raw_address *address)
{
	struct sockaddr_in peer = {.sin_family = AF_INET};
	struct in_pktinfo info = {.ipi_ifindex = (int)address->ifindex};

	memcpy(&peer.sin_addr, address->destination.bytes, sizeof(peer.sin_addr));
	memcpy(&info.ipi_spec_dst, address->source.bytes, sizeof(info.ipi_spec_dst));
	message.msg_name = &peer;
	message.msg_namelen = sizeof(peer);
	add_control(&message, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	if (address->protocol != 0)
		add_control(&message, SOL_IP, IP_PROTOCOL, &(int){address->protocol}, sizeof(int));
	return sendmsg(fd, &message, address->is_on_link ? MSG_DONTROUTE : 0) > 0;
}

/* A raw socket's port is its protocol. */
static bool send_ipv6(int fd, struct msghdr message, const struct raw_address *address)
{
	struct sockaddr_in6 peer = {.sin6_family = AF_INET6,
	                            .sin6_port = htons(address->protocol),
	                            .sin6_scope_id = address->ifindex};
	struct in6_pktinfo info = {.ipi6_ifindex = address->ifindex};

	memcpy(&peer.sin6_addr, address->destination.bytes, sizeof(peer.sin6_addr));
	memcpy(&info.ipi6_addr, address->source.bytes, sizeof(info.ipi6_addr));
	message.msg_name = &peer;
	message.msg_namelen = sizeof(peer);
	add_control(&message, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	return sendmsg(fd, &message, 0) > 0;
}

static bool send_to(const struct raw_output *output, struct iovec *packet,
                    const struct raw_address *address)
{
	_Alignas(struct cmsghdr) char room[2 * CMSG_SPACE(sizeof(struct in6_pktinfo))] = {0};
	const struct msghdr message = {.msg_iov = packet, .msg_iovlen = 1, .msg_control = room};

	return address->destination.family == IPV4 ? send_ipv4(output->fds[IPV4], message, address)
	                                           : send_ipv6(output->fds[IPV6], message, address);
}

/* Whether Linux takes what a raw socket sends to `address` by the `wanted` hop. */
static bool leads_to(struct netlink *routes, const struct raw_address *address,
                     const struct first_hop *wanted)
{
	struct route_key key = {.family = address->destination.family,
	                        .fields = {[ROUTE_IIF] = LOOPBACK_IFINDEX,
	                                   [ROUTE_OIF] = address->ifindex,
	                                   [ROUTE_PROTOCOL] = address->protocol}};
	struct first_hop hop;

	route_key_set_address(&key, ROUTE_SOURCE, address->source.bytes);
	route_key_set_address(&key, ROUTE_DESTINATION, address->destination.bytes);
	return route_query_first_hop(routes, &key, &hop) == 0 && hop.ifindex == wanted->ifindex &&
	       hop.encapsulation == wanted->encapsulation &&
	       memcmp(&hop.address, &wanted->address, sizeof(hop.address)) == 0;
}

static bool is_point_to_point(int fd, uint32_t ifindex)
{
	struct ifreq request = {.ifr_ifindex = (int)ifindex};

	return ioctl(fd, SIOCGIFNAME, &request) == 0 && ioctl(fd, SIOCGIFFLAGS, &request) == 0 &&
	       request.ifr_flags & IFF_POINTOPOINT;
}

/* Finds an address that leads to `hop` whichever table has the route. Returns false if none does.
 */
static bool name_hop(struct raw_output *output, const struct ip_packet *packet,
                     const struct first_hop *hop, struct raw_address *address)
{
	static const struct ip_address all_nodes = {IPV6, {0xff, 0x02, [15] = 1}};

	/* Only without a source does IPv6 keep to the interface that it is given. */
	*address = (struct raw_address){.destination = hop->address, .ifindex = hop->ifindex};
	if (hop->address.family != packet->family)
		return false;
	if (leads_to(&output->routes, address, hop))
		return true;
	if (hop->encapsulation != 0)
		return false;
	/* With an interface and no route, IPv4 takes the address to be on that link. */
	if (packet->family == IPV4) {
		address->is_on_link = true;
		return true;
	}
	/* IPv6 does not. But each link has a route for multicast, and a tunnel has one far end. */
	address->source = ip_address_of(IPV6, packet->source);
	address->destination = all_nodes;
	return is_point_to_point(output->fds[IPV6], hop->ifindex);
}

static void warn_of_loss(struct raw_output *output, const struct raw_address *address)
{
	if (clock_now() < output->next_warning_at)
		return;
	output->next_warning_at = clock_now() + WARNING_PERIOD;
	log_warning(
		"a service's reply to %s is lost: Linux has to send it, and finds its route only "
		"by an ip rule for ports, which it does not apply to fwd's packets\n"
		"  add a rule without ports for that table, such as one with `from %s`",
		ip_address_text(&address->destination).text,
		ip_address_text(&address->source).text);
}

/*
 * Linux routes a raw socket's packets without their ports. So this asks it for the way that the
 * packet would take with them, and looks for a raw address that leads there.
 */
static bool send_by_port_rules(struct raw_output *output, const struct ip_packet *packet,
                               struct iovec *bytes, struct raw_address address)
{
	struct route_key key = route_key_of(packet);
	struct raw_address named;
	struct first_hop wanted;

	key.fields[ROUTE_IIF] = LOOPBACK_IFINDEX;
	key.fields[ROUTE_OIF] = address.ifindex;
	if (output->routes.socket == NULL ||
	    route_query_first_hop(&output->routes, &key, &wanted) != 0)
		return false;
	if (leads_to(&output->routes, &address, &wanted))
		return send_to(output, bytes, &address);
	if (name_hop(output, packet, &wanted, &named))
		return send_to(output, bytes, &named);
	address.protocol = key.fields[ROUTE_PROTOCOL];
	if (leads_to(&output->routes, &address, &wanted)) {
		if (send_to(output, bytes, &address))
			return true;
		if (errno != EINVAL) /* which is from a kernel that takes no protocol */
			return false;
	}
	warn_of_loss(output, &address);
	return false;
}

bool raw_output_send(struct raw_output *output, const uint8_t *frame, size_t length, int ifindex)
{
	const enum ip_family family =
		read_be16(frame + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	const struct ip_packet packet = ip_parse_frame(frame, length, family);
	struct iovec bytes = {(void *)packet.header, length - FRAME_IP};
	struct raw_address address = {.source = ip_address_of(family, packet.source),
	                              .destination = ip_address_of(family, packet.destination)};
	struct raw_output_note note;

	memcpy(&note, frame, sizeof(note));
	address.ifindex = note.vrf;
	if (family == IPV6 &&
	    (ipv6_is_link_local(packet.source) || ipv6_is_link_local(packet.destination)))
		address.ifindex = ifindex;
	return note.is_way_by_port ? send_by_port_rules(output, &packet, &bytes, address)
	                           : send_to(output, &bytes, &address);
}
