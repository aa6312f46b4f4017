/* What a segment tells the sender. */
#include "sockrx/tcp/tcp.h"

/* RFC 6298 2. */
void tcp_sample_rtt(struct sender *sender, int64_t rtt)
{
	rtt = max64(rtt, 1);
	if (!sender->srtt) {
		sender->srtt = rtt;
		sender->rttvar = rtt / 2;
		return;
	}
	sender->rttvar += (llabs(sender->srtt - rtt) - sender->rttvar) / 4;
	sender->srtt += (rtt - sender->srtt) / 8;
}

static void stop_timing(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	tcp_sample_rtt(sender, socket->worker->now - sender->timed_at);
	sender->timed_end = 0;
	sender->rtt_is_stale = false;
	sender->kept_backoff = 0;
}

/*
 * Takes an RTT sample from an ACK that came after a timer fired. The path may have grown longer,
 * but Karn's rule forbids timing a retransmission, so use the echoed timestamp (RFC 7323 4.1).
 * Without one, keep the backoff until a segment is timed (RFC 6298 5, RFC 8985 7.3).
 */
static void sample_rtt_after_timeout(struct sockrx_socket *socket, const struct segment *segment)
{
	const struct tcp_negotiated *negotiated = &socket->tcp.negotiated;
	struct sender *sender = &socket->tcp.sender;
	int64_t age =
		(uint32_t)(tcp_clock(socket->worker, negotiated) - segment->echo) * MILLISECOND;

	if (!negotiated->timestamps || !segment->timestamps || age > MAX_RTO) {
		sender->rtt_is_stale = true;
		sender->kept_backoff += sender->backoff;
	} else if (age > sender->srtt) {
		tcp_sample_rtt(sender, age);
	}
}

static void take_sack_blocks(struct sockrx_socket *socket, const struct segment *segment)
{
	struct sender *sender = &socket->tcp.sender;
	uint32_t isn = socket->tcp.negotiated.local_isn;

	for (unsigned i = 0; i < segment->sack_count; i++) {
		int64_t start = position_of(segment->sack[i].start, isn, sender->snd_una);
		int64_t end = position_of(segment->sack[i].end, isn, sender->snd_una);

		/* RFC 8985 7.4: a D-SACK for the probe shows that nothing was lost. */
		if (end <= sender->snd_una && end == sender->probe_end)
			sender->probe_end = 0;
		if (start <= sender->snd_una || end <= start || end > sender->snd_nxt)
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
		tcp_set_state(socket, tcp_state(socket) == STATE_CLOSING ? STATE_TIME_WAIT
		                                                         : STATE_FIN_WAIT_2);
}

static void advance(struct sockrx_socket *socket, const struct segment *segment, int64_t ack)
{
	struct sender *sender = &socket->tcp.sender;
	int64_t bytes = min64(ack, sender->end) - sender->snd_una;

	if (sender->timed_end && ack >= sender->timed_end)
		stop_timing(socket);
	else if (sender->probed || sender->backoff)
		sample_rtt_after_timeout(socket, segment);
	int64_t growth = hystart_on_ack(sender, ack, bytes, socket->worker->now);

	/* RFC 9438 5.8: grow the window only if the sender has been filling it. */
	if (!sender->recovering && sender->snd_una < sender->window_used_until)
		cubic_grow(&sender->cubic, growth, sender->mss, socket->worker->now, sender->srtt);
	sender->snd_una = ack;
	sender->backoff = 0;
	sender->unanswered = 0;
	sender->probed = false;
	sender->timer = TIMER_OFF;
	/* Without SACK, discount the duplicate ACKs of the segments now acknowledged. */
	sender->duplicate_acks =
		sender->recovering ? max64(0, sender->duplicate_acks + 1L - bytes / sender->mss)
				   : 0;
	ranges_drop_below(&sender->sacked, ack);
	/* Forget the SACK blocks if the ACK stops at one: the peer reneged (RFC 2018 8). */
	if (sender->sacked.count && sender->sacked.at[0].start == ack)
		sender->sacked.count = 0;
	socket_add(socket, SOCKRX_BYTES_ACKED, bytes);
}

bool tcp_process_ack(struct sockrx_socket *socket, const struct segment *segment, int64_t start)
{
	const struct tcp_negotiated *negotiated = &socket->tcp.negotiated;
	struct sender *sender = &socket->tcp.sender;
	int64_t ack = position_of(segment->ack, negotiated->local_isn, sender->snd_una);
	int64_t window = (int64_t)segment->window << negotiated->peer.window_shift;
	bool advanced = ack > sender->snd_una, same_window = ack + window == sender->snd_wnd_end;

	/* RFC 5961 5.2: refuse an ACK for what was never sent, or is more than a window old. */
	if (ack > sender->snd_nxt || ack < max64(0, sender->snd_una - sender->max_snd_wnd))
		return false;
	if (ack < sender->snd_una)
		return true;
	if (advanced || start >= sender->snd_wl1) {
		sender->snd_wnd_end = ack + window;
		sender->snd_wl1 = start;
		sender->max_snd_wnd = max64(sender->max_snd_wnd, window);
	}
	/* RFC 9293 3.8.6.1: a peer may keep its window shut for as long as it answers. */
	if (socket->held && (window == 0 || sender->timer == TIMER_PERSIST))
		sender->unanswered = 0;
	if (sender->snd_una == sender->snd_nxt && !segment->sack_count)
		return true;
	int64_t delivered = tcp_delivered(sender);

	if (advanced)
		advance(socket, segment, ack);
	else if (!negotiated->peer.sack && same_window && window && !segment->length &&
	         !(segment->flags & RTE_TCP_FIN_FLAG))
		sender->duplicate_acks++;
	if (negotiated->peer.sack)
		take_sack_blocks(socket, segment);
	tcp_detect_loss(socket, advanced, delivered);
	if (advanced && ack > sender->end)
		on_fin_acked(socket);
	return true;
}
