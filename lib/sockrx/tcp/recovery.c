/*
 * Deciding what is lost: by SACK (RFC 6675, with a reordering timer and tail-loss probes after
 * RFC 8985), by duplicate ACKs for a peer without it (RFC 6582), or by timeout (RFC 6298).
 */
#include "sockrx/tcp/tcp.h"

enum {
	DUPLICATE_THRESHOLD = 3,
	MAX_UNANSWERED = 12,
	MAX_BACKOFF = 16
};

#define INITIAL_RTO SECOND
#define MIN_PROBE_DELAY (5 * MILLISECOND)
#define MIN_REORDER_DELAY MILLISECOND
#define PEER_ACK_DELAY (50 * MILLISECOND)

int64_t tcp_rto(const struct sender *sender)
{
	int64_t base =
		sender->srtt ? sender->srtt + max64(4 * sender->rttvar, MIN_RTO) : INITIAL_RTO;
	int64_t doublings = min64(sender->backoff + sender->kept_backoff, MAX_BACKOFF);

	return min64(min64(base, MAX_RTO) << doublings, MAX_RTO);
}

static int64_t unsacked(const struct sender *sender, int64_t start, int64_t end)
{
	start = max64(start, sender->snd_una);
	return start < end ? end - start - ranges_covered(&sender->sacked, start, end) : 0;
}

int64_t tcp_in_flight(const struct tcp *tcp)
{
	const struct sender *sender = &tcp->sender;

	return max64(0, unsacked(sender, sender->snd_una, sender->snd_nxt) -
	                        unsacked(sender, sender->high_rxt, sender->lost_end) -
	                        (int64_t)sender->duplicate_acks * sender->mss);
}

int64_t tcp_delivered(const struct sender *sender)
{
	return sender->snd_una + ranges_covered(&sender->sacked, sender->snd_una, sender->snd_nxt) +
	       (int64_t)sender->duplicate_acks * sender->mss;
}

static int64_t highest_sacked(const struct sender *sender)
{
	return sender->sacked.count ? sender->sacked.at[sender->sacked.count - 1].end : 0;
}

static bool in_episode(const struct sender *sender)
{
	return sender->snd_una < sender->recovery_point;
}

static void begin_episode(struct sender *sender)
{
	cubic_reduce(&sender->cubic, sender->snd_nxt - sender->snd_una, sender->mss);
	sender->recovery_point = sender->snd_nxt;
	sender->probe_end = 0;
}

static void mark_first_lost(struct sender *sender)
{
	sender->lost_end = max64(sender->lost_end, highest_sacked(sender));
	if (!sender->sacked.count)
		sender->lost_end = max64(sender->lost_end,
		                         min64(sender->snd_una + sender->mss, sender->snd_nxt));
	sender->force_retransmit = true;
}

/* `delivered` is what had arrived before the ACK that shows the loss. */
static void begin_recovery(struct sockrx_socket *socket, int64_t delivered)
{
	struct sender *sender = &socket->tcp.sender;

	begin_episode(sender);
	sender->recovering = true;
	prr_begin(&sender->prr, sender->snd_nxt - delivered);
	/* Holes that the last episode has already sent again are left to arrive. */
	sender->snd_nxt_at_rxt = sender->snd_nxt;
	sender->timer = TIMER_OFF;
	mark_first_lost(sender);
	socket_count(socket, SOCKRX_FAST_RECOVERIES);
}

static void continue_episode(struct sockrx_socket *socket, bool advanced)
{
	struct sender *sender = &socket->tcp.sender;
	int64_t highest = highest_sacked(sender);

	sender->lost_end = max64(sender->lost_end, highest);
	if (!socket->tcp.negotiated.peer.sack && advanced && sender->recovering)
		mark_first_lost(sender);
	/* Retransmit from the start if later bytes have arrived: the last copy was lost too. */
	if (highest > sender->snd_nxt_at_rxt && sender->high_rxt > sender->snd_una) {
		sender->high_rxt = sender->snd_una;
		sender->force_retransmit = true;
	}
}

static void find_losses(struct sockrx_socket *socket, bool advanced, int64_t delivered)
{
	struct sender *sender = &socket->tcp.sender;

	if (in_episode(sender)) {
		continue_episode(socket, advanced);
		return;
	}
	if (sender->recovering)
		sender->duplicate_acks = 0;
	sender->recovering = false;
	if (sender->duplicate_acks >= DUPLICATE_THRESHOLD ||
	    sender->sacked.count >= DUPLICATE_THRESHOLD ||
	    ranges_covered(&sender->sacked, sender->snd_una, sender->snd_nxt) >
	            (DUPLICATE_THRESHOLD - 1) * (int64_t)sender->mss) {
		begin_recovery(socket, delivered);
	} else if (sender->probe_end && sender->snd_una > sender->probe_end) {
		cubic_reduce(&sender->cubic, sender->cubic.cwnd, sender->mss);
		sender->probe_end = 0;
	}
}

void tcp_detect_loss(struct sockrx_socket *socket, bool advanced, int64_t delivered)
{
	struct sender *sender = &socket->tcp.sender;
	int64_t lost_end = sender->lost_end;

	find_losses(socket, advanced, delivered);
	if (!sender->recovering || tcp_delivered(sender) <= delivered)
		return;
	prr_on_ack(&socket->tcp, tcp_delivered(sender) - delivered,
	           advanced && !unsacked(sender, lost_end, sender->lost_end));
}

void tcp_resend_all(struct sender *sender)
{
	sender->lost_end = sender->snd_nxt;
	sender->high_rxt = sender->snd_una;
	sender->force_retransmit = true;
	sender->duplicate_acks = 0;
	sender->timer = TIMER_OFF;
}

static enum loss_timer timer_needed(const struct tcp *tcp)
{
	const struct sender *sender = &tcp->sender;

	if (sender->snd_una == sender->snd_nxt)
		return sender->snd_nxt < sender->end && tcp->due.resume == NEVER ? TIMER_PERSIST
		                                                                 : TIMER_OFF;
	if (sender->sacked.count && !in_episode(sender))
		return TIMER_REORDER;
	if (tcp->negotiated.peer.sack && sender->srtt && !sender->probed && !sender->backoff &&
	    !sender->rtt_is_stale)
		return TIMER_TAIL_PROBE;
	return TIMER_RTO;
}

void tcp_arm_loss_timer(struct sockrx_socket *socket)
{
	struct tcp *tcp = &socket->tcp;
	struct sender *sender = &tcp->sender;
	enum loss_timer needed = timer_needed(tcp);

	if (needed == TIMER_OFF)
		tcp->due.loss = NEVER;
	if (needed == sender->timer)
		return;
	int64_t delay = tcp_rto(sender);

	if (needed == TIMER_REORDER) {
		delay = max64(sender->srtt / 4, MIN_REORDER_DELAY);
	} else if (needed == TIMER_TAIL_PROBE) {
		bool lone = sender->snd_nxt - sender->snd_una <= sender->mss;

		delay = min64(delay, max64(2 * sender->srtt, MIN_PROBE_DELAY) +
		                             (lone ? PEER_ACK_DELAY : 0));
	}
	sender->timer = needed;
	if (needed != TIMER_OFF)
		tcp->due.loss = socket->worker->now + delay;
}

/* RFC 8985 7.3: new data if there is any, as that cannot hide a loss; or else the last segment. */
static void probe_tail(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;
	struct range span = tcp_new_span(sender);

	if (in_episode(sender)) {
		span = ranges_first_gap(&sender->sacked, sender->snd_una, sender->snd_nxt);
	} else if (span.start >= span.end) {
		span.start =
			max64(sender->snd_una, min64(sender->snd_nxt, sender->end) - sender->mss);
		span.end = sender->probe_end = sender->snd_nxt;
	}
	sender->probed = true;
	socket_count(socket, SOCKRX_TAIL_PROBES);
	tcp_send_span(socket, span);
}

static void time_out(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	tcp_suspect_black_hole(socket);
	if (!in_episode(sender))
		begin_episode(sender);
	sender->recovery_point = sender->snd_nxt;
	sender->recovering = false;
	sender->cubic.cwnd = sender->mss;
	sender->cubic.epoch_at = -1;
	/* RFC 2018 5.1: forget the SACK blocks, as the peer may have discarded those bytes. */
	sender->sacked.count = 0;
	tcp_resend_all(sender);
	socket_count(socket, SOCKRX_TIMEOUTS);
}

static void probe_window(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	socket_count(socket, SOCKRX_WINDOW_PROBES);
	if (sender->snd_wnd_end > sender->snd_nxt)
		tcp_send_span(socket, (struct range){sender->snd_nxt,
		                                     min64(sender->snd_wnd_end, sender->end)});
	else
		tcp_send_control(socket, sender->snd_una - 1, 0);
}

/* RFC 6429 4: a peer may keep its window shut for ever, but not on memory that has run short. */
static bool is_hoarding(const struct sockrx_socket *socket)
{
	int64_t stalled_for = socket->worker->now - socket->tcp.sender.last_sent_at;

	return stalled_for >= (int64_t)socket->stack->config.keepalive_ns &&
	       ((atomic_load(&socket->outbound.pages) > 1 &&
	         !sockbuf_may_grow(&socket->outbound)) ||
	        (atomic_load(&socket->inbound.pages) > 1 &&
	         tcp_is_short_of_receive_memory(socket)));
}

void tcp_on_loss_timer(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;
	enum loss_timer timer = sender->timer;

	sender->timer = TIMER_OFF;
	tcp_update_mss(socket);
	if (timer == TIMER_REORDER) {
		begin_recovery(socket, tcp_delivered(sender));
	} else if (timer == TIMER_TAIL_PROBE) {
		probe_tail(socket);
	} else if (timer != TIMER_OFF && ++sender->unanswered > MAX_UNANSWERED) {
		socket_count(socket, SOCKRX_PEERS_LOST);
		tcp_abort(socket, -ETIMEDOUT);
	} else if (timer == TIMER_PERSIST && is_hoarding(socket)) {
		socket_count(socket, SOCKRX_LIMIT_STALLED);
		tcp_abort(socket, -ETIMEDOUT);
	} else if (timer == TIMER_PERSIST) {
		sender->backoff++;
		probe_window(socket);
	} else if (timer == TIMER_RTO) {
		sender->backoff++;
		time_out(socket);
	}
}
