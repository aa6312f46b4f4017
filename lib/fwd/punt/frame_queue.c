#include "fwd/punt/frame_queue.h"

#include <stddef.h>

enum {
	PREFETCH_STEPS = 6,
	CACHE_LINE = 64,
};

static uint32_t footprint(unsigned length)
{
	return (sizeof(struct queued_frame) + length + 7) & ~7u;
}

static struct queued_frame *frame_at(const struct frame_queue *queue, uint32_t position)
{
	return (struct queued_frame *)(queue->large != NULL
	                                       ? &queue->large->bytes[position % LARGE_QUEUE_BYTES]
	                                       : &queue->space[position % FRAME_QUEUE_BYTES]);
}

static void advance(_Atomic uint32_t *position, const struct queued_frame *frame)
{
	uint32_t old = atomic_load_explicit(position, memory_order_relaxed);

	atomic_store_explicit(position, old + footprint(frame->length), memory_order_release);
}

struct queued_frame *frame_queue_reserve(struct frame_queue *queue, unsigned length)
{
	uint32_t written = atomic_load_explicit(&queue->written, memory_order_relaxed);
	uint32_t used = written - atomic_load_explicit(&queue->read, memory_order_acquire);

	if (length > QUEUED_FRAME_MAX ||
	    used + footprint(length) >
	            (queue->large != NULL ? LARGE_QUEUE_BYTES : FRAME_QUEUE_BYTES))
		return NULL;
	return frame_at(queue, written);
}

void frame_queue_push(struct frame_queue *queue, const struct queued_frame *frame)
{
	advance(&queue->written, frame);
}

const struct queued_frame *frame_queue_peek(const struct frame_queue *queue)
{
	uint32_t read = atomic_load_explicit(&queue->read, memory_order_relaxed);

	if (frame_queue_is_empty(queue))
		return NULL;
	return frame_at(queue, read);
}

void frame_queue_pop(struct frame_queue *queue, const struct queued_frame *frame)
{
	advance(&queue->read, frame);
}

const struct queued_frame *frame_queue_step(const struct frame_queue *queue, uint32_t *position,
                                            uint32_t end)
{
	const struct queued_frame *frame = frame_at(queue, *position);
	const uint32_t step = footprint(frame->length), ahead = PREFETCH_STEPS * step;

	/* Only a frame tells where the next lies, so fetch later headers on a guess of equal sizes.
	 */
	if (ahead < end - *position) {
		const uint8_t *later = (const uint8_t *)frame_at(queue, *position + ahead);

		__builtin_prefetch(later);
		__builtin_prefetch(later + CACHE_LINE);
	}
	*position += step;
	return frame;
}
