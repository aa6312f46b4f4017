/* A connection's timers, which share one alarm. */
#include "sockrx/tcp/tcp.h"

enum {
	SYN_ACK_RETRIES = 5,
	KEEPALIVE_PROBES = 6
};

static int64_t keepalive_due(const struct sockrx_socket *socket)
{
	const struct tcp *tcp = &socket->tcp;
	int64_t idle = socket->stack->config.keepalive_ns;

	/* No keepalives while the loss timer runs: that one notices a dead peer. */
	if (tcp->due.loss != NEVER || tcp_state(socket) == STATE_TIME_WAIT)
		return NEVER;
	return tcp->last_received_at + idle + tcp->keepalives * (idle / KEEPALIVE_PROBES);
}

static void keep_alive(struct sockrx_socket *socket)
{
	if (socket->tcp.keepalives++ == KEEPALIVE_PROBES) {
		socket_count(socket, SOCKRX_PEERS_LOST);
		tcp_abort(socket, -ETIMEDOUT);
		return;
	}
	socket_count(socket, SOCKRX_KEEPALIVES);
	tcp_send_control(socket, socket->tcp.sender.snd_una - 1, 0);
}

static void repeat_syn_ack(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	if (sender->backoff++ == SYN_ACK_RETRIES || !atomic_load(&socket->listener->open)) {
		socket_count(socket, SOCKRX_PEERS_LOST);
		tcp_end(socket, -ETIMEDOUT);
		return;
	}
	sender->timed_end = 0;
	socket->tcp.due.loss = socket->worker->now + tcp_rto(sender);
	socket_count(socket, SOCKRX_RETRANSMISSIONS);
	tcp_send_syn_ack(socket);
}

void tcp_run_timers(struct sockrx_socket *socket)
{
	struct tcp *tcp = &socket->tcp;
	int64_t now = socket->worker->now;

	worker_mark_dirty(socket);
	if (tcp->due.resume <= now)
		tcp->due.resume = NEVER;
	if (tcp->due.check <= now)
		tcp_on_check_timer(socket);
	if (tcp->due.ack <= now) {
		tcp->due.ack = NEVER;
		tcp->receiver.ack_now = true;
	}
	if (tcp->due.mtu <= now)
		tcp_forget_path_mtu(socket);

	if (tcp->due.expiry <= now)
		tcp_end(socket, 0);
	else if (tcp->due.loss <= now && tcp_state(socket) == STATE_SYN_RECEIVED)
		repeat_syn_ack(socket);
	else if (tcp->due.loss <= now)
		tcp_on_loss_timer(socket);
	else if (keepalive_due(socket) <= now)
		keep_alive(socket);
}

void tcp_set_alarm(struct sockrx_socket *socket)
{
	const struct tcp *tcp = &socket->tcp;
	int64_t at =
		min64(min64(tcp->due.loss, tcp->due.ack), min64(tcp->due.resume, tcp->due.mtu));

	at = min64(min64(at, tcp->due.check), min64(tcp->due.expiry, keepalive_due(socket)));
	alarms_set_by(&socket->worker->alarms, &socket->alarm, at);
}
