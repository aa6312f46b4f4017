/* The receive window. Whatever was once inside it stays acceptable. */
#include "sockrx/tcp/tcp.h"

bool tcp_is_short_of_receive_memory(const struct sockrx_socket *socket)
{
	return tcp_has_buffers(socket) &&
	       share_is_tight(&socket->inbound.share, socket->stack->receive_pages.limit,
	                      socket->rcvbuf / SOCKBUF_PAGE);
}

/* The most that the window may span: if memory is short, the page that every socket is sure of. */
static int64_t capacity(const struct sockrx_socket *socket)
{
	return tcp_is_short_of_receive_memory(socket) ? min64(socket->rcvbuf, SOCKBUF_PAGE)
	                                              : socket->rcvbuf;
}

/* RFC 9293 3.8.6.2.2: the least by which the edge may move. */
static int64_t least_step(const struct sockrx_socket *socket)
{
	return min64(capacity(socket) / 2,
	             max64(socket->tcp.receiver.largest_segment, socket->tcp.sender.mss));
}

static int64_t advertised(const struct receiver *receiver)
{
	return max64(receiver->rcv_wnd_end - receiver->rcv_nxt, 0);
}

uint16_t tcp_window_field(const struct sockrx_socket *socket)
{
	const struct receiver *receiver = &socket->tcp.receiver;
	unsigned shift = socket->tcp.negotiated.window_shift;
	int64_t window_end = socket->inbound.freed.position + capacity(socket);
	int64_t unit = INT64_C(1) << shift;

	if (window_end - receiver->rcv_wnd_end >= max64(least_step(socket), unit))
		return min64(max64(window_end - receiver->rcv_nxt, 0) >> shift, UINT16_MAX);
	/*
	 * Keep the edge where it is, rounding a scaled window up so that it does not move back (RFC
	 * 7323 2.4). A peer that draws an ACK for less than one unit can creep forward that way,
	 * but only to the socket's last page.
	 */
	return min64((advertised(receiver) + unit - 1) >> shift, UINT16_MAX);
}

bool tcp_window_is_worth_updating(const struct sockrx_socket *socket)
{
	const struct receiver *receiver = &socket->tcp.receiver;
	int64_t known = advertised(receiver);
	int64_t gain =
		((int64_t)tcp_window_field(socket) << socket->tcp.negotiated.window_shift) - known;

	return receiver->rcv_nxt <= receiver->fin_at && socket->inbound.freed.position > 0 &&
	       gain >= least_step(socket) / 2 && (gain >= known || gain >= socket->rcvbuf / 4);
}

bool tcp_window_is_closed(const struct sockrx_socket *socket)
{
	return advertised(&socket->tcp.receiver) < least_step(socket);
}
