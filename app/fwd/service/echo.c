/*
 * RFC 862: sends back all that comes. Bytes go from where they arrived straight to the send buffer,
 * and stay unread while that is full. So a session has no buffer, and a stalled client stalls
 * itself.
 */
#include "service/session.h"

enum {
	PIECES_PER_TURN = 64
};

static void serve(struct service_session *session, uint32_t events __rte_unused)
{
	struct iovec pieces[PIECES_PER_TURN];
	unsigned count = RTE_DIM(pieces);
	ssize_t lent = sockrx_borrow(session->socket, pieces, &count, SOCKRX_DONTWAIT), sent = lent;

	if (lent > 0) {
		sent = sockrx_sendv(session->socket, pieces, count, SOCKRX_DONTWAIT);
		sockrx_release(session->socket, RTE_MAX(sent, 0));
	}
	if (sent > 0 || sent == -EAGAIN)
		session_await(session, sent < lent ? SOCKRX_WRITABLE : SOCKRX_READABLE);
	else
		session_close(session);
}

const struct service_ops echo_ops = {.session_size = sizeof(struct service_session),
                                     .serve = serve};
