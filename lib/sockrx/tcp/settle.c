/*
 * Where TCP meets the threads that call it. Their requests come in here, and once a burst, whatever
 * has happened to a socket is published, acknowledged and announced.
 */
#include "sockrx/tcp/tcp.h"

void tcp_serve(struct sockrx_socket *socket, uint32_t requests)
{
	struct sender *sender = &socket->tcp.sender;

	worker_touch(socket);
	tcp_reclaim(socket);
	if (!sender->closing)
		sender->end = atomic_load(&socket->outbound.tail);
	if (requests & (REQUEST_FIN | REQUEST_CLOSE))
		sender->closing = true;
	if (requests & REQUEST_CLOSE) {
		socket->held = false;
		if (tcp_state(socket) == STATE_FIN_WAIT_2)
			tcp_enter(socket, STATE_FIN_WAIT_2);
	}
	/* RFC 2525 2.17: closing on unread bytes loses them, which the peer must learn. */
	if (requests & REQUEST_ABORT ||
	    (!socket->held && socket->inbound.freed.position < socket->inbound.appended))
		tcp_abort(socket, -ECONNABORTED);
}

static void show(_Atomic int64_t *shown, int64_t value)
{
	atomic_store_explicit(shown, value, memory_order_relaxed);
}

/* A store would take the cache line from a waiting thread even if it changed nothing. */
static void tell(_Atomic int64_t *news, int64_t value)
{
	if (atomic_load_explicit(news, memory_order_relaxed) != value)
		atomic_store(news, value);
}

static void report_to_callers(struct sockrx_socket *socket)
{
	struct receiver *receiver = &socket->tcp.receiver;
	const struct sender *sender = &socket->tcp.sender;
	int64_t acked = min64(sender->unacked, sender->end);

	sockbuf_free_to(&socket->outbound, tcp_state(socket) == STATE_CLOSED ? sender->end : acked,
	                &socket->worker->garbage);
	tell(&socket->acked, acked);
	if (receiver->short_of_memory || tcp_window_is_shut(socket))
		tell(&socket->stalled_at, socket->inbound.appended);
	receiver->short_of_memory = false;
	show(&socket->shown_rtt, sender->srtt);
	show(&socket->shown_cwnd, sender->cubic.window);
	show(&socket->shown_mss, sender->mss);
	socket_add(socket, SOCKRX_WAKEUPS, socket_announce(socket));
}

void tcp_settle(struct sockrx_socket *socket)
{
	if (tcp_state(socket) > STATE_SYN_RECEIVED) {
		tcp_publish(socket);
		tcp_output(socket);
		tcp_arm_loss_timer(socket);
	}
	if (tcp_has_buffers(socket))
		report_to_callers(socket);
	if (tcp_state(socket) == STATE_TIME_WAIT && !socket->held && tcp_has_buffers(socket))
		tcp_retire(socket);
	socket->touched = false;
	if (tcp_state(socket) != STATE_CLOSED)
		tcp_set_alarm(socket);
	else if (!socket->held)
		tcp_destroy(socket);
}
