/* The passive open: admitting peers and negotiating options. */
#include "sockrx/stack/flows.h"
#include "sockrx/tcp/tcp.h"

enum {
	RESETS_PER_PERIOD = 256,
	MIN_PEER_MSS = 88
};

#define RESET_PERIOD (100 * MILLISECOND)
#define ADMITTED SOCKRX_COUNTERS

static bool transmit_control(struct sockrx_worker *worker, struct segment *segment)
{
	struct rte_mbuf *packet = worker_start_packet(worker, segment);

	if (packet)
		worker_transmit(worker, segment, packet);
	return packet;
}

/* RFC 9293 3.10.7.1. Rate-limited, since the source may be forged. */
static void answer_with_reset(struct sockrx_worker *worker, const struct segment *segment)
{
	struct segment reset = {.flow = segment->flow, .port = segment->port};

	if (worker->now >= worker->resets.refill_at) {
		worker->resets.refill_at = worker->now + RESET_PERIOD;
		worker->resets.left = RESETS_PER_PERIOD;
	}
	if (segment->flags & RTE_TCP_RST_FLAG || !worker->resets.left)
		return;
	worker->resets.left--;
	if (segment->flags & RTE_TCP_ACK_FLAG) {
		reset.flags = RTE_TCP_RST_FLAG;
		reset.sequence = segment->ack;
	} else {
		reset.flags = RTE_TCP_RST_FLAG | RTE_TCP_ACK_FLAG;
		reset.ack = segment->sequence + segment->length +
		            !!(segment->flags & RTE_TCP_SYN_FLAG) +
		            !!(segment->flags & RTE_TCP_FIN_FLAG);
	}
	if (transmit_control(worker, &reset)) {
		worker_count(worker, SOCKRX_RESETS_OUT);
		worker_count(worker, SOCKRX_SEGMENTS_OUT);
	}
}

static bool transmit_syn_ack(struct sockrx_worker *worker, const struct sockrx_listener *listener,
                             const struct tcp_flow *flow, const struct tcp_negotiated *negotiated,
                             uint32_t echo)
{
	struct segment syn_ack = {
		.flow = *flow,
		.port = negotiated->port,
		.flags = RTE_TCP_SYN_FLAG | RTE_TCP_ACK_FLAG,
		.sequence = negotiated->local_isn,
		.ack = negotiated->peer_isn + 1,
		.window = min64(listener->config.rcvbuf, UINT16_MAX),
		.offer = {.mss = tcp_offered_mss(worker, flow, negotiated->port),
	                  .window_scale = negotiated->peer.window_scale,
	                  .window_shift = negotiated->window_shift,
	                  .sack = negotiated->peer.sack},
		.timestamps = negotiated->timestamps,
		.timestamp = tcp_clock(worker, negotiated),
		.echo = echo,
	};

	return transmit_control(worker, &syn_ack);
}

void tcp_send_syn_ack(struct sockrx_socket *socket)
{
	if (transmit_syn_ack(socket->worker, socket->listener, &socket->flow,
	                     &socket->tcp.negotiated, socket->tcp.receiver.ts_recent))
		socket_count(socket, SOCKRX_SEGMENTS_OUT);
}

static uint8_t window_shift_for(const struct sockrx_listener *listener,
                                const struct tcp_negotiated *negotiated)
{
	uint8_t shift = 0;

	while (negotiated->peer.window_scale && listener->config.rcvbuf >> shift >= UINT16_MAX)
		shift++;
	return shift;
}

/* Gives ADMITTED, or the counter for the refusal. */
static enum sockrx_counter admission(const struct sockrx_listener *listener,
                                     const struct sockrx_address *peer)
{
	const struct sockrx *stack = listener->stack;

	if (!listener_allows(listener, peer))
		return SOCKRX_REFUSED_NOT_ALLOWED;
	if (atomic_load(&stack->connections) >= stack->config.max_connections)
		return SOCKRX_REFUSED_CONNECTIONS;
	if (atomic_load(&stack->pages.receive) >= (int64_t)stack->receive_pages.limit)
		return SOCKRX_REFUSED_MEMORY;
	if (atomic_load(&listener->waiting) >= (int64_t)listener->config.backlog)
		return SOCKRX_REFUSED_BACKLOG;
	return ADMITTED;
}

static bool is_plain_syn(const struct segment *segment)
{
	return (segment->flags & (RTE_TCP_SYN_FLAG | RTE_TCP_RST_FLAG | RTE_TCP_ACK_FLAG |
	                          RTE_TCP_FIN_FLAG)) == RTE_TCP_SYN_FLAG;
}

bool tcp_would_admit(struct sockrx *stack, const struct segment *syn)
{
	struct sockrx_listener *listener = listener_acquire(stack, &syn->flow.local);

	if (!listener)
		return false;
	bool would = is_plain_syn(syn) && admission(listener, &syn->flow.peer) == ADMITTED;

	listener_release(listener);
	return would;
}

/* With `charge`, a peer that is admitted has been counted as a connection. */
static enum sockrx_counter admit(struct sockrx_worker *worker, struct sockrx_listener *listener,
                                 const struct segment *segment, bool charge)
{
	struct sockrx *stack = worker->stack;
	enum sockrx_counter verdict = admission(listener, &segment->flow.peer);

	if (verdict == ADMITTED && charge &&
	    !quota_take(&stack->connections, stack->config.max_connections))
		verdict = SOCKRX_REFUSED_CONNECTIONS;
	if (verdict == ADMITTED)
		return verdict;
	listener_add(listener, worker, verdict, 1);
	/* Reset the peer, unless the backlog is full: that soon passes, so let it try again. */
	if (verdict != SOCKRX_REFUSED_BACKLOG)
		answer_with_reset(worker, segment);
	return verdict;
}

static bool establish(struct sockrx_socket *socket, const struct segment *ack)
{
	struct sender *sender = &socket->tcp.sender;

	tcp_make_buffers(socket);
	tcp_update_mss(socket);
	cubic_init(&sender->cubic, sender->mss);
	if (sender->timed_end)
		tcp_sample_rtt(sender, socket->worker->now - sender->timed_at);
	sender->timed_end = 0;
	sender->backoff = 0;
	sender->snd_wnd_end = (int64_t)ack->window << socket->tcp.negotiated.peer.window_shift;
	sender->max_snd_wnd = sender->snd_wnd_end;
	socket->tcp.due.loss = NEVER;
	tcp_set_state(socket, STATE_ESTABLISHED);

	socket->held = listener_offer(socket->listener, socket);
	if (!socket->held) {
		tcp_abort(socket, -ESHUTDOWN);
		return false;
	}
	socket_count(socket, SOCKRX_ESTABLISHED);
	socket_add(socket, SOCKRX_WAKEUPS, listener_wake_waiters(socket->listener));
	return true;
}

bool tcp_finish_handshake(struct sockrx_socket *socket, const struct segment *ack)
{
	if (ack->ack != socket->tcp.negotiated.local_isn + 1) {
		socket_count(socket, SOCKRX_DROP_ACK);
		answer_with_reset(socket->worker, ack);
		return false;
	}
	enum sockrx_counter verdict = admit(socket->worker, socket->listener, ack, true);

	if (verdict == ADMITTED) {
		atomic_fetch_sub(&socket->stack->half_open, 1);
		socket->charge = CHARGE_CONNECTION;
		return establish(socket, ack);
	}
	if (verdict != SOCKRX_REFUSED_BACKLOG)
		tcp_end(socket, -ECONNREFUSED);
	return false;
}

static struct sockrx_socket *open_socket(struct sockrx_worker *worker, struct bucket *bucket,
                                         struct sockrx_listener *listener,
                                         const struct segment *segment,
                                         const struct tcp_negotiated *negotiated,
                                         enum charge charge)
{
	struct sockrx_socket *socket =
		tcp_create(worker, listener, &segment->flow, negotiated, charge);

	socket->tcp.receiver.ts_recent = segment->timestamp;
	flows_insert(bucket, socket);
	return socket;
}

static void on_syn(struct sockrx_worker *worker, struct bucket *bucket,
                   struct sockrx_listener *listener, const struct segment *syn)
{
	struct sockrx *stack = worker->stack;
	struct tcp_negotiated negotiated = {.peer_isn = syn->sequence,
	                                    .peer = syn->offer,
	                                    .timestamps = syn->timestamps,
	                                    .port = syn->port};

	if (admit(worker, listener, syn, false) != ADMITTED)
		return;
	/* RFC 9293 3.7.1 gives the defaults. */
	if (!negotiated.peer.mss)
		negotiated.peer.mss = syn->flow.peer.family == AF_INET ? 536 : 1220;
	negotiated.peer.mss = max64(negotiated.peer.mss, MIN_PEER_MSS);
	negotiated.window_shift = window_shift_for(listener, &negotiated);
	negotiated.local_isn = tcp_keyed_isn(worker, &syn->flow, &negotiated.clock_offset);
	if (syn->least_isn && (int32_t)(negotiated.local_isn - syn->least_isn) < 0)
		negotiated.local_isn = syn->least_isn;

	if (quota_take(&stack->half_open, stack->config.max_half_open)) {
		struct sockrx_socket *socket =
			open_socket(worker, bucket, listener, syn, &negotiated, CHARGE_HALF_OPEN);

		socket->tcp.sender.timed_end = 1;
		socket->tcp.sender.timed_at = worker->now;
		socket->tcp.due.loss = worker->now + tcp_rto(&socket->tcp.sender);
		socket_count(socket, SOCKRX_SEGMENTS_IN);
		tcp_send_syn_ack(socket);
	} else if (!tcp_make_cookie(worker, &syn->flow, &negotiated)) {
		listener_add(listener, worker, SOCKRX_REFUSED_CONNECTIONS, 1);
	} else if (transmit_syn_ack(worker, listener, &syn->flow, &negotiated, syn->timestamp)) {
		atomic_store(&listener->cookies_until, worker->now + 2 * COOKIE_PERIOD);
		listener_add(listener, worker, SOCKRX_COOKIES_SENT, 1);
		listener_add(listener, worker, SOCKRX_SEGMENTS_OUT, 1);
	}
}

static void on_cookie(struct sockrx_worker *worker, struct bucket *bucket,
                      struct sockrx_listener *listener, struct segment *ack)
{
	struct tcp_negotiated negotiated = {.local_isn = ack->ack - 1,
	                                    .peer_isn = ack->sequence - 1,
	                                    .timestamps = ack->timestamps,
	                                    .port = ack->port};

	/* Drop without a reset: this may be a good peer's second segment, its first lost. */
	if (!tcp_check_cookie(worker->stack, worker->now, &ack->flow, &negotiated)) {
		listener_add(listener, worker, SOCKRX_DROP_NO_CONNECTION, 1);
		return;
	}
	if (admit(worker, listener, ack, true) != ADMITTED)
		return;
	negotiated.window_shift = window_shift_for(listener, &negotiated);
	tcp_keyed_isn(worker, &ack->flow, &negotiated.clock_offset);
	struct sockrx_socket *socket =
		open_socket(worker, bucket, listener, ack, &negotiated, CHARGE_CONNECTION);

	socket_count(socket, SOCKRX_COOKIES_ACCEPTED);
	if (establish(socket, ack))
		tcp_input(socket, ack);
}

void tcp_listen_input(struct sockrx_worker *worker, struct bucket *bucket, struct segment *segment)
{
	struct sockrx_listener *listener = listener_acquire(worker->stack, &segment->flow.local);
	uint8_t flags = segment->flags & (RTE_TCP_SYN_FLAG | RTE_TCP_RST_FLAG | RTE_TCP_ACK_FLAG);

	if (listener && is_plain_syn(segment)) {
		on_syn(worker, bucket, listener, segment);
	} else if (listener && flags == RTE_TCP_ACK_FLAG &&
	           worker->now < atomic_load(&listener->cookies_until)) {
		on_cookie(worker, bucket, listener, segment);
	} else {
		worker_count(worker, SOCKRX_DROP_NO_CONNECTION);
		if (!listener || flags & RTE_TCP_ACK_FLAG)
			answer_with_reset(worker, segment);
	}
	if (listener)
		listener_release(listener);
}
