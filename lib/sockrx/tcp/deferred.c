/*
 * Leaving checksums to the reader. Adding a segment up costs little beside fetching it from memory,
 * and the reader has to fetch it anyway. So a worker that is behind with a plain stream of data
 * queues the segments unchecked, and the reader adds each up as it copies it.
 *
 *   read        checked        unchecked
 *   ........ head ....... rcv_nxt ......... appended
 *
 * Nothing unchecked is acknowledged, returned by a read, or has any effect on the connection: the
 * worker checks the first segment of each run, and the others have the same header. `rcv_nxt`
 * follows the reader. The worker checks the rest itself before it takes any other kind of segment,
 * and if the reader is slow.
 *
 * A wrong sum makes that segment and all behind it lost. The queue cannot shrink under a reader, so
 * their slices stay, out of its sight, and the retransmissions are copied over them. That is a
 * repair. A reader that has looked at unchecked bytes while one began starts again.
 */
#include "sockrx/tcp/tcp.h"
#include "sockrx/wire/checksum.h"

enum {
	LEAST_BACKLOG = 16 /* packets behind the first, for a worker to count as busy */
};

/* An ACK waits for the reader for at most twice this long. */
#define PATIENCE (MILLISECOND / 4)
/* A reader that has been too slow is not tried again for a time that doubles between these. */
#define LEAST_PAUSE MILLISECOND
#define LONGEST_PAUSE SECOND

static bool has_unchecked(const struct sockrx_socket *socket)
{
	return socket->tcp.due.check != NEVER;
}

/* Whether the segment brings the next bytes of the stream, and says nothing else. */
static bool is_plain_data(const struct sockrx_socket *socket, const struct segment *segment)
{
	const struct tcp *tcp = &socket->tcp;
	const struct sender *sender = &tcp->sender;
	int64_t window = (int64_t)segment->window << tcp->negotiated.peer.window_shift;

	return segment_may_lead(segment) && !segment->sack_count &&
	       segment->sequence ==
	               sequence_of(socket->inbound.appended, tcp->negotiated.peer_isn) &&
	       segment->ack == sequence_of(sender->snd_una, tcp->negotiated.local_isn) &&
	       sender->snd_una == sender->end && sender->snd_una + window == sender->snd_wnd_end &&
	       segment->timestamps == tcp->negotiated.timestamps &&
	       (!segment->timestamps ||
	        (int32_t)(segment->timestamp - tcp->receiver.ts_recent) >= 0);
}

static bool may_begin(const struct sockrx_socket *socket)
{
	const struct receiver *receiver = &socket->tcp.receiver;

	return socket->worker->now >= receiver->deferral.paused_until && !socket->generic &&
	       socket->inbound.freed.position > 0 &&
	       receiver->rcv_nxt == socket->inbound.appended && !receiver->reassembly.first &&
	       receiver->fin_at == NEVER;
}

static bool has_room(struct sockrx_socket *socket, uint32_t size)
{
	return socket->inbound.appended + size <= socket->tcp.receiver.rcv_wnd_end &&
	       tcp_may_pin(socket, size);
}

static void await_reader(struct sockrx_socket *socket)
{
	struct tcp *tcp = &socket->tcp;

	tcp->receiver.deferral.awaited = socket->inbound.appended;
	tcp->due.check = tcp->receiver.rcv_nxt < socket->inbound.appended
	                         ? socket->worker->now + PATIENCE
	                         : NEVER;
}

/* Queues the packets that continue `segment`, and returns how many did. */
static unsigned queue_unchecked(struct sockrx_socket *socket, struct segment *segment,
                                struct rte_mbuf *const *packets, unsigned count)
{
	unsigned taken = 0;

	for (; taken < count; taken++) {
		struct rte_mbuf *packet = packets[taken];
		uint32_t length = segment_length_if_next(segment, packet);

		if (!length || !has_room(socket, length))
			break;
		sockbuf_append_unchecked(&socket->inbound, packet, segment->payload_at, length,
		                         checksum_of_headers(segment, packet, length));
		socket_pin(socket, 1);
		segment->length += length;
	}
	return taken;
}

int tcp_defer(struct sockrx_socket *socket, struct segment *segment,
              struct rte_mbuf *const *packets, unsigned count)
{
	struct tcp *tcp = &socket->tcp;
	struct rte_mbuf *first = segment->mbuf;
	bool begins = !has_unchecked(socket);

	if (begins && (count < LEAST_BACKLOG || first->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD ||
	               !may_begin(socket)))
		return -1;
	if (tcp_state(socket) != STATE_ESTABLISHED || !socket->held ||
	    !is_plain_data(socket, segment) || !has_room(socket, segment->length) ||
	    (begins && !segment_length_if_next(segment, packets[0])))
		return -1;
	sockbuf_append_part(&socket->inbound, first, segment->payload_at, segment->length);
	socket_pin(socket, 1);
	tcp->receiver.largest_segment = max64(tcp->receiver.largest_segment, segment->length);
	tcp->receiver.ts_recent = segment->timestamp;
	tcp->last_received_at = tcp->receiver.ts_recent_at = socket->worker->now;
	tcp->keepalives = 0;
	unsigned taken = queue_unchecked(socket, segment, packets, count);

	segment->mbuf = NULL;
	socket_add(socket, SOCKRX_SEGMENTS_IN, 1 + taken);
	socket_add(socket, SOCKRX_CHECKS_DEFERRED, taken);
	if (begins)
		await_reader(socket);
	worker_mark_dirty(socket);
	return (int)taken;
}

void tcp_follow_reader(struct sockrx_socket *socket)
{
	struct receiver *receiver = &socket->tcp.receiver;

	if (!has_unchecked(socket) || socket->inbound.freed.position <= receiver->rcv_nxt)
		return;
	receiver->rcv_nxt = socket->inbound.freed.position;
	tcp_schedule_ack(socket);
	if (receiver->rcv_nxt >= receiver->deferral.awaited) {
		receiver->deferral.pause = 0;
		await_reader(socket);
	}
}

/* Hides what is unchecked, and then tells a reader that may be looking at it. */
static void begin_repair(struct sockrx_socket *socket)
{
	struct receiver *receiver = &socket->tcp.receiver;

	tcp_publish(socket);
	atomic_fetch_add(&socket->inbound.repairs, 1);
	receiver->deferral.paused_until = socket->worker->now + LONGEST_PAUSE;
	receiver->ack_now = true;
	socket_count(socket, SOCKRX_DROP_CHECKSUM);
}

void tcp_check_deferred(struct sockrx_socket *socket)
{
	struct receiver *receiver = &socket->tcp.receiver;
	struct sockbuf *buffer = &socket->inbound;

	if (!has_unchecked(socket))
		return;
	tcp_reclaim(socket);
	struct cursor cursor = buffer->freed;

	cursor_skip_to(&cursor, receiver->rcv_nxt);
	receiver->rcv_nxt = cursor.position;
	while (cursor.position < buffer->appended) {
		const uint8_t *data;

		cursor_take(&cursor, buffer->appended, &data);
		if (!slice_checksum_is_good(cursor_slice(&cursor)))
			break;
		receiver->rcv_nxt = cursor.position;
	}
	socket->tcp.due.check = NEVER;
	tcp_schedule_ack(socket);
	if (receiver->rcv_nxt < buffer->appended)
		begin_repair(socket);
}

void tcp_on_check_timer(struct sockrx_socket *socket)
{
	struct deferral *deferral = &socket->tcp.receiver.deferral;

	deferral->pause = min64(2 * deferral->pause ?: LEAST_PAUSE, LONGEST_PAUSE);
	deferral->paused_until = socket->worker->now + deferral->pause;
	tcp_check_deferred(socket);
}

void tcp_repair(struct sockrx_socket *socket, struct rte_mbuf *mbuf)
{
	struct receiver *receiver = &socket->tcp.receiver;
	int64_t end = min64(receiver->rcv_nxt + mbuf->data_len, socket->inbound.appended);
	struct cursor cursor = socket->inbound.freed;

	cursor_skip_to(&cursor, receiver->rcv_nxt);
	while (cursor.position < end) {
		const uint8_t *data;
		uint32_t size = cursor_take(&cursor, end, &data);

		memcpy((uint8_t *)data, rte_pktmbuf_mtod(mbuf, void *), size);
		mbuf->data_off += size;
		mbuf->data_len -= size;
	}
	receiver->rcv_nxt = end;
}
