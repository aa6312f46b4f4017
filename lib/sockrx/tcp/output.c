/* Choosing and building the segments of a synchronised connection. */
#include "sockrx/tcp/tcp.h"

/* Send at most this many segments at once, to fit a NIC's ring and leave time for other work. */
enum {
	SEGMENTS_PER_TURN = 48,
	MIN_CHAINED = 512
};

#define POOL_RETRY MILLISECOND

uint32_t tcp_clock(const struct sockrx_worker *worker, const struct tcp_negotiated *negotiated)
{
	return negotiated->clock_offset + worker->now / MILLISECOND;
}

static void fill_header(const struct sockrx_socket *socket, struct segment *segment,
                        int64_t position, uint8_t flags)
{
	const struct tcp *tcp = &socket->tcp;

	*segment = (struct segment){
		.flow = socket->flow,
		.port = tcp->negotiated.port,
		.flags = flags | RTE_TCP_ACK_FLAG,
		.sequence = sequence_of(position, tcp->negotiated.local_isn),
		.ack = sequence_of(tcp->receiver.rcv_nxt, tcp->negotiated.peer_isn),
		.window = tcp_window_field(socket),
		.timestamps = tcp->negotiated.timestamps,
		.timestamp = tcp_clock(socket->worker, &tcp->negotiated),
		.echo = tcp->receiver.ts_recent,
	};
}

static struct rte_mbuf *start_packet(struct sockrx_socket *socket, struct segment *segment)
{
	struct sockrx_worker *worker = socket->worker;

	if (socket->tcp.sender.may_fragment)
		segment->ip_id = ++worker->ip_id ?: ++worker->ip_id;
	struct rte_mbuf *packet = worker_start_packet(worker, segment);

	if (!packet)
		socket->tcp.due.resume = worker->now + POOL_RETRY;
	return packet;
}

static void transmit(struct sockrx_socket *socket, const struct segment *segment,
                     struct rte_mbuf *packet)
{
	struct tcp *tcp = &socket->tcp;
	struct receiver *receiver = &tcp->receiver;
	int64_t window = (int64_t)segment->window << tcp->negotiated.window_shift;

	receiver->rcv_wnd_end = max64(receiver->rcv_wnd_end, receiver->rcv_nxt + window);
	receiver->last_ack_sent = receiver->rcv_nxt;
	receiver->ack_now = false;
	tcp->due.ack = NEVER;
	socket_count(socket, SOCKRX_SEGMENTS_OUT);
	worker_transmit(socket->worker, segment, packet);
}

void tcp_send_control(struct sockrx_socket *socket, int64_t position, uint8_t flags)
{
	struct segment segment;

	fill_header(socket, &segment, position, flags);
	reassembly_report(&socket->tcp, &segment);
	struct rte_mbuf *packet = start_packet(socket, &segment);

	if (!packet)
		return;
	socket->tcp.receiver.duplicate = (struct range){0};
	transmit(socket, &segment, packet);
}

static bool chain_piece(struct sockrx_socket *socket, struct rte_mbuf *packet, const uint8_t *data,
                        uint32_t size)
{
	const struct sockrx_config *config = &socket->stack->config;
	const struct sockbuf_slice *slice = cursor_slice(&socket->tcp.sender.cursor);

	if (!(config->flags & SOCKRX_CHAINED_OUTPUT) || slice->kind != SLICE_REFERENCE ||
	    size < MIN_CHAINED)
		return false;
	struct rte_mbuf *piece = rte_pktmbuf_alloc(socket->worker->pool);

	if (piece && slice_attach(slice, piece, data, size))
		return rte_pktmbuf_chain(packet, piece) == 0;
	rte_pktmbuf_free(piece);
	return false;
}

static void add_payload(struct sockrx_socket *socket, struct rte_mbuf *packet, struct range span)
{
	struct cursor *cursor = &socket->tcp.sender.cursor;

	if (cursor->position > span.start || cursor->position <= socket->outbound.freed.position)
		*cursor = socket->outbound.freed;
	cursor_skip_to(cursor, span.start);
	while (cursor->position < span.end) {
		const uint8_t *data;
		uint32_t size = cursor_take(cursor, span.end, &data);

		if (cursor->position == span.end && chain_piece(socket, packet, data, size))
			break;
		memcpy(rte_pktmbuf_mtod_offset(packet, void *, packet->data_len), data, size);
		packet->data_len += size;
		packet->pkt_len += size;
	}
}

static void note_sent(struct sockrx_socket *socket, struct range span)
{
	struct sender *sender = &socket->tcp.sender;

	sender->last_sent_at = socket->worker->now;
	sender->prr.out += span.end - span.start;
	if (span.start < sender->snd_nxt) {
		/* Karn's rule: stop timing, as the ACK could be for either copy. */
		if (span.start < sender->timed_end)
			sender->timed_end = 0;
		sender->snd_nxt_at_rxt = sender->snd_nxt;
		socket_count(socket, SOCKRX_RETRANSMISSIONS);
		return;
	}
	if (sender->snd_una == sender->snd_nxt)
		sender->backoff = 0;
	if (!sender->timed_end) {
		sender->timed_end = span.end;
		sender->timed_at = socket->worker->now;
	}
	sender->snd_nxt = span.end;
	if (span.end > sender->end)
		tcp_set_state(socket, tcp_state(socket) == STATE_CLOSE_WAIT ? STATE_LAST_ACK
		                                                            : STATE_FIN_WAIT_1);
}

int64_t tcp_send_span(struct sockrx_socket *socket, struct range span)
{
	const struct sender *sender = &socket->tcp.sender;
	int64_t data_end = min64(min64(span.end, sender->end), span.start + sender->mss);
	bool last = data_end == sender->end, fin = last && span.end > sender->end;
	struct segment segment;

	fill_header(socket, &segment, span.start,
	            (last ? RTE_TCP_PSH_FLAG : 0) | (fin ? RTE_TCP_FIN_FLAG : 0));
	segment.length = data_end - span.start;
	struct rte_mbuf *packet = start_packet(socket, &segment);

	if (!packet)
		return span.start;
	add_payload(socket, packet, (struct range){span.start, data_end});
	transmit(socket, &segment, packet);
	note_sent(socket, (struct range){span.start, data_end + fin});
	return data_end + fin;
}

/* Avoids the silly window syndrome (RFC 9293 3.8.6.2.1). */
struct range tcp_new_span(const struct sender *sender)
{
	int64_t end = min64(sender->end, max64(sender->snd_wnd_end, sender->snd_nxt));

	if (end == sender->end)
		end += sender->closing;
	else if (end - sender->snd_nxt < min64(sender->mss, sender->max_snd_wnd / 2))
		end = sender->snd_nxt;
	return (struct range){sender->snd_nxt, end};
}

static struct range lost_span(const struct sender *sender)
{
	return ranges_first_gap(&sender->sacked, max64(sender->high_rxt, sender->snd_una),
	                        sender->lost_end);
}

/* Whether the first segment of `span` may leave. A FIN is no load, so it never waits for room. */
static bool congestion_allows(const struct sender *sender, int64_t in_flight, struct range span)
{
	int64_t window = sender->recovering ? sender->prr.window : sender->cubic.cwnd;
	int64_t payload = min64(min64(span.end, sender->end) - span.start, sender->mss);

	return !in_flight || !payload || in_flight + payload <= window;
}

static void send_data(struct sockrx_socket *socket)
{
	struct tcp *tcp = &socket->tcp;
	struct sender *sender = &tcp->sender;
	int64_t now = socket->worker->now, first_new = sender->snd_nxt;

	tcp_update_mss(socket);
	int64_t in_flight = tcp_in_flight(tcp);

	if (sender->snd_una == sender->snd_nxt && now - sender->last_sent_at > tcp_rto(sender))
		cubic_restart_after_idle(&sender->cubic, sender->mss);
	for (unsigned sent = 0;; sent++) {
		struct range span = lost_span(sender);
		bool retransmit = span.start < span.end,
		     urgent = retransmit && sender->force_retransmit;

		if (!retransmit)
			span = tcp_new_span(sender);
		if (span.start >= span.end ||
		    (!urgent && !congestion_allows(sender, in_flight, span)))
			break;
		if (sent == SEGMENTS_PER_TURN) {
			/* The rest follows at twice the window's rate. */
			tcp->due.resume = now + 1 +
			                  min64(sender->srtt, SECOND) * sent * sender->mss /
			                          (2 * sender->cubic.cwnd);
			break;
		}
		int64_t end = tcp_send_span(socket, span);

		if (end == span.start)
			break;
		in_flight += end - span.start;
		sender->force_retransmit = false;
		if (retransmit)
			sender->high_rxt = end;
	}
	hystart_note_sent(sender, (struct range){first_new, sender->snd_nxt}, now);
	if (2 * in_flight > sender->cubic.cwnd)
		sender->window_used_until = sender->snd_nxt;
}

void tcp_output(struct sockrx_socket *socket)
{
	struct tcp *tcp = &socket->tcp;
	const struct receiver *receiver = &tcp->receiver;
	const struct sender *sender = &tcp->sender;

	/* Data segments leave no room for SACK blocks, so those get a segment of their own. */
	bool separate_ack =
		receiver->ack_now &&
		(receiver->reassembly.first || receiver->duplicate.start < receiver->duplicate.end);

	if (sender->snd_una < sender->end + sender->closing)
		send_data(socket);
	if (separate_ack || receiver->ack_now || tcp_window_is_worth_updating(socket))
		tcp_send_control(socket, tcp_control_position(sender), 0);
}
