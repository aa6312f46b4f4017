/*
 * Reading. The stream discipline takes one lock, which no worker ever wants, takes one snapshot of
 * what has arrived, copies it, and publishes once. The generic one is FreeBSD's older soreceive.
 */
#include "sockrx/buffer/copy.h"
#include "sockrx/stack/connection.h"
#include "sockrx/wire/line_sum.h"

enum {
	PIECES = 64
};

static int64_t read_deadline(const struct sockrx_socket *socket, int flags)
{
	return flags & SOCKRX_DONTWAIT ? 0 : deadline_after(atomic_load(&socket->recv_timeout));
}

static bool lock_out_readers(struct sockrx_socket *socket, int64_t deadline)
{
	if (!timed_lock_acquire(&socket->reader.lock, deadline))
		return false;
	counter_add(&socket->reader.locks, 1);
	return true;
}

static void lock_buffer(struct sockrx_socket *socket)
{
	timed_lock_acquire(&socket->buffer_lock, NEVER);
	counter_add(&socket->reader.locks, 1);
}

static bool has_wanted(const void *subject)
{
	const struct sockrx_socket *socket = subject;

	return socket_readable_at(socket, atomic_load(&socket->reader.wanted));
}

/* Waits for `size` bytes. Returns those queued, however few, or else why there are none. */
static int64_t await_bytes(struct sockrx_socket *socket, int64_t size, int64_t deadline)
{
	int64_t head = socket->reader.cursor.position;
	int64_t queued = socket_readable_end(socket) - head;

	if (queued >= size)
		return queued;
	atomic_store(&socket->reader.wanted, head + size);
	waitq_wait(&socket->readable, has_wanted, socket, deadline,
	           atomic_load(&socket->busy_poll));

	/* Read in the reverse of the worker's order, so that no ending hides earlier bytes. */
	int error = atomic_load(&socket->error);
	bool ended = atomic_load(&socket->ended) & (ENDED_BY_PEER | ENDED_READING);

	queued = socket_readable_end(socket) - head;
	if (queued || ended)
		return queued;
	return error ?: -EAGAIN;
}

static int64_t bytes_to_await(const struct sockrx_socket *socket, int64_t size, int flags)
{
	if (!(flags & SOCKRX_WAITALL))
		return min64(size, atomic_load(&socket->low_water));
	/* Wait for at most half a buffer at a time, which keeps the window open. */
	return min64(size, flags & SOCKRX_PEEK ? socket->rcvbuf : socket->rcvbuf / 2);
}

/* Passes up to `capacity` pieces on the way to `limit`. Returns how many. */
static unsigned gather(struct cursor *cursor, int64_t limit, struct iovec *pieces,
                       unsigned capacity)
{
	struct cursor at = *cursor;
	unsigned count = 0;

	while (at.position < limit && count < capacity) {
		const uint8_t *data;
		uint32_t size = cursor_take(&at, limit, &data);

		pieces[count++] = (struct iovec){(void *)data, size};
	}
	*cursor = at;
	return count;
}

static void copy_stream(struct cursor *cursor, int64_t limit, uint8_t *to)
{
	while (cursor->position < limit) {
		struct iovec pieces[PIECES], *end = pieces + gather(cursor, limit, pieces, PIECES);

		for (const struct iovec *piece = pieces; piece < end; to += piece++->iov_len)
			copy_piece(to, piece, end);
	}
}

/* Copies the piece if there is a `to`, and returns whether its whole slice's checksum is good. */
static bool copy_and_check_piece(const struct sockbuf_slice *slice, uint8_t *to,
                                 const struct iovec *piece, const struct iovec *end)
{
	if (to && slice->kind == SLICE_UNCHECKED &&
	    piece->iov_len == atomic_load_explicit(&slice->length, memory_order_relaxed))
		return sum_fold((uint64_t)slice->header_sum + copy_and_sum_piece(to, piece, end)) ==
		       UINT16_MAX;
	if (to)
		copy_piece(to, piece, end);
	return slice_checksum_is_good(slice);
}

/* Returns `limit`, or else where the first slice with a wrong checksum begins. */
static int64_t copy_and_check(struct cursor *cursor, int64_t limit, uint8_t *to)
{
	while (cursor->position < limit) {
		const struct sockbuf_slice *slices[PIECES];
		struct iovec pieces[PIECES];
		int64_t position = cursor->position;
		unsigned count = 0;

		for (; count < PIECES && gather(cursor, limit, &pieces[count], 1); count++)
			slices[count] = cursor_slice(cursor);
		for (unsigned i = 0; i < count; i++) {
			if (!copy_and_check_piece(slices[i], to, &pieces[i], pieces + count))
				return position;
			position += pieces[i].iov_len;
			to = to ? to + pieces[i].iov_len : NULL;
		}
	}
	return limit;
}

/*
 * Passes the bytes up to `limit`, and copies them if there is a `to`. The worker may have left
 * their checksums to the reader (tcp/deferred.c). Fails if not all are right: wait for bytes anew
 * then.
 */
static bool pass_checked(struct sockrx_socket *socket, struct cursor *cursor, int64_t limit,
                         uint8_t *to)
{
	const struct sockbuf *buffer = &socket->inbound;
	uint32_t repairs = atomic_load(&buffer->repairs);
	int64_t start = cursor->position;

	if (limit > atomic_load(&buffer->tail))
		return false;
	int64_t checked = min64(atomic_load(&buffer->checked), limit);

	if (to)
		copy_stream(cursor, checked, to);
	if (checked == limit)
		return true;
	cursor_skip_to(cursor, checked);
	int64_t good_end =
		copy_and_check(cursor, limit, to ? to + (cursor->position - start) : NULL);

	rte_smp_rmb();
	if (atomic_load(&buffer->repairs) != repairs)
		return false;
	if (good_end == limit)
		return true;
	atomic_store(&socket->reader.bad_checksum_at, good_end);
	atomic_store(&socket->reader.awaited_repair, repairs + 1);
	worker_request(socket, REQUEST_CHECK);
	return false;
}

/* Like copy_stream, but accounts for each mbuf under the buffer's lock, and copies outside it. */
static void copy_generic(struct sockrx_socket *socket, struct cursor *cursor, int64_t room,
                         uint8_t *to, bool peek)
{
	int64_t head = cursor->position, full = head + room, limit;

	lock_buffer(socket);
	while (head < (limit = min64(full, atomic_load(&socket->inbound.tail)))) {
		struct iovec pieces[PIECES], *end = pieces + gather(cursor, limit, pieces, PIECES);

		for (const struct iovec *piece = pieces; piece < end; to += piece++->iov_len) {
			timed_lock_release(&socket->buffer_lock);
			copy_piece(to, piece, end);
			lock_buffer(socket);
			head += piece->iov_len;
			if (!peek)
				atomic_store_explicit(&socket->reader.head, head,
				                      memory_order_release);
		}
	}
	timed_lock_release(&socket->buffer_lock);
}

static void consume_to(struct sockrx_socket *socket, const struct cursor *cursor)
{
	socket->reader.cursor = *cursor;
	atomic_store_explicit(&socket->reader.head, cursor->position, memory_order_release);
	worker_request(socket, REQUEST_UPDATE);
}

ssize_t sockrx_recv(struct sockrx_socket *socket, void *buffer, size_t size, int flags)
{
	if (flags & ~(SOCKRX_DONTWAIT | SOCKRX_PEEK | SOCKRX_WAITALL) || size > INT64_MAX / 2)
		return -EINVAL;
	if (size == 0)
		return 0;
	int64_t deadline = read_deadline(socket, flags), done = 0, queued = 0;
	bool peek = flags & SOCKRX_PEEK;

	if (!lock_out_readers(socket, deadline))
		return -EAGAIN;
	counter_add(&socket->reader.reads, 1);
	for (bool wants_more = true; wants_more;) {
		struct cursor cursor = socket->reader.cursor;
		int64_t room = size - done, start = cursor.position;

		queued = await_bytes(socket, bytes_to_await(socket, room, flags), deadline);
		if (queued <= 0)
			break;
		if (socket->generic)
			copy_generic(socket, &cursor, room, (uint8_t *)buffer + done, peek);
		else if (!pass_checked(socket, &cursor, start + min64(queued, room),
		                       (uint8_t *)buffer + done))
			continue;
		done += cursor.position - start;
		if (!peek)
			consume_to(socket, &cursor);
		wants_more = flags & SOCKRX_WAITALL && !peek && done < (int64_t)size;
	}
	timed_lock_release(&socket->reader.lock);
	return done ?: queued;
}

/* Gives the pieces that can be lent, or returns as await_bytes does if there are none. */
static int64_t gather_loan(struct sockrx_socket *socket, struct iovec *pieces, unsigned *count,
                           unsigned capacity, int64_t deadline)
{
	for (;;) {
		int64_t queued = await_bytes(socket, atomic_load(&socket->low_water), deadline);
		struct cursor start = socket->reader.cursor, end = start;

		if (queued <= 0)
			return queued;
		unsigned gathered = gather(&end, start.position + queued, pieces, capacity);

		if (pass_checked(socket, &start, end.position, NULL)) {
			*count = gathered;
			return end.position - socket->reader.cursor.position;
		}
	}
}

ssize_t sockrx_borrow(struct sockrx_socket *socket, struct iovec *pieces, unsigned *count,
                      int flags)
{
	int64_t deadline = read_deadline(socket, flags);
	unsigned capacity = *count;

	*count = 0;
	if (flags & ~SOCKRX_DONTWAIT || capacity == 0)
		return -EINVAL;
	if (!lock_out_readers(socket, deadline))
		return -EAGAIN;
	counter_add(&socket->reader.reads, 1);
	int64_t lent = gather_loan(socket, pieces, count, capacity, deadline);

	if (lent > 0)
		socket->reader.lent = lent;
	else
		timed_lock_release(&socket->reader.lock);
	return lent;
}

int sockrx_release(struct sockrx_socket *socket, size_t size)
{
	if (!socket->reader.lent || size > (size_t)socket->reader.lent)
		return -EINVAL;
	struct cursor cursor = socket->reader.cursor;

	cursor_skip_to(&cursor, cursor.position + size);
	if (size)
		consume_to(socket, &cursor);
	socket->reader.lent = 0;
	timed_lock_release(&socket->reader.lock);
	return 0;
}
