/*
 * RFC 862: sends back all that comes. Bytes go from where they arrived straight to the send buffer,
 * and stay unread while that is full. So a session has no buffer, and a stalled client stalls
 * itself.
 */
#include "service/session.h"

enum {
	PIECES_PER_TURN = 64
};

/* Returns the bytes that the send buffer took, or else why it took none. */
static ssize_t send_pieces(struct sockrx_socket *socket, const struct iovec *pieces, unsigned count)
{
	ssize_t total = 0;

	for (unsigned i = 0; i < count; i++) {
		ssize_t sent =
			sockrx_send(socket, pieces[i].iov_base, pieces[i].iov_len, SOCKRX_DONTWAIT);

		if (sent < 0)
			return total ?: sent;
		total += sent;
		if ((size_t)sent < pieces[i].iov_len)
			break;
	}
	return total;
}

static void serve(struct service_session *session, uint32_t events __rte_unused)
{
	struct iovec pieces[PIECES_PER_TURN];
	unsigned count = RTE_DIM(pieces);
	ssize_t lent = sockrx_borrow(session->socket, pieces, &count, SOCKRX_DONTWAIT), sent = lent;

	if (lent > 0) {
		sent = send_pieces(session->socket, pieces, count);
		sockrx_release(session->socket, RTE_MAX(sent, 0));
	}
	if (sent > 0 || sent == -EAGAIN)
		session_await(session, sent < lent ? SOCKRX_WRITABLE : SOCKRX_READABLE);
	else
		session_close(session);
}

const struct service_ops echo_ops = {.session_size = sizeof(struct service_session),
                                     .serve = serve};
