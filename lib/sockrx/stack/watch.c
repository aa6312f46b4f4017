#include "sockrx/stack/watch.h"

#include <sys/eventfd.h>

#include "sockrx/stack/connection.h"

uint32_t socket_bit(const struct sockrx_socket *socket)
{
	return socket->stack->config.max_listeners + slab_index(&socket->stack->sockets, socket);
}

uint32_t listener_bit(const struct sockrx_listener *listener)
{
	return listener - listener->stack->listeners;
}

bool socket_readable_at(const struct sockrx_socket *socket, int64_t position)
{
	return socket_readable_end(socket) >= position || atomic_load(&socket->error) ||
	       atomic_load(&socket->ended) & (ENDED_BY_PEER | ENDED_READING) ||
	       atomic_load(&socket->stalled_at) > atomic_load(&socket->reader.head);
}

bool socket_writable(const struct sockrx_socket *socket)
{
	return atomic_load(&socket->acked) >= atomic_load(&socket->writer.resume_at) ||
	       atomic_load(&socket->error) || atomic_load(&socket->ended) & ENDED_WRITING;
}

uint32_t socket_events(const struct sockrx_socket *socket)
{
	int64_t mark = atomic_load(&socket->reader.head) + atomic_load(&socket->low_water);

	return (socket_readable_at(socket, mark) ? SOCKRX_READABLE : 0) |
	       (socket_writable(socket) ? SOCKRX_WRITABLE : 0) |
	       (atomic_load(&socket->error) ? SOCKRX_FAILED : 0);
}

uint32_t listener_events(const struct sockrx_listener *listener)
{
	if (!atomic_load(&listener->open))
		return SOCKRX_READABLE | SOCKRX_FAILED;
	return atomic_load(&listener->waiting) > 0 ? SOCKRX_READABLE : 0;
}

unsigned poller_wake(struct sockrx_poller *poller)
{
	unsigned wakeups = waitq_wake(&poller->waitq);

	if (atomic_load(&poller->fd_is_armed) && atomic_exchange(&poller->fd_is_armed, false))
		wakeups += eventfd_write(poller->fd, 1) == 0;
	return wakeups;
}

unsigned socket_wake_waiters(struct sockrx_socket *socket)
{
	struct sockrx_poller *poller = atomic_load(&socket->watch.poller);
	unsigned wakeups = 0;

	if (waitq_has_waiters(&socket->readable) &&
	    socket_readable_at(socket, atomic_load(&socket->reader.wanted)))
		wakeups += waitq_wake(&socket->readable);
	if (waitq_has_waiters(&socket->writable) && socket_writable(socket))
		wakeups += waitq_wake(&socket->writable);
	if (poller && socket_events(socket) & atomic_load(&socket->watch.events))
		wakeups += poller_hint(poller, socket_bit(socket));
	return wakeups;
}

unsigned listener_wake_waiters(struct sockrx_listener *listener)
{
	struct sockrx_poller *poller = atomic_load(&listener->watch.poller);
	unsigned wakeups = waitq_wake(&listener->waitq);

	if (poller)
		wakeups += poller_hint(poller, listener_bit(listener));
	return wakeups;
}

void socket_fail(struct sockrx_socket *socket, int error)
{
	int none = 0;

	atomic_compare_exchange_strong(&socket->error, &none, error);
}
