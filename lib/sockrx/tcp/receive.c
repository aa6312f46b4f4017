/*
 * From acceptable segments to the reader. A byte is acknowledged only once it is in the socket
 * buffer, which never gives one up.
 */
#include "sockrx/tcp/tcp.h"

/* A socket keeps mbufs only while they average this much, give or take a few. */
enum {
	BYTES_PER_MBUF = 1024,
	SPARE_MBUFS = 4,
	QUICK_ACKS = 8,
	LEAST_FULL_SEGMENT = 536
};

#define ACK_DELAY (40 * MILLISECOND)

static bool is_worth_pinning(const struct sockbuf *buffer, uint32_t size)
{
	int64_t queued = buffer->appended - buffer->freed.position + size;

	return buffer->mbufs < SPARE_MBUFS + queued / BYTES_PER_MBUF &&
	       !sockbuf_page_is_sparse(buffer);
}

bool tcp_may_pin(struct sockrx_socket *socket, uint32_t size)
{
	const struct sockrx_worker *worker = socket->worker;

	if (!is_worth_pinning(&socket->inbound, size))
		return false;
	/* The last eighth is left for reassembly, which cannot copy instead. */
	if (share_allows(&socket->mbuf_share, worker->mbuf_limit - worker->mbuf_limit / 8))
		return true;
	socket_count(socket, SOCKRX_LIMIT_MBUFS);
	return false;
}

/* Queues a single mbuf that starts at `rcv_nxt`. One that was SACKed is kept at any cost. */
static void deliver(struct sockrx_socket *socket, struct rte_mbuf *mbuf, bool sacked)
{
	struct sockbuf *buffer = &socket->inbound;
	struct receiver *receiver = &socket->tcp.receiver;

	if (unlikely(receiver->rcv_nxt < buffer->appended)) {
		tcp_repair(socket, mbuf);
		if (!mbuf->data_len) {
			mbuf_batch_add(&socket->worker->to_free, mbuf);
			return;
		}
	}
	if (!tcp_may_pin(socket, mbuf->data_len)) {
		/* Cap the pages. Each is over half full, so this many hold any window. */
		uint32_t max_pages = 3 * (socket->rcvbuf / SOCKBUF_PAGE) + 4;
		size_t copied = sockbuf_append_copy(buffer, rte_pktmbuf_mtod(mbuf, void *),
		                                    mbuf->data_len, max_pages);

		socket_add(socket, SOCKRX_BYTES_COPIED, copied);
		mbuf->data_off += copied;
		mbuf->data_len -= copied;
		if (mbuf->data_len && !sacked) {
			socket_count(socket, SOCKRX_DROP_MEMORY);
			receiver->short_of_memory = true;
			receiver->ack_now = true;
			mbuf->data_len = 0;
		}
	}
	if (mbuf->data_len) {
		sockbuf_append_part(buffer, mbuf, 0, mbuf->data_len);
		socket_pin(socket, 1);
	} else {
		mbuf_batch_add(&socket->worker->to_free, mbuf);
	}
	receiver->rcv_nxt = buffer->appended;
}

/* Takes a chain apart. `at` is the position that its first byte, a header's, would have. */
static void take_payload(struct sockrx_socket *socket, struct rte_mbuf *mbuf, int64_t at,
                         struct range wanted)
{
	struct receiver *receiver = &socket->tcp.receiver;
	bool in_order = wanted.start == receiver->rcv_nxt;

	for (struct rte_mbuf *rest; mbuf; mbuf = rest) {
		int64_t start = max64(at, wanted.start),
			end = min64(at + mbuf->data_len, wanted.end);
		int64_t skip = start - at;

		at += mbuf->data_len;
		rest = mbuf->next;
		if (rest) {
			mbuf->next = NULL;
			mbuf->nb_segs = 1;
		}
		if (start >= end || (in_order && start != receiver->rcv_nxt)) {
			mbuf_batch_add(&socket->worker->to_free, mbuf);
			continue;
		}
		mbuf->data_off += skip;
		mbuf->data_len = end - start;
		if (in_order)
			deliver(socket, mbuf, false);
		else
			reassembly_add(socket, mbuf, start);
	}
}

static void take_fin(struct sockrx_socket *socket)
{
	enum tcp_state state = tcp_state(socket);

	socket->tcp.receiver.rcv_nxt++;
	socket->tcp.receiver.ack_now = true;
	reassembly_clear(socket);
	tcp_set_state(socket, state == STATE_ESTABLISHED  ? STATE_CLOSE_WAIT
	                      : state == STATE_FIN_WAIT_1 ? STATE_CLOSING
	                                                  : STATE_TIME_WAIT);
}

/* RFC 5681 4.2: acknowledge every second full segment. Tiny ones do not count as full. */
void tcp_schedule_ack(struct sockrx_socket *socket)
{
	struct tcp *tcp = &socket->tcp;
	struct receiver *receiver = &tcp->receiver;

	if (receiver->quick_acks < QUICK_ACKS) {
		receiver->quick_acks++;
		receiver->ack_now = true;
	}
	receiver->ack_now |=
		receiver->rcv_nxt - receiver->last_ack_sent >
		max64(receiver->largest_segment, min64(tcp->sender.mss, LEAST_FULL_SEGMENT));
	tcp->due.ack = min64(tcp->due.ack, socket->worker->now + ACK_DELAY);
}

/* RFC 2883 4: has the next ACK report the first run of these bytes that had arrived before. */
static void note_duplicate(struct receiver *receiver, struct range bytes)
{
	struct range duplicate = {bytes.start, min64(bytes.end, receiver->rcv_nxt)};

	if (duplicate.start >= duplicate.end)
		duplicate =
			ranges_first_overlap(&receiver->reassembly.ranges, bytes.start, bytes.end);
	if (duplicate.start < duplicate.end)
		receiver->duplicate = duplicate;
}

void tcp_receive(struct sockrx_socket *socket, struct segment *segment, int64_t start)
{
	struct receiver *receiver = &socket->tcp.receiver;
	int64_t end = start + segment->length;

	if (segment->flags & RTE_TCP_FIN_FLAG && receiver->fin_at == NEVER &&
	    end >= receiver->rcv_nxt && end <= receiver->rcv_wnd_end)
		receiver->fin_at = end;
	struct range wanted = {max64(start, receiver->rcv_nxt),
	                       min64(end, min64(receiver->rcv_wnd_end, receiver->fin_at))};
	bool beyond_hole = start > receiver->rcv_nxt;

	if (beyond_hole || receiver->reassembly.first || wanted.end - wanted.start < end - start ||
	    start == end) {
		/* Acknowledge at once: the peer is repairing a loss with a small window. */
		receiver->ack_now = true;
		receiver->quick_acks = 0;
		note_duplicate(receiver, (struct range){start, end});
	}
	if (wanted.start < wanted.end) {
		/* RFC 9293 3.6.1: reset, so that the peer learns that nobody will read this. */
		if (!socket->held) {
			tcp_abort(socket, -ECONNABORTED);
			return;
		}
		receiver->largest_segment =
			max64(receiver->largest_segment, segment->length - segment->merged);
		take_payload(socket, segment->mbuf, start - segment->payload_at, wanted);
		segment->mbuf = NULL;
		for (struct rte_mbuf *mbuf;
		     receiver->reassembly.first && (mbuf = reassembly_take(socket));)
			deliver(socket, mbuf, true);
		tcp_schedule_ack(socket);
	} else if (segment->length && start < receiver->rcv_nxt) {
		socket_count(socket, SOCKRX_DROP_DUPLICATE);
	} else if (segment->length) {
		socket_count(socket, SOCKRX_DROP_SEQUENCE);
	}
	if (receiver->rcv_nxt == receiver->fin_at)
		take_fin(socket);
	if (beyond_hole) {
		socket_count(socket, SOCKRX_OUT_OF_ORDER);
		/* Without SACK, send a duplicate ACK for each segment: the peer counts them. */
		if (!socket->tcp.negotiated.peer.sack)
			tcp_output(socket);
	}
}

static void publish_tail(struct sockrx_socket *socket)
{
	struct sockbuf *buffer = &socket->inbound;
	int64_t checked = tcp_checked_end(socket);
	int64_t added = checked - atomic_load_explicit(&buffer->checked, memory_order_relaxed);
	int64_t tail = socket->tcp.due.check != NEVER ? buffer->appended : checked;

	if (added) {
		atomic_store_explicit(&buffer->checked, checked, memory_order_release);
		socket_add(socket, SOCKRX_BYTES_RECEIVED, added);
	}
	if (tail == atomic_load_explicit(&buffer->tail, memory_order_relaxed))
		return;
	if (socket->generic) {
		timed_lock_acquire(&socket->buffer_lock, NEVER);
		socket_count(socket, SOCKRX_WORKER_LOCKS);
	}
	atomic_store(&buffer->tail, tail);
	if (socket->generic)
		timed_lock_release(&socket->buffer_lock);
	socket_count(socket, SOCKRX_APPENDS);
}

void tcp_publish(struct sockrx_socket *socket)
{
	const struct receiver *receiver = &socket->tcp.receiver;

	publish_tail(socket);
	if (receiver->rcv_nxt > receiver->fin_at && !(atomic_load(&socket->ended) & ENDED_BY_PEER))
		atomic_fetch_or(&socket->ended, ENDED_BY_PEER);
}

void tcp_reclaim(struct sockrx_socket *socket)
{
	struct sockrx_worker *worker = socket->worker;
	int64_t head = atomic_load(&socket->reader.head);

	socket_pin(socket, -(int32_t)sockbuf_free_to(&socket->inbound, head, &worker->to_free));
}
