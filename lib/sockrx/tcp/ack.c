/* What a segment tells the sender. */
#include "sockrx/tcp/tcp.h"

/* RFC 6298 2. */
void tcp_sample_rtt(struct sender *sender, int64_t rtt)
{
	rtt = max64(rtt, 1);
	if (!sender->srtt) {
		sender->srtt = rtt;
		sender->rtt_variance = rtt / 2;
		return;
	}
	sender->rtt_variance += (llabs(sender->srtt - rtt) - sender->rtt_variance) / 4;
	sender->srtt += (rtt - sender->srtt) / 8;
}

static void stop_timing(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	tcp_sample_rtt(sender, socket->worker->now - sender->timed_at);
	sender->timed_end = 0;
	sender->rtt_in_doubt = false;
	sender->kept_backoff = 0;
}

/*
 * A timer fired before this ACK came, so the path may have grown longer, and Karn's rule forbids
 * timing it. An echoed timestamp tells (RFC 7323 4.1). Without one, the timers stay slow until a
 * segment is timed (RFC 6298 5, RFC 8985 7.3).
 */
static void doubt_rtt(struct sockrx_socket *socket, const struct segment *segment)
{
	const struct terms *terms = &socket->tcp.terms;
	struct sender *sender = &socket->tcp.sender;
	int64_t age = (uint32_t)(tcp_clock(socket->worker, terms) - segment->echo) * MILLISECOND;

	if (!terms->timestamps || !segment->timestamps || age > MAX_RTO) {
		sender->rtt_in_doubt = true;
		sender->kept_backoff += sender->backoff;
	} else if (age > sender->srtt) {
		tcp_sample_rtt(sender, age);
	}
}

static void take_sack_blocks(struct sockrx_socket *socket, const struct segment *segment)
{
	struct sender *sender = &socket->tcp.sender;
	uint32_t isn = socket->tcp.terms.local_isn;

	for (unsigned i = 0; i < segment->sack_count; i++) {
		int64_t start = position_of(segment->sack[i].start, isn, sender->unacked);
		int64_t end = position_of(segment->sack[i].end, isn, sender->unacked);

		/* RFC 8985 7.4: a probe that arrived twice repaired nothing. */
		if (end <= sender->unacked && end == sender->probe_end)
			sender->probe_end = 0;
		if (start <= sender->unacked || end <= start || end > sender->next)
			continue;
		ranges_add(&sender->sacked, start, end);
		if (start < sender->timed_end && sender->timed_end <= end)
			stop_timing(socket);
	}
}

static void on_fin_acked(struct sockrx_socket *socket)
{
	if (tcp_state(socket) == STATE_LAST_ACK)
		tcp_end(socket, 0);
	else
		tcp_enter(socket,
		          tcp_state(socket) == STATE_CLOSING ? STATE_TIME_WAIT : STATE_FIN_WAIT_2);
}

static void advance(struct sockrx_socket *socket, const struct segment *segment, int64_t ack)
{
	struct sender *sender = &socket->tcp.sender;
	int64_t bytes = min64(ack, sender->end) - sender->unacked;

	if (sender->timed_end && ack >= sender->timed_end)
		stop_timing(socket);
	else if (sender->probed || sender->backoff)
		doubt_rtt(socket, segment);
	/* RFC 9438 5.8: a window that the sender does not fill proves nothing. */
	if (!sender->recovering && sender->unacked < sender->window_used_until)
		cubic_grow(&sender->cubic, bytes, sender->mss, socket->worker->now, sender->srtt);
	sender->unacked = ack;
	sender->backoff = 0;
	sender->unanswered = 0;
	sender->probed = false;
	sender->timer = TIMER_OFF;
	/* Without SACK, each segment now acknowledged but one was behind a duplicate ACK. */
	sender->duplicate_acks =
		sender->recovering ? max64(0, sender->duplicate_acks + 1L - bytes / sender->mss)
				   : 0;
	ranges_drop_below(&sender->sacked, ack);
	/* The peer would have acknowledged these bytes too if it still had them (RFC 2018 8). */
	if (sender->sacked.count && sender->sacked.at[0].start == ack)
		sender->sacked.count = 0;
	socket_add(socket, SOCKRX_BYTES_ACKED, bytes);
}

bool tcp_take_ack(struct sockrx_socket *socket, const struct segment *segment, int64_t start)
{
	const struct terms *terms = &socket->tcp.terms;
	struct sender *sender = &socket->tcp.sender;
	int64_t ack = position_of(segment->ack, terms->local_isn, sender->unacked);
	int64_t window = (int64_t)segment->window << terms->peer.window_shift;
	bool advanced = ack > sender->unacked, same_edge = ack + window == sender->edge;

	/* RFC 5961 5.2. */
	if (ack > sender->next || ack < max64(0, sender->unacked - sender->largest_window))
		return false;
	if (ack < sender->unacked)
		return true;
	if (advanced || start >= sender->edge_sequence) {
		sender->edge = ack + window;
		sender->edge_sequence = start;
		sender->largest_window = max64(sender->largest_window, window);
	}
	/* RFC 9293 3.8.6.1: a peer may keep its window shut for as long as it answers. */
	if (socket->held && (window == 0 || sender->timer == TIMER_PERSIST))
		sender->unanswered = 0;
	if (sender->unacked == sender->next && !segment->sack_count)
		return true;

	if (advanced)
		advance(socket, segment, ack);
	else if (!terms->peer.sack && same_edge && window && !segment->length &&
	         !(segment->flags & RTE_TCP_FIN_FLAG))
		sender->duplicate_acks++;
	if (terms->peer.sack)
		take_sack_blocks(socket, segment);
	tcp_detect_loss(socket, advanced);
	if (advanced && ack > sender->end)
		on_fin_acked(socket);
	return true;
}
