#include <criterion/criterion.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "fwd/punt/frame_queue.h"
#include "support/random.h"

enum {
	FRAMES = 20000
};

static void *write_frames(void *queue)
{
	struct random random = random_seeded(5);

	for (unsigned i = 0; i < FRAMES; i++) {
		unsigned length = 1 + random_below(&random, QUEUED_FRAME_MAX);
		struct queued_frame *frame;

		while ((frame = frame_queue_reserve(queue, length)) == NULL)
			sched_yield();
		frame->length = length;
		memset(frame->bytes, i, length);
		frame_queue_push(queue, frame);
	}
	return NULL;
}

Test(frame_queue, frames_of_any_size_cross_threads_intact_also_where_the_positions_wrap)
{
	static struct frame_queue queue = {.written = -1000000, .read = -1000000};
	struct random random = random_seeded(5);
	uint8_t expected[QUEUED_FRAME_MAX];
	pthread_t writer;

	cr_assert_eq(pthread_create(&writer, NULL, write_frames, &queue), 0);
	for (unsigned i = 0; i < FRAMES; i++) {
		unsigned length = 1 + random_below(&random, QUEUED_FRAME_MAX);
		const struct queued_frame *frame;

		while ((frame = frame_queue_peek(&queue)) == NULL)
			sched_yield();
		if (frame->length != length ||
		    memcmp(frame->bytes, memset(expected, i, length), length) != 0)
			cr_assert_fail("frame %u is damaged", i);
		frame_queue_pop(&queue, frame);
	}
	pthread_join(writer, NULL);
	cr_assert(frame_queue_is_empty(&queue));
}
