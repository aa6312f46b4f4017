/*
 * Where TCP meets the threads that call it. Their requests come in here. Once a burst, whatever has
 * happened to a socket is published and acknowledged, and its waiters are woken.
 */
#include "sockrx/tcp/tcp.h"

void tcp_handle_requests(struct sockrx_socket *socket, uint32_t requests)
{
	struct sender *sender = &socket->tcp.sender;

	worker_mark_dirty(socket);
	tcp_reclaim(socket);
	tcp_follow_reader(socket);
	if (requests & (REQUEST_CHECK | REQUEST_CLOSE))
		tcp_check_deferred(socket);
	if (!sender->closing)
		sender->end = atomic_load(&socket->outbound.tail);
	if (requests & (REQUEST_FIN | REQUEST_CLOSE))
		sender->closing = true;
	if (requests & REQUEST_CLOSE) {
		socket->held = false;
		if (tcp_state(socket) == STATE_FIN_WAIT_2)
			tcp_restart_linger(socket);
	}
	/* RFC 2525 2.17: reset if the socket is closed on unread bytes, which are then lost. */
	if (requests & REQUEST_ABORT ||
	    (!socket->held && socket->inbound.freed.position < tcp_checked_end(socket)))
		tcp_abort(socket, -ECONNABORTED);
}

static void publish_statistic(_Atomic int64_t *statistic, int64_t value)
{
	atomic_store_explicit(statistic, value, memory_order_relaxed);
}

/* Stores only a changed value: any store takes the cache line from a waiting thread. */
static void publish_if_changed(_Atomic int64_t *shared, int64_t value)
{
	if (atomic_load_explicit(shared, memory_order_relaxed) != value)
		atomic_store(shared, value);
}

static void report_to_callers(struct sockrx_socket *socket)
{
	struct receiver *receiver = &socket->tcp.receiver;
	const struct sender *sender = &socket->tcp.sender;
	int64_t acked = min64(sender->snd_una, sender->end);

	sockbuf_free_to(&socket->outbound, tcp_state(socket) == STATE_CLOSED ? sender->end : acked,
	                &socket->worker->to_free);
	publish_if_changed(&socket->acked, acked);
	if (receiver->short_of_memory || tcp_window_is_closed(socket))
		publish_if_changed(&socket->stalled_at, tcp_checked_end(socket));
	receiver->short_of_memory = false;
	publish_statistic(&socket->stat_rtt, sender->srtt);
	publish_statistic(&socket->stat_cwnd, sender->cubic.cwnd);
	publish_statistic(&socket->stat_mss, sender->mss);
	socket_add(socket, SOCKRX_WAKEUPS, socket_wake_waiters(socket));
}

void tcp_flush(struct sockrx_socket *socket)
{
	if (tcp_state(socket) > STATE_SYN_RECEIVED) {
		tcp_publish(socket);
		tcp_output(socket);
		tcp_arm_loss_timer(socket);
	} else if (tcp_state(socket) == STATE_SYN_RECEIVED && socket->tcp.receiver.ack_now) {
		tcp_send_control(socket, 0, 0);
	}
	if (tcp_has_buffers(socket))
		report_to_callers(socket);
	if (tcp_state(socket) == STATE_TIME_WAIT && !socket->held && tcp_has_buffers(socket))
		tcp_shrink_to_time_wait(socket);
	socket->dirty = false;
	if (tcp_state(socket) != STATE_CLOSED)
		tcp_set_alarm(socket);
	else if (!socket->held)
		tcp_destroy(socket);
}
