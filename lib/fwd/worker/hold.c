#include "fwd/worker/hold.h"

#include "fwd/base/clock.h"
#include "fwd/worker/dispatch.h"

#define PATIENCE (250 * NANOSECONDS_PER_MILLISECOND)

static struct frame_queue *queue_of(const struct worker *worker, uint8_t ticket)
{
	return &worker->exchange->held[worker->index][ticket % 2];
}

static void release(struct worker *worker, uint8_t ticket)
{
	struct frame_queue *queue = queue_of(worker, ticket);

	for (const struct queued_frame *frame; (frame = frame_queue_peek(queue)) != NULL;
	     frame_queue_pop(queue, frame))
		dispatch_copy(worker, frame);
}

void hold_packets(struct worker *worker, unsigned from, struct rte_mbuf **packets, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		const struct held_note note = *held_note(packets[i]);
		struct frame_queue *queue = queue_of(worker, note.ticket);
		const uint16_t length = packets[i]->data_len;
		struct queued_frame *frame = frame_queue_reserve(queue, length);

		if (frame == NULL) {
			release(worker, note.ticket);
			frame = frame_queue_reserve(queue, length);
		}
		*frame = (struct queued_frame){
			.length = length, .port = from, .reason = note.verdict};
		memcpy(frame->bytes, rte_pktmbuf_mtod(packets[i], const void *), length);
		frame_queue_push(queue, frame);
	}
	rte_pktmbuf_free_bulk(packets, count);
	if (worker->hold.phase == HOLD_IDLE)
		worker->hold.phase = HOLD_WANTED;
}

bool hold_is_due(const struct worker *worker)
{
	const struct punt_flush *flush = &worker->exchange->flushes[worker->index];

	return worker->hold.phase != HOLD_IDLE &&
	       (worker->hold.phase != HOLD_FLUSHING || flush->done == flush->asked ||
	        worker->now >= worker->hold.deadline);
}

static void seal(struct worker *worker)
{
	worker->forwarder.tickets.open++;
	worker->forwarder.tickets.waiting = 2;
	worker->hold.phase = HOLD_FLUSHING;
	worker->hold.deadline = worker->now + PATIENCE;
	worker->exchange->flushes[worker->index].asked++;
	doorbell_ring(&worker->exchange->punt_bell);
}

static bool is_all_sent(const struct worker *worker)
{
	for (unsigned port = 0; port < worker->exchange->ports; port++) {
		if ((int32_t)(worker->hold.ends[port] - worker->exchange->sent[port].position) > 0)
			return false;
	}
	return true;
}

bool hold_step(struct worker *worker)
{
	struct hold_tickets *tickets = &worker->forwarder.tickets;
	struct hold *hold = &worker->hold;

	if (!hold_is_due(worker))
		return false;
	if (hold->phase == HOLD_FLUSHING) {
		for (unsigned port = 0; port < worker->exchange->ports; port++)
			hold->ends[port] = worker->exchange->from_linux[port].written;
		hold->phase = HOLD_SENDING;
	}
	if (hold->phase == HOLD_SENDING) {
		if (!is_all_sent(worker) && worker->now < hold->deadline)
			return true;
		release(worker, tickets->open - 1);
		tickets->waiting = 1;
		hold->phase = HOLD_IDLE;
	}
	if (!frame_queue_is_empty(queue_of(worker, tickets->open)))
		seal(worker);
	return true;
}
