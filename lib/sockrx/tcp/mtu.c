/* The size of the segments sent, with path MTU discovery (RFC 1191, RFC 8201, RFC 2923). */
#include "sockrx/tcp/tcp.h"

enum {
	DEFAULT_MTU = 1500,
	MIN_MTU_IPV4 = 576,
	MIN_MTU_IPV6 = 1280,
	TIMEOUTS_TO_NARROW = 3,
	TIMEOUTS_TO_FLOOR = 6
};

#define MTU_RETRY (600 * SECOND)
#define BLACK_HOLE_RETRY (10 * SECOND)

static uint32_t mss_for(const struct tcp_flow *flow, int64_t mtu)
{
	int64_t least = flow->local.family == AF_INET ? MIN_MTU_IPV4 : MIN_MTU_IPV6;

	return min64(max64(mtu, least), UINT16_MAX) - flow_header_size(flow);
}

static uint32_t option_space(const struct sockrx_socket *socket)
{
	return socket->tcp.negotiated.timestamps ? TIMESTAMP_SPACE : 0;
}

uint32_t tcp_route_mss(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                       uint16_t port)
{
	const struct sockrx_config *config = &worker->stack->config;
	unsigned mtu = config->mtu ? config->mtu(config->context, worker->index, &flow->peer, port)
	                           : DEFAULT_MTU;

	return mss_for(flow, mtu ?: DEFAULT_MTU);
}

void tcp_reset_mss(struct sockrx_socket *socket)
{
	struct tcp *tcp = &socket->tcp;
	unsigned room = rte_pktmbuf_data_room_size(socket->stack->config.pool);
	int64_t mss = min64(tcp_route_mss(socket->worker, &socket->flow, tcp->negotiated.port),
	                    mss_for(&socket->flow, room - RTE_PKTMBUF_HEADROOM));

	tcp->sender.mss = min64(mss, tcp->negotiated.peer.mss) - option_space(socket);
	tcp->due.mtu = NEVER;
}

static bool lower_mss(struct sockrx_socket *socket, uint32_t mss)
{
	struct tcp *tcp = &socket->tcp;

	mss -= option_space(socket);
	if (mss >= tcp->sender.mss)
		return false;
	tcp->sender.mss = mss;
	tcp->due.mtu = socket->worker->now + MTU_RETRY;
	socket_count(socket, SOCKRX_MTU_REDUCTIONS);
	return true;
}

/*
 * RFC 2923 2.1: a path may swallow large packets and the messages about them too. An outage looks
 * the same, so a first guess is soon withdrawn, and each further one is kept four times as long.
 */
static void suspect_black_hole(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;
	uint32_t mss =
		mss_for(&socket->flow,
	                sender->unanswered < TIMEOUTS_TO_FLOOR ? MIN_MTU_IPV6 : MIN_MTU_IPV4);

	if (sender->snd_nxt - sender->snd_una + option_space(socket) <= mss ||
	    !lower_mss(socket, mss))
		return;
	sender->black_hole_timeout =
		min64(4 * sender->black_hole_timeout ?: BLACK_HOLE_RETRY, MTU_RETRY);
	socket->tcp.due.mtu = socket->worker->now + sender->black_hole_timeout;
}

void tcp_lower_mss_on_timeout(struct sockrx_socket *socket)
{
	lower_mss(socket,
	          tcp_route_mss(socket->worker, &socket->flow, socket->tcp.negotiated.port));
	if (socket->tcp.sender.unanswered >= TIMEOUTS_TO_NARROW)
		suspect_black_hole(socket);
}

void tcp_on_too_big(struct sockrx_socket *socket, const struct segment *message)
{
	struct sender *sender = &socket->tcp.sender;
	int64_t quoted =
		position_of(message->sequence, socket->tcp.negotiated.local_isn, sender->snd_nxt);

	/* RFC 5927 4.1: believe only a message about bytes in flight. */
	if (quoted >= sender->snd_una && quoted < sender->snd_nxt &&
	    lower_mss(socket, mss_for(&socket->flow, message->too_big_mtu)))
		tcp_resend_all(sender);
	else
		socket_count(socket, SOCKRX_DROP_ICMP);
}
