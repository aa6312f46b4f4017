#include "fwd/linux/connections.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

struct collection {
	struct connection_set *set;
	size_t room;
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

static bool make_room(struct collection *found)
{
	size_t room = 2 * found->room + 16;
	struct connection_set *set;

	if (found->set->count < found->room)
		return true;
	set = realloc(found->set, sizeof(*set) + room * sizeof(struct connection));
	if (set == NULL) {
		found->failed = true;
		return false;
	}
	found->set = set;
	found->room = room;
	return true;
}

static void collect(const struct nlmsghdr *message, void *context)
{
	const struct inet_diag_msg *socket = netlink_header(message, sizeof(*socket));
	struct collection *found = context;
	struct connection *connection;

	if (socket == NULL || !make_room(found))
		return;
	connection = &found->set->connections[found->set->count++];
	connection->remote = address_of(socket->idiag_family, socket->id.idiag_dst);
	connection->local = address_of(socket->idiag_family, socket->id.idiag_src);
	memcpy(&connection->ports[0], &socket->id.idiag_dport, 2);
	memcpy(&connection->ports[2], &socket->id.idiag_sport, 2);
}

static int dump(struct netlink *netlink, enum ip_family family, struct collection *found)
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

void connections_refresh(struct netlink *netlink, struct fib *fib)
{
	struct collection found = {.set = calloc(1, sizeof(*found.set))};
	struct connection_set *old = fib->connections;

	if (found.set == NULL)
		return;
	found.failed |= dump(netlink, IPV4, &found) != 0;
	dump(netlink, IPV6, &found); /* the kernel may have no IPv6 */
	qsort(found.set->connections, found.set->count, sizeof(struct connection),
	      connection_compare);
	if (found.failed || same(old, found.set)) {
		free(found.set);
		return;
	}
	fib->connections = found.set;
	if (old != NULL)
		reclaim_defer(&fib->reclaim, NULL, NULL, old);
}
