/*
 * Copies of frames on their way from one thread to one other. Since they are copies, Linux's
 * traffic holds no mbuf, and the punt thread shares no pool with the workers.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	FRAME_QUEUE_BYTES = 512 << 10,
	LARGE_QUEUE_BYTES =
		2 << 20, /* a ring of 1024 full frames, which a tick may bring at once */
	QUEUED_FRAME_MAX = 10 << 10, /* more than any mbuf holds */
};

struct queued_frame {
	uint16_t length;
	uint8_t port;
	uint8_t reason;
	uint16_t sum; /* of all its bytes, by checksum_copy(); only on the way to Linux */
	uint8_t bytes[];
};

/* A frame that starts near the end of a queue's space runs on into this much behind it. */
#define QUEUE_SPARE_BYTES (sizeof(struct queued_frame) + QUEUED_FRAME_MAX)

struct large_queue_space {
	_Alignas(64) uint8_t bytes[LARGE_QUEUE_BYTES + QUEUE_SPARE_BYTES];
};

/* Zeroed, it is empty. */
struct frame_queue {
	struct large_queue_space
		*large; /* used in place of `space`, if set before the first frame */
	_Alignas(64) _Atomic uint32_t written;
	_Alignas(64) _Atomic uint32_t read;
	_Alignas(64) uint8_t space[FRAME_QUEUE_BYTES + QUEUE_SPARE_BYTES];
};

/* The writer fills in the frame, with at most `length` bytes, then pushes it. NULL if full. */
struct queued_frame *frame_queue_reserve(struct frame_queue *queue, unsigned length);
void frame_queue_push(struct frame_queue *queue, const struct queued_frame *frame);

/* The reader uses the oldest frame in place, then pops it. NULL if empty. */
const struct queued_frame *frame_queue_peek(const struct frame_queue *queue);
void frame_queue_pop(struct frame_queue *queue, const struct queued_frame *frame);

/* To use several at once, the reader steps a position from `read` to an `end`, at most `written`.
 */
const struct queued_frame *frame_queue_step(const struct frame_queue *queue, uint32_t *position,
                                            uint32_t end);

static inline bool frame_queue_is_empty(const struct frame_queue *queue)
{
	return atomic_load_explicit(&queue->written, memory_order_acquire) ==
	       atomic_load_explicit(&queue->read, memory_order_relaxed);
}
