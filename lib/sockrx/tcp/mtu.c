/*
 * The size of the segments sent: the least of what the peer, the route and the pool allow, and of
 * what path MTU discovery has found (RFC 1191, RFC 8201, RFC 2923).
 */
#include "sockrx/tcp/tcp.h"

enum {
	DEFAULT_MTU = 1500,
	MIN_MSS = 28, /* that of IPv4's least MTU, 68 */

	/* Anyone on the path can send "too big", so it is followed no lower than these. */
	MIN_PATH_MTU_IPV4 = 576,
	MIN_PATH_MTU_IPV6 = 1280,

	TIMEOUTS_TO_NARROW = 3,
	TIMEOUTS_TO_FLOOR = 6
};

#define MTU_RETRY (600 * SECOND)
#define BLACK_HOLE_RETRY (10 * SECOND)

static uint32_t mss_for(const struct tcp_flow *flow, int64_t mtu)
{
	return max64(min64(mtu, UINT16_MAX) - flow_header_size(flow), MIN_MSS);
}

static uint32_t path_mss_for(const struct tcp_flow *flow, int64_t mtu)
{
	return mss_for(flow, max64(mtu, flow->local.family == AF_INET ? MIN_PATH_MTU_IPV4
	                                                              : MIN_PATH_MTU_IPV6));
}

static uint32_t option_space(const struct sockrx_socket *socket)
{
	return socket->tcp.negotiated.timestamps ? TIMESTAMP_SPACE : 0;
}

static struct sockrx_route route_of(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                                    uint16_t port)
{
	const struct sockrx_config *config = &worker->stack->config;
	struct sockrx_route route = {0};

	if (config->route)
		route = config->route(config->context, worker->index, &flow->local, &flow->peer,
		                      port);
	else if (config->mtu)
		route.mtu = config->mtu(config->context, worker->index, &flow->peer, port);
	route.mtu = route.mtu ?: DEFAULT_MTU;
	return route;
}

uint16_t tcp_offered_mss(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                         uint16_t port)
{
	struct sockrx_route route = route_of(worker, flow, port);

	return route.advmss ? min64(route.advmss, UINT16_MAX) : mss_for(flow, route.mtu);
}

void tcp_update_mss(struct sockrx_socket *socket)
{
	const struct sockrx_worker *worker = socket->worker;
	struct tcp *tcp = &socket->tcp;
	struct sender *sender = &tcp->sender;
	struct sockrx_route route = route_of(worker, &socket->flow, tcp->negotiated.port);
	int64_t mss = mss_for(&socket->flow, min64(route.mtu, worker->packet_room));

	mss = min64(mss, min64(tcp->negotiated.peer.mss, sender->path_mss ?: mss));
	mss -= option_space(socket);
	if (mss < sender->mss)
		socket_count(socket, SOCKRX_MTU_REDUCTIONS);
	sender->mss = mss;
}

void tcp_forget_path_mtu(struct sockrx_socket *socket)
{
	socket->tcp.sender.path_mss = 0;
	socket->tcp.sender.may_fragment = false;
	socket->tcp.due.mtu = NEVER;
	tcp_update_mss(socket);
}

static bool lower_path_mss(struct sockrx_socket *socket, uint32_t mss)
{
	struct tcp *tcp = &socket->tcp;

	if (mss - option_space(socket) >= tcp->sender.mss)
		return false;
	tcp->sender.path_mss = mss;
	tcp->due.mtu = socket->worker->now + MTU_RETRY;
	tcp_update_mss(socket);
	return true;
}

/*
 * RFC 2923 2.1: a path may swallow large packets and the messages about them too. An outage looks
 * the same, so a first guess is soon withdrawn, and each further one is kept four times as long.
 */
void tcp_suspect_black_hole(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;
	uint32_t mss = path_mss_for(&socket->flow, sender->unanswered < TIMEOUTS_TO_FLOOR
	                                                   ? MIN_PATH_MTU_IPV6
	                                                   : MIN_PATH_MTU_IPV4);

	if (sender->unanswered < TIMEOUTS_TO_NARROW ||
	    sender->snd_nxt - sender->snd_una + option_space(socket) <= mss ||
	    !lower_path_mss(socket, mss))
		return;
	sender->black_hole_timeout =
		min64(4 * sender->black_hole_timeout ?: BLACK_HOLE_RETRY, MTU_RETRY);
	socket->tcp.due.mtu = socket->worker->now + sender->black_hole_timeout;
}

/* Lets routers fragment on an IPv4 path that is narrower than the floor, as Linux does. */
static bool allow_fragments(struct sockrx_socket *socket, uint32_t mtu)
{
	struct tcp *tcp = &socket->tcp;

	if (socket->flow.local.family != AF_INET || mtu >= MIN_PATH_MTU_IPV4 ||
	    tcp->sender.may_fragment)
		return false;
	tcp->sender.may_fragment = true;
	tcp->due.mtu = socket->worker->now + MTU_RETRY;
	return true;
}

void tcp_on_too_big(struct sockrx_socket *socket, const struct segment *message)
{
	struct sender *sender = &socket->tcp.sender;
	int64_t quoted =
		position_of(message->sequence, socket->tcp.negotiated.local_isn, sender->snd_nxt);
	bool changed = false;

	/* RFC 5927 4.1: believe only a message about bytes in flight. */
	if (quoted >= sender->snd_una && quoted < sender->snd_nxt) {
		changed = lower_path_mss(socket, path_mss_for(&socket->flow, message->too_big_mtu));
		changed |= allow_fragments(socket, message->too_big_mtu);
	}
	if (changed)
		tcp_resend_all(sender);
	else
		socket_count(socket, SOCKRX_DROP_ICMP);
}
