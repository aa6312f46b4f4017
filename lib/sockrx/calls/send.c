/* Writing, by copy and by reference. */
#include "sockrx/stack/connection.h"

/* Pages beyond those that sndbuf needs: each reference takes one, whatever its size. */
enum {
	SPARE_PAGES = 16,
	MAX_REFERENCE = 1 << 30
};

struct send_request {
	const uint8_t *data;
	size_t size;
	bool by_reference;
	void (*done)(void *context);
	void *context;
};

static int write_error(const struct sockrx_socket *socket)
{
	return atomic_load(&socket->error)
	               ?: (atomic_load(&socket->ended) & ENDED_WRITING ? -EPIPE : 0);
}

static bool is_writable(const void *socket)
{
	return socket_writable(socket);
}

static size_t append(struct sockrx_socket *socket, const struct send_request *message,
                     size_t offset, int64_t room)
{
	uint32_t max_pages = socket->sndbuf / SOCKBUF_PAGE + SPARE_PAGES;

	if (room <= 0)
		return 0;
	if (!message->by_reference)
		return sockbuf_append_copy(&socket->outbound, message->data + offset,
		                           min64(message->size - offset, room), max_pages);
	return sockbuf_append_reference(&socket->outbound, message->data, message->size, max_pages,
	                                message->done, message->context)
	               ? message->size
	               : 0;
}

/* Queues what fits. If that is not all, says how far the peer must get before the next try. */
static size_t queue_some(struct sockrx_socket *socket, const struct send_request *message,
                         size_t offset)
{
	struct sockbuf *buffer = &socket->outbound;
	int64_t acked = atomic_load(&socket->acked);
	int64_t buffer_end = acked + socket->sndbuf;
	size_t queued = append(socket, message, offset, buffer_end - buffer->appended);

	if (offset + queued < message->size && buffer->appended < buffer_end &&
	    atomic_load(&buffer->page_slab->used) >= buffer->page_slab->limit)
		counter_add(&socket->writer.short_of_memory, 1);
	if (offset + queued < message->size)
		atomic_store(&socket->writer.resume_at,
		             buffer->appended -
		                     min64(buffer->appended - acked, socket->sndbuf) / 2);
	if (queued) {
		atomic_store_explicit(&buffer->tail, buffer->appended, memory_order_release);
		worker_request(socket, REQUEST_UPDATE);
	}
	return queued;
}

static ssize_t send_message(struct sockrx_socket *socket, const struct send_request *message,
                            int flags)
{
	int64_t deadline =
		flags & SOCKRX_DONTWAIT ? 0 : deadline_after(atomic_load(&socket->send_timeout));
	size_t sent = 0;
	int error;

	if (flags & ~SOCKRX_DONTWAIT || message->size > INT64_MAX / 2)
		return -EINVAL;
	if (!timed_lock_acquire(&socket->writer.lock, deadline))
		return -EAGAIN;
	counter_add(&socket->writer.writes, 1);
	while (!(error = write_error(socket)) && sent < message->size) {
		sent += queue_some(socket, message, sent);
		if (sent < message->size &&
		    !waitq_wait(&socket->writable, is_writable, socket, deadline,
		                atomic_load(&socket->busy_poll))) {
			error = -EAGAIN;
			break;
		}
	}
	timed_lock_release(&socket->writer.lock);
	return sent ? (ssize_t)sent : error;
}

ssize_t sockrx_send(struct sockrx_socket *socket, const void *data, size_t size, int flags)
{
	return send_message(socket, &(struct send_request){.data = data, .size = size}, flags);
}

int sockrx_send_reference(struct sockrx_socket *socket, const void *data, size_t size, int flags,
                          void (*done)(void *context), void *context)
{
	if (size == 0 || size > MAX_REFERENCE)
		return -EMSGSIZE;
	return min64(send_message(socket, &(struct send_request){data, size, true, done, context},
	                          flags),
	             0);
}
