/*
 * Segments that arrived beyond a hole. The first copy of a byte wins, so the queue never overlaps,
 * and `ranges` says exactly what it holds. What does not fit is dropped before it is SACKed.
 */
#include "sockrx/tcp/tcp.h"

/* The mbufs that a queue may hold: a full window of the smallest segments in common use. */
enum {
	BYTES_PER_MBUF = 512,
	SPARE_MBUFS = 16
};

/* A queued mbuf keeps the low bits of its position in place of its receive hash. */
static int64_t start_of(const struct receiver *receiver, const struct rte_mbuf *mbuf)
{
	return receiver->rcv_nxt + (int32_t)(mbuf->hash.usr - (uint32_t)receiver->rcv_nxt);
}

static int64_t end_of(const struct receiver *receiver, const struct rte_mbuf *mbuf)
{
	return start_of(receiver, mbuf) + mbuf->data_len;
}

static struct rte_mbuf *unlink_mbuf(struct sockrx_socket *socket, struct rte_mbuf **link)
{
	struct rte_mbuf *mbuf = *link;

	*link = mbuf->next;
	mbuf->next = NULL;
	socket->tcp.receiver.reassembly.mbufs--;
	worker_pin(socket->worker, -1);
	return mbuf;
}

static void trim(struct rte_mbuf *mbuf, int64_t start, struct range keep)
{
	mbuf->data_off += keep.start - start;
	mbuf->data_len = keep.end - keep.start;
	mbuf->hash.usr = keep.start;
}

/* `span` starts in a gap. It replaces the mbufs that it covers, and stops at one it does not. */
static void insert(struct sockrx_socket *socket, struct rte_mbuf *mbuf, int64_t start,
                   struct range span)
{
	struct receiver *receiver = &socket->tcp.receiver;
	struct reassembly *queue = &receiver->reassembly;
	struct rte_mbuf **link = &queue->first;

	if (*link && start_of(receiver, queue->last) < span.start)
		link = &queue->last->next;
	while (*link && start_of(receiver, *link) < span.start)
		link = &(*link)->next;
	while (*link && end_of(receiver, *link) <= span.end)
		mbuf_batch_add(&socket->worker->to_free, unlink_mbuf(socket, link));
	if (*link)
		span.end = min64(span.end, start_of(receiver, *link));
	else
		queue->last = mbuf;
	trim(mbuf, start, span);
	mbuf->next = *link;
	*link = mbuf;
	queue->mbufs++;
	worker_pin(socket->worker, 1);
}

void reassembly_add(struct sockrx_socket *socket, struct rte_mbuf *mbuf, int64_t start)
{
	struct sockrx_worker *worker = socket->worker;
	struct receiver *receiver = &socket->tcp.receiver;
	struct reassembly *queue = &receiver->reassembly;
	int64_t end = start + mbuf->data_len;
	struct range gap = ranges_first_gap(&queue->ranges, start, end);

	if (gap.start == gap.end) {
		queue->newest = start;
		receiver->duplicate = (struct range){start, end};
		socket_count(socket, SOCKRX_DROP_DUPLICATE);
	} else if (queue->mbufs >= SPARE_MBUFS + socket->rcvbuf / BYTES_PER_MBUF ||
	           worker_mbufs(worker) >= worker->mbuf_limit ||
	           !ranges_add(&queue->ranges, start, end)) {
		socket_count(socket, SOCKRX_DROP_REASSEMBLY);
	} else {
		queue->newest = start;
		insert(socket, mbuf, start, (struct range){gap.start, end});
		return;
	}
	mbuf_batch_add(&worker->to_free, mbuf);
}

struct rte_mbuf *reassembly_take(struct sockrx_socket *socket)
{
	struct receiver *receiver = &socket->tcp.receiver;
	struct reassembly *queue = &receiver->reassembly;

	while (queue->first && start_of(receiver, queue->first) <= receiver->rcv_nxt) {
		struct rte_mbuf *mbuf = unlink_mbuf(socket, &queue->first);
		struct range keep = {receiver->rcv_nxt,
		                     min64(end_of(receiver, mbuf), receiver->fin_at)};

		ranges_drop_below(&queue->ranges, end_of(receiver, mbuf));
		if (keep.start < keep.end) {
			trim(mbuf, start_of(receiver, mbuf), keep);
			return mbuf;
		}
		mbuf_batch_add(&socket->worker->to_free, mbuf);
	}
	return NULL;
}

void reassembly_clear(struct sockrx_socket *socket)
{
	struct reassembly *queue = &socket->tcp.receiver.reassembly;

	while (queue->first)
		mbuf_batch_add(&socket->worker->to_free, unlink_mbuf(socket, &queue->first));
	queue->ranges.count = 0;
}

static void add_block(const struct tcp_negotiated *negotiated, struct segment *segment,
                      struct range range)
{
	if (segment->sack_count == SACK_BLOCKS - negotiated->timestamps)
		return;
	segment->sack[segment->sack_count].start = sequence_of(range.start, negotiated->peer_isn);
	segment->sack[segment->sack_count++].end = sequence_of(range.end, negotiated->peer_isn);
}

/* RFC 2018 4: the newest block first. The highest, which are mostly the next newest, follow. */
void reassembly_report(const struct tcp *tcp, struct segment *segment)
{
	const struct reassembly *queue = &tcp->receiver.reassembly;
	const struct range *ranges = queue->ranges.at;
	unsigned newest = 0;

	if (!tcp->negotiated.peer.sack)
		return;
	if (tcp->receiver.duplicate.start < tcp->receiver.duplicate.end)
		add_block(&tcp->negotiated, segment, tcp->receiver.duplicate);
	while (newest < queue->ranges.count && ranges[newest].end <= queue->newest)
		newest++;
	if (newest < queue->ranges.count)
		add_block(&tcp->negotiated, segment, ranges[newest]);
	for (unsigned i = queue->ranges.count; i-- > 0;)
		if (i != newest)
			add_block(&tcp->negotiated, segment, ranges[i]);
}
