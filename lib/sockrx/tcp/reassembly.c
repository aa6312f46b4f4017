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
	socket_pin(socket, -1);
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
	socket_pin(socket, 1);
}

/* Makes the range that holds `position` the newest, and forgets ranges that have gone. */
static void note_recent(struct reassembly *queue, int64_t position)
{
	unsigned newest = ranges_find(&queue->ranges, position), count = 1;
	int64_t recent[RECENT_BLOCKS] = {position};

	for (unsigned i = 0; i < queue->recent_count && count < RECENT_BLOCKS; i++) {
		unsigned range = ranges_find(&queue->ranges, queue->recent[i]);

		if (range != newest && range != queue->ranges.count)
			recent[count++] = queue->recent[i];
	}
	memcpy(queue->recent, recent, sizeof(recent));
	queue->recent_count = count;
}

/* A short queue needs only its listener's leave, as the peer's other connections may be stalled. */
static bool has_room(const struct sockrx_socket *socket)
{
	uint32_t held = socket->tcp.receiver.reassembly.mbufs, limit = socket->worker->mbuf_limit;

	if (held < SPARE_MBUFS)
		return share_listener_room(&socket->mbuf_share, limit) > 0;
	return held < SPARE_MBUFS + socket->rcvbuf / BYTES_PER_MBUF &&
	       share_allows(&socket->mbuf_share, limit);
}

void reassembly_add(struct sockrx_socket *socket, struct rte_mbuf *mbuf, int64_t start)
{
	struct reassembly *queue = &socket->tcp.receiver.reassembly;
	int64_t end = start + mbuf->data_len;
	struct range gap = ranges_first_gap(&queue->ranges, start, end);

	if (gap.start == gap.end) {
		note_recent(queue, start);
		socket_count(socket, SOCKRX_DROP_DUPLICATE);
	} else if (!has_room(socket) || !ranges_add(&queue->ranges, start, end)) {
		socket_count(socket, SOCKRX_DROP_REASSEMBLY);
	} else {
		note_recent(queue, start);
		insert(socket, mbuf, start, (struct range){gap.start, end});
		return;
	}
	mbuf_batch_add(&socket->worker->to_free, mbuf);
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
	queue->recent_count = 0;
}

static void add_block(const struct tcp *tcp, struct segment *segment, struct range range)
{
	uint32_t isn = tcp->negotiated.peer_isn;

	/* The option takes the place of payload, which the narrowest routes leave little room for.
	 */
	if (segment->sack_count == SACK_BLOCKS - tcp->negotiated.timestamps ||
	    4 + 8 * (segment->sack_count + 1U) > tcp->sender.mss)
		return;
	segment->sack[segment->sack_count].start = sequence_of(range.start, isn);
	segment->sack[segment->sack_count++].end = sequence_of(range.end, isn);
}

/* Adds the range with this index, unless there is none or it has a bit in `added`. */
static void add_range(const struct tcp *tcp, struct segment *segment, unsigned index,
                      uint64_t *added)
{
	const struct ranges *ranges = &tcp->receiver.reassembly.ranges;

	if (index == ranges->count || *added >> index & 1)
		return;
	*added |= UINT64_C(1) << index;
	add_block(tcp, segment, ranges->at[index]);
}

/*
 * RFC 2883 4: a duplicate goes first, and then the block around it. RFC 2018 4: the blocks that
 * grew last follow, newest first. Any room that is left goes to the highest.
 */
void reassembly_report(const struct tcp *tcp, struct segment *segment)
{
	const struct reassembly *queue = &tcp->receiver.reassembly;
	struct range duplicate = tcp->receiver.duplicate;
	uint64_t added = 0;

	_Static_assert(RANGES_MAX <= 64, "`added` has a bit for each range");
	if (!tcp->negotiated.peer.sack)
		return;
	if (duplicate.start < duplicate.end) {
		add_block(tcp, segment, duplicate);
		add_range(tcp, segment, ranges_find(&queue->ranges, duplicate.start), &added);
	}
	for (unsigned i = 0; i < queue->recent_count && queue->ranges.count; i++)
		add_range(tcp, segment, ranges_find(&queue->ranges, queue->recent[i]), &added);
	for (unsigned i = queue->ranges.count; i-- > 0;)
		add_range(tcp, segment, i, &added);
}
