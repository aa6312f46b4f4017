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

/* Data is never the answer to an ACK, so an ACK for it starts no exchange and needs no limit. */
static void reject(struct sockrx_socket *socket, const struct segment *segment,
                   enum sockrx_counter reason)
{
	socket->tcp.receiver.ack_now |= segment->length > 0;
	challenge(socket, reason);
}

static void on_reset(struct sockrx_socket *socket, int64_t start)
{
	const struct receiver *receiver = &socket->tcp.receiver;
	/* Also accept a reset at the FIN's own number, as some stacks send it. */
	bool is_exact = start == receiver->rcv_nxt ||
	                (start == receiver->fin_at && start + 1 == receiver->rcv_nxt);

	/* RFC 1337: a reset must not cut TIME-WAIT short. */
	if (tcp_state(socket) == STATE_TIME_WAIT ||
	    (!is_exact && (start < receiver->rcv_nxt || start > receiver->rcv_wnd_end))) {
		socket_count(socket, SOCKRX_DROP_SEQUENCE);
	} else if (is_exact) {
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

static bool fails_paws(const struct sockrx_socket *socket, const struct segment *segment)
{
	return timestamp_advance(&socket->tcp, segment) < 0 &&
	       socket->worker->now - socket->tcp.receiver.ts_recent_at < TIMESTAMP_LIFE;
}

/* RFC 6191. TIME-WAIT gives way only to a SYN that will take its place. */
static bool reopens(const struct sockrx_socket *socket, const struct segment *syn, int64_t start)
{
	int32_t advance = timestamp_advance(&socket->tcp, syn);

	return (advance > 0 || (advance == 0 && start >= socket->tcp.receiver.rcv_nxt)) &&
	       tcp_would_admit(socket->stack, syn);
}

/* Returns false if the SYN is to start a new connection. */
static bool on_syn(struct sockrx_socket *socket, struct segment *syn, int64_t start)
{
	struct tcp *tcp = &socket->tcp;
	bool is_half_open = tcp_state(socket) == STATE_SYN_RECEIVED && !fails_paws(socket, syn);

	if (tcp_state(socket) == STATE_TIME_WAIT && reopens(socket, syn, start)) {
		/* RFC 9293 3.6.1: start above all that the old connection has sent. */
		syn->least_isn = sequence_of(tcp->sender.snd_nxt, tcp->negotiated.local_isn) ?: 1;
		tcp_end(socket, 0);
		return false;
	}
	if (is_half_open && start == -1 && !(syn->flags & RTE_TCP_ACK_FLAG)) {
		/* The same SYN again: the SYN-ACK was lost. */
		tcp->sender.timed_end = 0;
		tcp->receiver.ts_recent = syn->timestamp;
		tcp_send_syn_ack(socket);
	} else if (is_half_open && start >= 0 && start < tcp->receiver.rcv_wnd_end) {
		/* The peer has started over. Return to LISTEN, where its next try will succeed. */
		socket_count(socket, SOCKRX_DROP_SEQUENCE);
		tcp_end(socket, -ECONNRESET);
	} else {
		challenge(socket, SOCKRX_DROP_SEQUENCE);
	}
	return true;
}

/* The highest position at which a segment may start. */
static int64_t highest_start(const struct sockrx_socket *socket)
{
	const struct receiver *receiver = &socket->tcp.receiver;

	if (tcp_state(socket) == STATE_TIME_WAIT)
		return receiver->rcv_nxt;
	/* Allow one byte past a shut window: a peer that probes it sends its ACKs from there. */
	return receiver->rcv_wnd_end + (receiver->rcv_wnd_end <= receiver->rcv_nxt);
}

static bool is_acceptable(struct sockrx_socket *socket, const struct segment *segment,
                          int64_t start)
{
	struct receiver *receiver = &socket->tcp.receiver;
	int64_t end = start + segment->length + !!(segment->flags & RTE_TCP_FIN_FLAG);

	if (fails_paws(socket, segment)) {
		reject(socket, segment, SOCKRX_DROP_PAWS);
		return false;
	}
	if (end > start && end < receiver->rcv_nxt &&
	    start >= max64(receiver->rcv_nxt - 2L * socket->rcvbuf, 0)) {
		/* A retransmission: our ACK was lost, so repeat it without a rate limit. */
		receiver->duplicate = (struct range){start, end};
		receiver->ack_now = true;
		socket_count(socket, SOCKRX_DROP_DUPLICATE);
		return false;
	}
	if (end < receiver->rcv_nxt || start > highest_start(socket)) {
		reject(socket, segment, SOCKRX_DROP_SEQUENCE);
		return false;
	}
	return true;
}

static void on_text(struct sockrx_socket *socket, struct segment *segment, int64_t start)
{
	struct tcp *tcp = &socket->tcp;
	bool has_fin = segment->flags & RTE_TCP_FIN_FLAG;

	if (!(segment->flags & RTE_TCP_ACK_FLAG)) {
		socket_count(socket, SOCKRX_DROP_ACK);
		return;
	}
	if (tcp_state(socket) == STATE_SYN_RECEIVED && !tcp_finish_handshake(socket, segment))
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
	/* The FIN again starts TIME-WAIT afresh, as this ACK may be lost too. */
	if (has_fin && tcp_state(socket) == STATE_TIME_WAIT &&
	    start + segment->length == tcp->receiver.fin_at)
		tcp_restart_linger(socket);
	if (tcp_state(socket) != STATE_CLOSED && (segment->length || has_fin))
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
	int64_t start =
		position_of(segment->sequence, tcp->negotiated.peer_isn, tcp->receiver.rcv_nxt);

	if (segment->flags & RTE_TCP_RST_FLAG)
		on_reset(socket, start);
	else if (segment->flags & RTE_TCP_SYN_FLAG)
		return on_syn(socket, segment, start);
	else if (is_acceptable(socket, segment, start))
		on_text(socket, segment, start);
	return true;
}
