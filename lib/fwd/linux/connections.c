#include "fwd/linux/connections.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "fwd/base/array.h"

struct connection_list {
	ARRAY(struct connection) connections;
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

static void collect(const struct nlmsghdr *message, void *context)
{
	const struct inet_diag_msg *socket = netlink_header(message, sizeof(*socket));
	struct connection_list *found = context;
	struct connection connection;

	if (socket == NULL)
		return;
	connection.remote = address_of(socket->idiag_family, socket->id.idiag_dst);
	connection.local = address_of(socket->idiag_family, socket->id.idiag_src);
	memcpy(&connection.ports[0], &socket->id.idiag_dport, 2);
	memcpy(&connection.ports[2], &socket->id.idiag_sport, 2);
	found->failed |= !array_push(&found->connections, connection);
}

static int dump(struct netlink *netlink, enum ip_family family, struct connection_list *found)
{
	struct inet_diag_req_v2 *request =
		netlink_begin(netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*request));

	request->sdiag_family = ip_socket_family(family);
	request->sdiag_protocol = IPPROTO_TCP;
	/* Not SYN_RECV, which any flood can make. */
	request->idiag_states = 1 << TCP_ESTABLISHED | 1 << TCP_SYN_SENT | 1 << TCP_FIN_WAIT1 |
	                        1 << TCP_FIN_WAIT2 | 1 << TCP_CLOSE_WAIT | 1 << TCP_LAST_ACK |
	                        1 << TCP_CLOSING;
	return netlink_call(netlink, collect, found);
}

static bool same(const struct connection_set *a, const struct connection_set *b)
{
	return a != NULL && a->count == b->count &&
	       memcmp(a->connections, b->connections, a->count * sizeof(struct connection)) == 0;
}

/* Returns malloc()'s memory, or NULL. */
static struct connection_set *read_set(struct netlink *netlink)
{
	struct connection_list found = {0};
	struct connection_set *set;
	size_t count;

	found.failed |= dump(netlink, IPV4, &found) != 0;
	dump(netlink, IPV6, &found); /* the kernel may have no IPv6 */
	count = found.connections.count;
	set = found.failed ? NULL : malloc(sizeof(*set) + count * sizeof(struct connection));
	if (set != NULL) {
		set->count = count;
		for (size_t i = 0; i < count; i++)
			set->connections[i] = found.connections.items[i];
		qsort(set->connections, count, sizeof(struct connection), connection_compare);
	}
	free(found.connections.items);
	return set;
}

void connections_refresh(struct netlink *netlink, struct fib *fib)
{
	struct connection_set *old = fib->connections, *set = read_set(netlink);

	if (set == NULL || same(old, set)) {
		free(set);
		return;
	}
	fib->connections = set;
	if (old != NULL)
		reclaim_defer(&fib->reclaim, NULL, NULL, old);
}
