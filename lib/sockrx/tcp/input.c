/* The checks of RFC 9293 3.10.7.4, in its order, with those of RFC 5961 and RFC 7323. */
#include "sockrx/tcp/tcp.h"

#define CHALLENGE_INTERVAL (100 * MILLISECOND)
#define TIMESTAMP_LIFE (SECOND * 86400 * 24)

/*
 * Drops a segment and tells the peer where we stand. The rate limit ends any exchange of ACKs about
 * ACKs. It is the connection's own, since a shared one leaks sequence numbers to a third party.
 */
static void challenge(struct sockrx_socket *socket, enum sockrx_counter reason)
{
	struct tcp *tcp = &socket->tcp;

	socket_count(socket, reason);
	if (socket->worker->now < tcp->challenge_after)
		return;
	tcp->challenge_after = socket->worker->now + CHALLENGE_INTERVAL;
	tcp->receiver.ack_now = true;
	socket_count(socket, SOCKRX_CHALLENGE_ACKS);
}

static void on_reset(struct sockrx_socket *socket, int64_t start)
{
	const struct receiver *receiver = &socket->tcp.receiver;

	/* RFC 1337: a reset must not cut TIME-WAIT short. */
	if (tcp_state(socket) == STATE_TIME_WAIT || start < receiver->last_ack_sent - 1 ||
	    start > max64(receiver->rcv_wnd_end, receiver->rcv_nxt)) {
		socket_count(socket, SOCKRX_DROP_SEQUENCE);
	} else if (start == receiver->rcv_nxt ||
	           (start == receiver->fin_at && start + 1 == receiver->rcv_nxt)) {
		/* Also accept a reset at the FIN's own number, as some stacks send it. */
		socket_count(socket, SOCKRX_RESETS_IN);
		tcp_end(socket, -ECONNRESET);
	} else {
		challenge(socket, SOCKRX_DROP_SEQUENCE);
	}
}

static int32_t timestamp_advance(const struct tcp *tcp, const struct segment *segment)
{
	if (!tcp->negotiated.timestamps || !segment->timestamps)
		return 0;
	return (int32_t)(segment->timestamp - tcp->receiver.ts_recent);
}

/* RFC 6191. */
static bool reopens(const struct sockrx_socket *socket, const struct segment *syn, int64_t start)
{
	int32_t advance = timestamp_advance(&socket->tcp, syn);

	return tcp_state(socket) == STATE_TIME_WAIT && !(syn->flags & RTE_TCP_ACK_FLAG) &&
	       (advance > 0 || (advance == 0 && start >= socket->tcp.receiver.rcv_nxt));
}

static bool is_acceptable(struct sockrx_socket *socket, const struct segment *segment,
                          int64_t start)
{
	struct tcp *tcp = &socket->tcp;
	struct receiver *receiver = &tcp->receiver;
	int64_t end = start + segment->length + !!(segment->flags & RTE_TCP_FIN_FLAG);

	if (timestamp_advance(tcp, segment) < 0 &&
	    socket->worker->now - receiver->ts_recent_at < TIMESTAMP_LIFE) {
		challenge(socket, SOCKRX_DROP_PAWS);
		return false;
	}
	if (end > start && end < receiver->rcv_nxt &&
	    start >= receiver->rcv_nxt - 2L * socket->rcvbuf) {
		/* A retransmission: our ACK was lost, so repeat it without a rate limit. */
		receiver->duplicate = (struct range){start, end};
		receiver->ack_now = true;
		socket_count(socket, SOCKRX_DROP_DUPLICATE);
		return false;
	}
	/* Allow one byte past the window: a peer that probes it sends its ACKs from there. */
	if (end < receiver->rcv_nxt || start > receiver->rcv_wnd_end + 1) {
		challenge(socket, SOCKRX_DROP_SEQUENCE);
		return false;
	}
	return true;
}

static void on_text(struct sockrx_socket *socket, struct segment *segment, int64_t start)
{
	struct tcp *tcp = &socket->tcp;

	if (!is_acceptable(socket, segment, start))
		return;
	if (!tcp_process_ack(socket, segment, start)) {
		challenge(socket, SOCKRX_DROP_ACK);
		return;
	}
	tcp->last_received_at = socket->worker->now;
	tcp->keepalives = 0;
	if (segment->timestamps && start <= tcp->receiver.last_ack_sent) {
		tcp->receiver.ts_recent = segment->timestamp;
		tcp->receiver.ts_recent_at = socket->worker->now;
	}
	if (tcp_state(socket) != STATE_CLOSED &&
	    (segment->length || segment->flags & RTE_TCP_FIN_FLAG))
		tcp_receive(socket, segment, start);
}

bool tcp_expects(const struct sockrx_socket *socket, const struct segment *segment)
{
	const struct tcp *tcp = &socket->tcp;

	return tcp_state(socket) > STATE_SYN_RECEIVED && !tcp->receiver.reassembly.first &&
	       segment->sequence == sequence_of(tcp->receiver.rcv_nxt, tcp->negotiated.peer_isn);
}

bool tcp_input(struct sockrx_socket *socket, struct segment *segment)
{
	struct tcp *tcp = &socket->tcp;

	worker_mark_dirty(socket);
	if (segment->too_big_mtu) {
		tcp_on_too_big(socket, segment);
		return true;
	}
	socket_count(socket, SOCKRX_SEGMENTS_IN);
	if (tcp_state(socket) == STATE_SYN_RECEIVED && !tcp_finish_handshake(socket, segment))
		return true;
	int64_t start =
		position_of(segment->sequence, tcp->negotiated.peer_isn, tcp->receiver.rcv_nxt);

	if (segment->flags & RTE_TCP_RST_FLAG) {
		on_reset(socket, start);
	} else if (segment->flags & RTE_TCP_SYN_FLAG) {
		if (reopens(socket, segment, start)) {
			tcp_end(socket, 0);
			return false;
		}
		challenge(socket, SOCKRX_DROP_SEQUENCE);
	} else if (segment->flags & RTE_TCP_ACK_FLAG) {
		on_text(socket, segment, start);
	} else {
		socket_count(socket, SOCKRX_DROP_ACK);
	}
	return true;
}
