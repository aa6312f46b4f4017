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
	int buffer = 16 << 20;

	for (int family = 0; family < IP_FAMILIES; family++) {
		int fd = netns_socket(netns, ip_socket_family(family), SOCK_RAW | SOCK_NONBLOCK,
		                      IPPROTO_RAW);

		if (fd >= 0)
			setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &buffer, sizeof(buffer));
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

bool raw_output_send(const struct raw_output *output, const uint8_t *frame, size_t length,
                     int ifindex)
{
	struct sockaddr_in ipv4 = {.sin_family = AF_INET};
	struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_scope_id = ifindex};
	const uint8_t *packet = frame + FRAME_IP;

	length -= FRAME_IP;
	if (read_be16(frame + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4) {
		memcpy(&ipv4.sin_addr, frame + IPV4_DESTINATION, sizeof(ipv4.sin_addr));
		return sendto(output->fds[IPV4], packet, length, 0, (struct sockaddr *)&ipv4,
		              sizeof(ipv4)) > 0;
	}
	memcpy(&ipv6.sin6_addr, frame + IPV6_DESTINATION, sizeof(ipv6.sin6_addr));
	return sendto(output->fds[IPV6], packet, length, 0, (struct sockaddr *)&ipv6,
	              sizeof(ipv6)) > 0;
}
