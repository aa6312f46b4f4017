#include "fwd/punt/raw_output.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fwd/packet/headers.h"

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
}

void raw_output_close(struct raw_output *output)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (output->fds[family] >= 0)
			close(output->fds[family]);
	}
}

/* The ancillary data has Linux route by the packet's own source, and in its VRF. */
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

static bool send_ipv4(int fd, struct msghdr message, const uint8_t *frame)
{
	struct sockaddr_in peer = {.sin_family = AF_INET};
	struct in_pktinfo info = {.ipi_ifindex = (int)read_word(frame)};

	memcpy(&peer.sin_addr, frame + IPV4_DESTINATION, sizeof(peer.sin_addr));
	memcpy(&info.ipi_spec_dst, frame + IPV4_SOURCE, sizeof(info.ipi_spec_dst));
	message.msg_name = &peer;
	message.msg_namelen = sizeof(peer);
	return send_with(fd, message, SOL_IP, IP_PKTINFO, &info, sizeof(info));
}

static bool send_ipv6(int fd, struct msghdr message, const uint8_t *frame, int ifindex)
{
	const bool is_scoped = ipv6_is_link_local(frame + IPV6_DESTINATION) ||
	                       ipv6_is_link_local(frame + IPV6_SOURCE);
	struct sockaddr_in6 peer = {.sin6_family = AF_INET6, .sin6_scope_id = ifindex};
	struct in6_pktinfo info = {.ipi6_ifindex =
	                                   is_scoped ? (uint32_t)ifindex : read_word(frame)};

	memcpy(&peer.sin6_addr, frame + IPV6_DESTINATION, sizeof(peer.sin6_addr));
	memcpy(&info.ipi6_addr, frame + IPV6_SOURCE, sizeof(info.ipi6_addr));
	message.msg_name = &peer;
	message.msg_namelen = sizeof(peer);
	return send_with(fd, message, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
}

bool raw_output_send(const struct raw_output *output, const uint8_t *frame, size_t length,
                     int ifindex)
{
	struct iovec packet = {(void *)(frame + FRAME_IP), length - FRAME_IP};
	const struct msghdr message = {.msg_iov = &packet, .msg_iovlen = 1};

	return read_be16(frame + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4
	               ? send_ipv4(output->fds[IPV4], message, frame)
	               : send_ipv6(output->fds[IPV6], message, frame, ifindex);
}
