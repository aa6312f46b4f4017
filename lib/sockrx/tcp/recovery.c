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
	int64_t base = sender->srtt ? sender->srtt + max64(4 * sender->rtt_variance, MIN_RTO)
	                            : INITIAL_RTO;
	int64_t doublings = min64(sender->backoff + sender->kept_backoff, MAX_BACKOFF);

	return min64(min64(base, MAX_RTO) << doublings, MAX_RTO);
}

static int64_t unsacked(const struct sender *sender, int64_t start, int64_t end)
{
	start = max64(start, sender->unacked);
	return start < end ? end - start - ranges_covered(&sender->sacked, start, end) : 0;
}

int64_t tcp_in_flight(const struct tcp *tcp)
{
	const struct sender *sender = &tcp->sender;

	return max64(0, unsacked(sender, sender->unacked, sender->next) -
	                        unsacked(sender, sender->repair_next, sender->lost_end) -
	                        (int64_t)sender->duplicate_acks * sender->mss);
}

static int64_t highest_sacked(const struct sender *sender)
{
	return sender->sacked.count ? sender->sacked.at[sender->sacked.count - 1].end : 0;
}

static bool in_episode(const struct sender *sender)
{
	return sender->unacked < sender->recover_at;
}

static void begin_episode(struct sender *sender)
{
	cubic_reduce(&sender->cubic, sender->next - sender->unacked, sender->mss);
	sender->recover_at = sender->next;
	sender->probe_end = 0;
}

static void mark_first_lost(struct sender *sender)
{
	sender->lost_end = max64(sender->lost_end, highest_sacked(sender));
	if (!sender->sacked.count)
		sender->lost_end =
			max64(sender->lost_end, min64(sender->unacked + sender->mss, sender->next));
	sender->repair_now = true;
}

static void begin_recovery(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	begin_episode(sender);
	sender->recovering = true;
	/* Holes that the last episode has already sent again are left to arrive. */
	sender->repair_mark = sender->next;
	sender->timer = TIMER_OFF;
	mark_first_lost(sender);
	socket_count(socket, SOCKRX_FAST_RECOVERIES);
}

static void continue_episode(struct sockrx_socket *socket, bool advanced)
{
	struct sender *sender = &socket->tcp.sender;
	int64_t highest = highest_sacked(sender);

	sender->lost_end = max64(sender->lost_end, highest);
	if (!socket->tcp.terms.peer.sack && advanced && sender->recovering)
		mark_first_lost(sender);
	/* Bytes sent after the last retransmission have arrived, so it was lost as well. */
	if (highest > sender->repair_mark && sender->repair_next > sender->unacked) {
		sender->repair_next = sender->unacked;
		sender->repair_now = true;
	}
}

void tcp_detect_loss(struct sockrx_socket *socket, bool advanced)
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
	    ranges_covered(&sender->sacked, sender->unacked, sender->next) >
	            (DUPLICATE_THRESHOLD - 1) * (int64_t)sender->mss) {
		begin_recovery(socket);
	} else if (sender->probe_end && sender->unacked > sender->probe_end) {
		cubic_reduce(&sender->cubic, sender->cubic.window, sender->mss);
		sender->probe_end = 0;
	}
}

void tcp_resend_all(struct sender *sender)
{
	sender->lost_end = sender->next;
	sender->repair_next = sender->unacked;
	sender->repair_now = true;
	sender->duplicate_acks = 0;
	sender->timer = TIMER_OFF;
}

static enum loss_timer timer_needed(const struct tcp *tcp)
{
	const struct sender *sender = &tcp->sender;

	if (sender->unacked == sender->next)
		return sender->next < sender->end && tcp->due.resume == NEVER ? TIMER_PERSIST
		                                                              : TIMER_OFF;
	if (sender->sacked.count && !in_episode(sender))
		return TIMER_REORDER;
	if (tcp->terms.peer.sack && sender->srtt && !sender->probed && !sender->backoff &&
	    !sender->rtt_in_doubt)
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
		bool lone = sender->next - sender->unacked <= sender->mss;

		delay = min64(delay, max64(2 * sender->srtt, MIN_PROBE_DELAY) +
		                             (lone ? PEER_ACK_DELAY : 0));
	}
	sender->timer = needed;
	if (needed != TIMER_OFF)
		tcp->due.loss = socket->worker->now + delay;
}

static void probe_tail(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;
	struct range span = {max64(sender->unacked, min64(sender->next, sender->end) - sender->mss),
	                     sender->next};

	if (in_episode(sender))
		span = ranges_first_gap(&sender->sacked, sender->unacked, sender->next);
	else
		sender->probe_end = sender->next;
	sender->probed = true;
	socket_count(socket, SOCKRX_TAIL_PROBES);
	tcp_send_span(socket, span);
}

static void time_out(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	tcp_doubt_mss(socket);
	if (!in_episode(sender))
		begin_episode(sender);
	sender->recover_at = sender->next;
	sender->recovering = false;
	sender->cubic.window = sender->mss;
	sender->cubic.epoch_at = -1;
	/* RFC 2018 5.1: the peer may have discarded what it SACKed. */
	sender->sacked.count = 0;
	tcp_resend_all(sender);
	socket_count(socket, SOCKRX_TIMEOUTS);
}

static void probe_window(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;

	socket_count(socket, SOCKRX_WINDOW_PROBES);
	if (sender->edge > sender->next)
		tcp_send_span(socket,
		              (struct range){sender->next, min64(sender->edge, sender->end)});
	else
		tcp_send_bare(socket, sender->unacked - 1, 0);
}

void tcp_on_loss_timer(struct sockrx_socket *socket)
{
	struct sender *sender = &socket->tcp.sender;
	enum loss_timer timer = sender->timer;

	sender->timer = TIMER_OFF;
	if (timer == TIMER_REORDER) {
		begin_recovery(socket);
	} else if (timer == TIMER_TAIL_PROBE) {
		probe_tail(socket);
	} else if (timer != TIMER_OFF && ++sender->unanswered > MAX_UNANSWERED) {
		socket_count(socket, SOCKRX_PEERS_LOST);
		tcp_abort(socket, -ETIMEDOUT);
	} else if (timer == TIMER_PERSIST) {
		sender->backoff++;
		probe_window(socket);
	} else if (timer == TIMER_RTO) {
		sender->backoff++;
		time_out(socket);
	}
}
