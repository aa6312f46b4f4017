/* Writing, by copy and by reference. */
#include "sockrx/stack/connection.h"

/* Pages beyond those that sndbuf needs: each reference takes one, whatever its size. */
enum {
	SPARE_PAGES = 16,
	MAX_REFERENCE = 1 << 30
};

struct send_request {
	const struct iovec *piece; /* the first that is not all queued */
	size_t offset;             /* in that piece */
	size_t left;               /* of all the pieces */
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

static size_t append_copies(struct sockbuf *buffer, struct send_request *message, size_t room,
                            uint32_t max_pages)
{
	size_t queued = 0;

	while (queued < room) {
		while (message->offset == message->piece->iov_len) {
			message->piece++;
			message->offset = 0;
		}
		const uint8_t *data = (const uint8_t *)message->piece->iov_base + message->offset;
		size_t size = min64(message->piece->iov_len - message->offset, room - queued);
		size_t copied = sockbuf_append_copy(buffer, data, size, max_pages);

		message->offset += copied;
		queued += copied;
		if (copied < size)
			break;
	}
	return queued;
}

static size_t append(struct sockrx_socket *socket, struct send_request *message, int64_t room)
{
	uint32_t max_pages = socket->sndbuf / SOCKBUF_PAGE + SPARE_PAGES;

	if (room <= 0)
		return 0;
	if (!message->by_reference)
		return append_copies(&socket->outbound, message, min64(message->left, room),
		                     max_pages);
	return sockbuf_append_reference(&socket->outbound, message->piece->iov_base, message->left,
	                                max_pages, message->done, message->context)
	               ? message->left
	               : 0;
}

/* Queues what fits. If that is not all, says how far the peer must get before the next try. */
static size_t queue_some(struct sockrx_socket *socket, struct send_request *message)
{
	struct sockbuf *buffer = &socket->outbound;
	int64_t acked = atomic_load(&socket->acked);
	int64_t buffer_end = acked + socket->sndbuf;
	size_t queued = append(socket, message, buffer_end - buffer->appended);

	message->left -= queued;
	if (message->left && buffer->appended < buffer_end && !sockbuf_may_grow(buffer))
		counter_add(&socket->writer.short_of_memory, 1);
	if (message->left)
		atomic_store(&socket->writer.resume_at,
		             buffer->appended -
		                     min64(buffer->appended - acked, socket->sndbuf) / 2);
	if (queued) {
		atomic_store_explicit(&buffer->tail, buffer->appended, memory_order_release);
		worker_request(socket, REQUEST_UPDATE);
	}
	return queued;
}

static ssize_t send_message(struct sockrx_socket *socket, struct send_request *message, int flags)
{
	int64_t deadline =
		flags & SOCKRX_DONTWAIT ? 0 : deadline_after(atomic_load(&socket->send_timeout));
	size_t sent = 0;
	int error;

	if (flags & ~SOCKRX_DONTWAIT)
		return -EINVAL;
	if (!timed_lock_acquire(&socket->writer.lock, deadline))
		return -EAGAIN;
	counter_add(&socket->writer.writes, 1);
	while (!(error = write_error(socket)) && message->left) {
		sent += queue_some(socket, message);
		if (message->left && !waitq_wait(&socket->writable, is_writable, socket, deadline,
		                                 atomic_load(&socket->busy_poll))) {
			error = -EAGAIN;
			break;
		}
	}
	timed_lock_release(&socket->writer.lock);
	return sent ? (ssize_t)sent : error;
}

ssize_t sockrx_sendv(struct sockrx_socket *socket, const struct iovec *pieces, unsigned count,
                     int flags)
{
	struct send_request message = {.piece = pieces};

	for (unsigned i = 0; i < count; i++) {
		if (pieces[i].iov_len > INT64_MAX / 2 - message.left)
			return -EINVAL;
		message.left += pieces[i].iov_len;
	}
	return send_message(socket, &message, flags);
}

ssize_t sockrx_send(struct sockrx_socket *socket, const void *data, size_t size, int flags)
{
	return sockrx_sendv(socket, &(struct iovec){(void *)data, size}, 1, flags);
}

int sockrx_send_reference(struct sockrx_socket *socket, const void *data, size_t size, int flags,
                          void (*done)(void *context), void *context)
{
	struct iovec piece = {(void *)data, size};
	struct send_request message = {&piece, 0, size, true, done, context};

	if (size == 0 || size > MAX_REFERENCE)
		return -EMSGSIZE;
	return min64(send_message(socket, &message, flags), 0);
}
