#include "fwd/worker/dispatch.h"

#include <emmintrin.h>

#include "fwd/forward/bond.h"
#include "fwd/packet/checksum.h"

enum {
	SLICE = DISPATCH_SLICE,
	LINUX_BURST = 32,
};

static __rte_noinline void drop(struct worker *worker, unsigned port, enum reason reason,
                                struct rte_mbuf **packets, unsigned count)
{
	show(worker, (struct capture_point){.port = port, .reason = reason}, packets, count);
	if (unlikely(worker->sampler.pending != 0))
		sampler_note_drops(&worker->sampler, reason, packets, count);
	counter_add(&worker->counters[port].reasons[reason], count);
	rte_pktmbuf_free_bulk(packets, count);
}

static __rte_always_inline void transmit_on_port(struct worker *worker, unsigned to,
                                                 struct rte_mbuf **packets, unsigned count,
                                                 bool from_linux)
{
	struct port *port = &worker->ports[to];
	unsigned sent;

	if (unlikely(!port_is_running(port))) {
		drop(worker, to, DROP_PORT_DOWN, packets, count);
		return;
	}
	show(worker, (struct capture_point){.port = to, .leaving = true}, packets, count);
	sent = from_linux ? port_transmit_for_linux(port, worker->index, packets, count)
	                  : port_transmit(port, worker->index, packets, count);
	counter_add(&worker->counters[to].sent, sent);
	if (unlikely(sent < count))
		drop(worker, to, DROP_TX_FULL, &packets[sent], count - sent);
}

static void wake_punt_thread(struct worker *worker)
{
	worker->bulk.frames = 0;
	doorbell_ring(&worker->exchange->punt_bell);
}

/*
 * Wakes the punt thread, unless the frames look like part of a bulk transfer to a socket. More are
 * then likely to be in the ring, and the thread's writes are larger if it finds them all queued.
 */
static void announce_punts(struct worker *worker, enum punt_class class, unsigned count)
{
	const struct frame_queue *queue = &worker->exchange->to_linux[worker->index][class];

	if (class == CLASS_CONNECTION && count >= BULK_FRAMES_MIN &&
	    worker->bulk.frames + count < BULK_FRAMES_MAX &&
	    queue->written - queue->read < LARGE_QUEUE_BYTES / 2) {
		worker->bulk.frames += count;
		worker->bulk.has_grown = true;
	} else {
		wake_punt_thread(worker);
	}
}

void dispatch_follow_bulk(struct worker *worker)
{
	if (!worker->bulk.has_grown)
		wake_punt_thread(worker);
	worker->bulk.has_grown = false;
}

/* What is queued here is counted by the punt thread, once Linux has taken or refused it. */
static __rte_noinline void punt(struct worker *worker, unsigned from, enum reason reason,
                                struct rte_mbuf **packets, unsigned count)
{
	struct punt_exchange *exchange = worker->exchange;
	enum punt_class class = reasons[reason].class;
	struct frame_queue *queue = &exchange->to_linux[worker->index][class];
	unsigned admitted = policer_admit(&exchange->policers[from][class], worker->now, count);
	unsigned queued;

	for (queued = 0; queued < RTE_MIN(admitted, count); queued++) {
		const struct rte_mbuf *packet = packets[queued];
		struct queued_frame *frame = frame_queue_reserve(queue, packet->data_len);

		if (frame == NULL)
			break;
		*frame = (struct queued_frame){
			.length = packet->data_len, .port = from, .reason = reason};
		frame->sum = checksum_copy(frame->bytes, rte_pktmbuf_mtod(packet, const uint8_t *),
		                           frame->length);
		frame_queue_push(queue, frame);
		if (reason == PUNT_FLOW_REROUTED)
			(*rerouted_flow(packets[queued]))->gate |= GATE_TRIED;
	}
	if (queued > 0)
		announce_punts(worker, class, queued);
	show(worker, (struct capture_point){.port = from, .reason = reason}, packets, queued);
	rte_pktmbuf_free_bulk(packets, queued);
	drop(worker, from, punt_classes[class].excess, &packets[queued], count - queued);
}

static inline uint64_t sharing_verdict(const verdict_t verdicts[SLICE], verdict_t verdict)
{
	uint64_t mask = 0;

	for (unsigned at = 0; at < SLICE; at += sizeof(__m128i)) {
		__m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)&verdicts[at]),
		                              _mm_set1_epi8(verdict));

		mask |= (uint64_t)_mm_movemask_epi8(same) << at;
	}
	return mask;
}

static __rte_noinline void transmit_on_bond(struct worker *worker, unsigned from, unsigned to,
                                            struct rte_mbuf **packets, unsigned count)
{
	const struct iface_table *ifaces = &worker->forwarder.fib->ifaces;
	const _Atomic uint8_t *buckets = ifaces->buckets[to - PORTS_MAX];
	const struct iface *bond = iface_of_port(ifaces, to);
	uint8_t members[SLICE] = {0};

	if (unlikely(bond == NULL || bond->members == 0)) {
		drop(worker, from, DROP_PORT_DOWN, packets, count);
		return;
	}
	if (rte_is_power_of_2(bond->members)) {
		transmit_on_port(worker, __builtin_ctz(bond->members), packets, count, false);
		return;
	}
	if (bond->policy == BOND_LAYER3_4)
		bond_choose_each(buckets, BOND_LAYER3_4, packets, count, members);
	else
		bond_choose_each(buckets, bond->policy, packets, count, members);
	for (uint64_t pending = first_lanes(count); pending != 0;) {
		const uint8_t member = members[__builtin_ctzll(pending)];
		const uint64_t alike = sharing_verdict(members, member) & pending;
		struct rte_mbuf *group[SLICE];
		const unsigned size = worker->select(group, packets, count, alike);

		pending &= ~alike;
		if (likely(member != NO_MEMBER))
			transmit_on_port(worker, member, group, size, false);
		else
			drop(worker, from, DROP_PORT_DOWN, group, size);
	}
}

static __rte_always_inline void transmit(struct worker *worker, unsigned from, unsigned to,
                                         struct rte_mbuf **packets, unsigned count)
{
	if (likely(to < PORTS_MAX))
		transmit_on_port(worker, to, packets, count, false);
	else
		transmit_on_bond(worker, from, to, packets, count);
}

static inline void deliver(struct worker *worker, unsigned from, verdict_t verdict,
                           struct rte_mbuf **packets, unsigned count)
{
	if (likely(verdict_is_port(verdict)))
		transmit(worker, from, verdict, packets, count);
	else if (verdict == VERDICT_HELD)
		hold_packets(worker, from, packets, count);
	else if (reason_is_drop(reason_of_verdict(verdict)))
		drop(worker, from, reason_of_verdict(verdict), packets, count);
	else if (verdict == verdict_of_reason(PUNT_LOCAL) && worker->forwarder.claim != NULL)
		punt(worker, from, PUNT_LOCAL, packets, local_offer(worker, from, packets, count));
	else
		punt(worker, from, reason_of_verdict(verdict), packets, count);
}

/* Takes one verdict at a time, so no branch depends on a single packet. */
static __rte_noinline void dispatch_groups(struct worker *worker, unsigned from,
                                           struct rte_mbuf **packets,
                                           const verdict_t verdicts[SLICE], unsigned count)
{
	for (uint64_t pending = UINT64_MAX >> (SLICE - count); pending != 0;) {
		verdict_t verdict = verdicts[__builtin_ctzll(pending)];
		uint64_t members = sharing_verdict(verdicts, verdict) & pending;
		struct rte_mbuf *group[SLICE];

		pending &= ~members;
		deliver(worker, from, verdict, group,
		        worker->select(group, packets, count, members));
	}
}

void dispatch_slice(struct worker *worker, unsigned from, struct rte_mbuf **packets,
                    const verdict_t *verdicts, unsigned count)
{
	verdict_t first = verdicts[0];

	if (verdict_is_port(first) && ~sharing_verdict(verdicts, first) << (SLICE - count) == 0)
		transmit(worker, from, first, packets, count);
	else
		dispatch_groups(worker, from, packets, verdicts, count);
}

static enum reason copy_to_mbuf(const struct port *port, const struct queued_frame *frame,
                                struct rte_mbuf **packet)
{
	char *data;

	if (!port_is_running(port))
		return DROP_PORT_DOWN;
	*packet = rte_pktmbuf_alloc(port->pool);
	if (*packet == NULL)
		return DROP_NO_MBUF;
	data = rte_pktmbuf_append(*packet, frame->length);
	if (data == NULL) {
		rte_pktmbuf_free(*packet);
		return DROP_GIANT;
	}
	memcpy(data, frame->bytes, frame->length);
	return REASON_NONE;
}

void dispatch_copy(struct worker *worker, const struct queued_frame *frame)
{
	const verdict_t verdict = frame->reason;
	struct rte_mbuf *packet;
	enum reason reason = copy_to_mbuf(&worker->ports[frame->port], frame, &packet);

	if (reason != REASON_NONE)
		counter_add(&worker->counters[frame->port].reasons[reason], 1);
	else if (verdict_is_port(verdict))
		transmit(worker, frame->port, verdict, &packet, 1);
	else
		punt(worker, frame->port, reason_of_verdict(verdict), &packet, 1);
}

/* Counts a frame of Linux's for the VLAN and the macvlan that it came by. */
static void count_for_uppers(struct worker *worker, unsigned port, const struct rte_mbuf *packet)
{
	const struct iface_table *ifaces = &worker->forwarder.fib->ifaces;
	struct iface_counters *counters = forwarder_counters(&worker->forwarder);
	const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);
	const struct iface *iface = iface_of_port(ifaces, port);
	unsigned length = packet->data_len;

	iface = iface != NULL && length >= FRAME_IP ? iface_above_twin(ifaces, iface) : NULL;
	if (iface != NULL && length >= TAG_BYTES + FRAME_IP && frame_is_tagged(frame)) {
		length -= TAG_BYTES;
		iface = iface_of_vlan(ifaces, iface->port, frame_vlan(frame));
		if (iface != NULL)
			traffic_count(&counters[iface_id_of(iface)].sent, length);
	}
	if (iface == NULL || !iface->has_macvlans)
		return;
	iface = iface_of_macvlan(ifaces, iface, frame + MAC_BYTES);
	if (iface != NULL)
		traffic_count(&counters[iface_id_of(iface)].sent, length);
}

void dispatch_from_linux(struct worker *worker, unsigned port)
{
	struct frame_queue *queue = &worker->exchange->from_linux[port];
	struct rte_mbuf *packets[LINUX_BURST];
	unsigned count = 0;

	for (unsigned taken = 0; taken < LINUX_BURST; taken++) {
		const struct queued_frame *frame = frame_queue_peek(queue);
		enum reason reason;

		if (frame == NULL)
			break;
		counter_add(&worker->counters[port].from_linux, 1);
		reason = copy_to_mbuf(&worker->ports[port], frame, &packets[count]);
		if (reason == REASON_NONE)
			count_for_uppers(worker, port, packets[count++]);
		else
			counter_add(&worker->counters[port].reasons[reason], 1);
		frame_queue_pop(queue, frame);
	}
	transmit_on_port(worker, port, packets, count, true);
	atomic_store_explicit(&worker->exchange->sent[port].position, queue->read,
	                      memory_order_release);
}
