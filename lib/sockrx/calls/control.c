/* A socket's options, addresses and endings. */
#include "sockrx/stack/connection.h"

int sockrx_set(struct sockrx_socket *socket, enum sockrx_option option, int64_t value)
{
	switch (option) {
	case SOCKRX_LOW_WATER:
		if (value < 1)
			return -EINVAL;
		atomic_store(&socket->low_water, min64(value, socket->rcvbuf / 2));
		socket_wake_waiters(socket);
		return 0;
	case SOCKRX_RECV_TIMEOUT_NS:
	case SOCKRX_SEND_TIMEOUT_NS:
		if (value < SOCKRX_FOREVER)
			return -EINVAL;
		atomic_store(option == SOCKRX_RECV_TIMEOUT_NS ? &socket->recv_timeout
		                                              : &socket->send_timeout,
		             value);
		return 0;
	case SOCKRX_BUSY_POLL_NS:
		if (value < 0)
			return -EINVAL;
		atomic_store(&socket->busy_poll, value);
		return 0;
	}
	return -ENOPROTOOPT;
}

int sockrx_error(const struct sockrx_socket *socket)
{
	return atomic_load(&socket->error);
}

struct sockrx_address sockrx_local_address(const struct sockrx_socket *socket)
{
	return socket->flow.local;
}

struct sockrx_address sockrx_peer_address(const struct sockrx_socket *socket)
{
	return socket->flow.peer;
}

int sockrx_shutdown(struct sockrx_socket *socket, int how)
{
	if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
		return -EINVAL;
	atomic_fetch_or(&socket->ended, (how != SHUT_WR ? ENDED_READING : 0) |
	                                        (how != SHUT_RD ? ENDED_WRITING : 0));
	socket_wake_waiters(socket);
	if (how != SHUT_RD) {
		/* Wait for a send in progress to return, so that the FIN follows what it queued. */
		timed_lock_acquire(&socket->writer.lock, NEVER);
		timed_lock_release(&socket->writer.lock);
		worker_request(socket, REQUEST_FIN);
	}
	return 0;
}

void sockrx_abort(struct sockrx_socket *socket)
{
	worker_request(socket, REQUEST_ABORT);
	socket_fail(socket, -ECONNABORTED);
	socket_wake_waiters(socket);
}

void sockrx_close(struct sockrx_socket *socket)
{
	struct sockrx *stack = socket->stack;

	atomic_store(&socket->watch.poller, NULL);
	pthread_mutex_lock(&stack->lock);
	LIST_REMOVE(socket, accepted_link);
	socket_sum_calls(socket, stack->closed_totals);
	socket_sum_calls(socket, socket->listener->closed_totals);
	pthread_mutex_unlock(&stack->lock);
	worker_request(socket, REQUEST_CLOSE);
}
