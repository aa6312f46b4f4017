/*
 * A socket from birth to death. It is freed once TCP has ended and nobody holds it, whichever comes
 * last, and only by tcp_flush, so every other function can rely on its socket staying.
 */
#include "sockrx/stack/flows.h"
#include "sockrx/tcp/tcp.h"

/* For TIME-WAIT, and for a closed socket whose peer never sends its own FIN. */
#define LINGER (60 * SECOND)

struct sockrx_socket *tcp_create(struct sockrx_worker *worker, struct sockrx_listener *listener,
                                 const struct tcp_flow *flow,
                                 const struct tcp_negotiated *negotiated, enum charge charge)
{
	struct sockrx_socket *socket = slab_take(&worker->stack->sockets);
	struct tcp *tcp = &socket->tcp;
	size_t kept = offsetof(struct sockrx_socket, stack);

	memset((char *)socket + kept, 0, sizeof(*socket) - kept);
	atomic_fetch_add(&listener->references, 1);
	socket->stack = worker->stack;
	socket->worker = worker;
	socket->listener = listener;
	socket->flow = *flow;
	socket->charge = charge;
	socket->rcvbuf = listener->config.rcvbuf;
	socket->sndbuf = listener->config.sndbuf;
	socket->generic = listener->config.receive == SOCKRX_GENERIC;
	atomic_init(&socket->low_water, 1);
	atomic_init(&socket->recv_timeout, SOCKRX_FOREVER);
	atomic_init(&socket->send_timeout, SOCKRX_FOREVER);

	tcp->negotiated = *negotiated;
	tcp->sender.last_sent_at = tcp->last_received_at = tcp->receiver.ts_recent_at = worker->now;
	tcp->due.loss = tcp->due.ack = tcp->due.resume = tcp->due.mtu = tcp->due.expiry = NEVER;
	tcp->due.check = NEVER;
	tcp->receiver.rcv_wnd_end = min64(socket->rcvbuf, UINT16_MAX);
	tcp->receiver.fin_at = NEVER;
	tcp_set_state(socket, STATE_SYN_RECEIVED);
	worker_mark_dirty(socket);
	return socket;
}

void tcp_restart_linger(struct sockrx_socket *socket)
{
	enum tcp_state state = tcp_state(socket);

	if (state == STATE_TIME_WAIT || (state == STATE_FIN_WAIT_2 && !socket->held))
		socket->tcp.due.expiry = socket->worker->now + LINGER;
}

void tcp_set_state(struct sockrx_socket *socket, enum tcp_state state)
{
	atomic_store_explicit(&socket->tcp.state, state, memory_order_relaxed);
	tcp_restart_linger(socket);
}

void tcp_end(struct sockrx_socket *socket, int error)
{
	if (tcp_state(socket) == STATE_CLOSED)
		return;
	tcp_check_deferred(socket);
	/* Publish first: a reader that sees the failure must already see the bytes before it. */
	tcp_publish(socket);
	if (error)
		socket_fail(socket, error);
	reassembly_clear(socket);
	alarms_cancel(&socket->worker->alarms, &socket->alarm);
	flows_remove(socket);
	tcp_set_state(socket, STATE_CLOSED);
	worker_mark_dirty(socket);
}

void tcp_abort(struct sockrx_socket *socket, int error)
{
	enum tcp_state state = tcp_state(socket);

	if (state != STATE_CLOSED && state != STATE_TIME_WAIT) {
		socket_count(socket, SOCKRX_RESETS_OUT);
		tcp_send_control(socket, socket->tcp.sender.snd_nxt, RTE_TCP_RST_FLAG);
	}
	tcp_end(socket, error);
}

static uint32_t peer_slot(const struct sockrx_socket *socket)
{
	struct sockrx_address key = socket->flow.peer;

	key.port = socket->listener - socket->stack->listeners;
	return keyed_hash(socket->stack->secrets.table, &key, sizeof(key)) % PEER_SLOTS;
}

void tcp_make_buffers(struct sockrx_socket *socket)
{
	struct sockrx *stack = socket->stack;
	struct sockrx_worker *worker = socket->worker;
	uint32_t slot = peer_slot(socket);
	struct page_counts *all = &stack->pages, *listener = &socket->listener->pages,
			   *peer = &stack->peer_pages[slot];
	const _Atomic uint32_t *listeners = &stack->open_listeners;

	sockbuf_init(&socket->inbound, &stack->receive_pages,
	             (struct share){&all->receive, &listener->receive, &peer->receive, listeners},
	             &stack->blocks);
	sockbuf_init(&socket->outbound, &stack->send_pages,
	             (struct share){&all->send, &listener->send, &peer->send, listeners},
	             &stack->blocks);
	socket->reader.cursor = socket->inbound.freed;
	socket->mbuf_share = (struct share){
		&worker->mbufs, &worker->listener_mbufs[socket->listener - stack->listeners],
		&worker->peer_mbufs[slot], listeners};
}

void tcp_free_buffers(struct sockrx_socket *socket)
{
	struct sockrx_worker *worker = socket->worker;

	if (!tcp_has_buffers(socket))
		return;
	reassembly_clear(socket);
	socket_pin(socket, -(int32_t)sockbuf_fini(&socket->inbound, &worker->to_free));
	sockbuf_fini(&socket->outbound, &worker->to_free);
}

void tcp_destroy(struct sockrx_socket *socket)
{
	struct sockrx *stack = socket->stack;
	_Atomic uint32_t *charged = socket->charge == CHARGE_HALF_OPEN    ? &stack->half_open
	                            : socket->charge == CHARGE_CONNECTION ? &stack->connections
	                                                                  : &stack->time_wait;

	tcp_free_buffers(socket);
	listener_release(socket->listener);
	/* Free the socket before the quota, so that whoever takes the quota finds a socket. */
	slab_give(&stack->sockets, socket);
	atomic_fetch_sub(charged, 1);
}

void tcp_shrink_to_time_wait(struct sockrx_socket *socket)
{
	struct sockrx *stack = socket->stack;

	if (!quota_take(&stack->time_wait, stack->config.max_connections)) {
		socket_count(socket, SOCKRX_LIMIT_TIME_WAIT);
		tcp_end(socket, 0);
		return;
	}
	tcp_free_buffers(socket);
	socket->charge = CHARGE_TIME_WAIT;
	atomic_fetch_sub(&stack->connections, 1);
}
