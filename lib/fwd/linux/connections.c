#include "fwd/linux/connections.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "fwd/base/array.h"

enum {
	PORT_OPENVPN = 1194,
	PORT_IPSEC = 4500, /* RFC 3948 */
};

/* Not SYN_RECV, which any flood can make. */
#define TCP_STATES \
	(1 << TCP_LISTEN | 1 << TCP_ESTABLISHED | 1 << TCP_SYN_SENT | 1 << TCP_FIN_WAIT1 | \
	 1 << TCP_FIN_WAIT2 | 1 << TCP_CLOSE_WAIT | 1 << TCP_LAST_ACK | 1 << TCP_CLOSING)

struct socket_survey {
	ARRAY(struct connection) connections;
	uint64_t uses[PORT_USES][PORT_WORDS];
	bool failed;
};

static struct ip_address address_of(int family, const void *bytes)
{
	if (family == AF_INET)
		return ip_address_of(IPV4, bytes);
	if (IN6_IS_ADDR_V4MAPPED(bytes))
		return ip_address_of(IPV4, (const uint8_t *)bytes + 12);
	return ip_address_of(IPV6, bytes);
}

static void note_use(struct socket_survey *found, const struct inet_diag_msg *socket,
                     enum port_use use)
{
	const uint16_t port = ntohs(socket->id.idiag_sport);

	found->uses[use][port / 64] |= UINT64_C(1) << port % 64;
}

/*
 * Linux does not mark the sockets of its tunnels, but turns their multicast loopback off, which few
 * others do. The two ports are those of tunnels whose socket a daemon makes.
 */
static bool is_tunnel(const struct nlmsghdr *message, const struct inet_diag_msg *socket)
{
	const struct nlattr *attributes[INET_DIAG_SOCKOPT + 1];
	const uint16_t port = ntohs(socket->id.idiag_sport);
	const struct inet_diag_sockopt *options;

	netlink_attributes(message, sizeof(*socket), attributes, MNL_ARRAY_SIZE(attributes));
	options = netlink_payload(attributes[INET_DIAG_SOCKOPT], sizeof(*options));
	return port == PORT_IPSEC || port == PORT_OPENVPN || (options != NULL && !options->mc_loop);
}

static void collect_udp(const struct nlmsghdr *message, void *found)
{
	const struct inet_diag_msg *socket = netlink_header(message, sizeof(*socket));

	if (socket == NULL)
		return;
	note_use(found, socket, PORT_IS_BOUND);
	if (is_tunnel(message, socket))
		note_use(found, socket, PORT_TUNNELS);
}

static void collect_tcp(const struct nlmsghdr *message, void *context)
{
	const struct inet_diag_msg *socket = netlink_header(message, sizeof(*socket));
	struct socket_survey *found = context;
	struct connection connection;

	if (socket == NULL)
		return;
	if (socket->idiag_state == TCP_LISTEN) {
		note_use(found, socket, PORT_LISTENS);
		return;
	}
	connection.remote = address_of(socket->idiag_family, socket->id.idiag_dst);
	connection.local = address_of(socket->idiag_family, socket->id.idiag_src);
	memcpy(&connection.ports[0], &socket->id.idiag_dport, 2);
	memcpy(&connection.ports[2], &socket->id.idiag_sport, 2);
	found->failed |= !array_push(&found->connections, connection);
}

/* Returns the result for IPv4, as the kernel may have no IPv6. */
static int dump(struct netlink *netlink, uint8_t protocol, struct socket_survey *found)
{
	int results[IP_FAMILIES] = {0};

	for (int family = 0; family < IP_FAMILIES; family++) {
		struct inet_diag_req_v2 *request =
			netlink_begin(netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*request));

		request->sdiag_family = ip_socket_family(family);
		request->sdiag_protocol = protocol;
		request->idiag_states = protocol == IPPROTO_TCP ? TCP_STATES : UINT32_MAX;
		results[family] = netlink_call(
			netlink, protocol == IPPROTO_TCP ? collect_tcp : collect_udp, found);
	}
	return results[IPV4];
}

static bool same(const struct connection_set *a, const struct connection_set *b)
{
	return a != NULL && a->count == b->count &&
	       memcmp(a->connections, b->connections, a->count * sizeof(struct connection)) == 0;
}

static void publish_connections(struct fib *fib, const struct socket_survey *found)
{
	const size_t count = found->connections.count;
	struct connection_set *old = fib->connections;
	struct connection_set *set = malloc(sizeof(*set) + count * sizeof(struct connection));

	if (set == NULL)
		return;
	set->count = count;
	for (size_t i = 0; i < count; i++)
		set->connections[i] = found->connections.items[i];
	qsort(set->connections, count, sizeof(struct connection), connection_compare);
	if (same(old, set)) {
		free(set);
		return;
	}
	fib->connections = set;
	if (old != NULL)
		reclaim_defer(&fib->reclaim, NULL, NULL, old);
}

static void publish_ports(struct local_ports *ports, const struct socket_survey *found)
{
	for (int use = 0; use < PORT_USES; use++) {
		for (size_t at = 0; at < PORT_WORDS; at++) {
			if (ports->uses[use][at] != found->uses[use][at])
				ports->uses[use][at] = found->uses[use][at];
		}
	}
}

void connections_refresh(struct netlink *netlink, struct fib *fib)
{
	struct local_ports *ports = &fib->local_ports;
	struct socket_survey found = {0};

	/* Each request for what the kernel lacks would have it run modprobe. */
	if (!ports->lacks_udp)
		ports->lacks_udp = dump(netlink, IPPROTO_UDP, &found) == -ENOENT;
	if (dump(netlink, IPPROTO_TCP, &found) == 0 && !found.failed) {
		publish_connections(fib, &found);
		publish_ports(ports, &found);
	}
	free(found.connections.items);
}
