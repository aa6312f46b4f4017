#include "fwd/punt/punt_thread.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "fwd/linux/priority.h"

enum {
	TURN = 16, /* frames from one queue before the next has its turn */
	BACKLOG_WAIT_MS = 1,
};

static bool hand_over(const struct punt_thread *punt, const struct queued_frame *frame)
{
	if (reason_is_reply(frame->reason))
		return raw_output_send(&punt->raw_output, frame->bytes, frame->length,
		                       punt->twins[frame->port].ifindex);
	return write(punt->twin_fds[frame->port], frame->bytes, frame->length) > 0;
}

static void give_to_linux(struct punt_thread *punt, struct frame_queue *queue)
{
	for (unsigned count = 0; count < TURN; count++) {
		const struct queued_frame *frame = frame_queue_peek(queue);
		enum reason reason;

		if (frame == NULL)
			return;
		reason = hand_over(punt, frame) ? frame->reason : DROP_TWIN_REFUSED;
		counter_add(&punt->counters[frame->port].reasons[reason], 1);
		frame_queue_pop(queue, frame);
	}
}

static void take_from_linux(struct punt_thread *punt, unsigned port)
{
	struct frame_queue *queue = &punt->exchange->from_linux[port];

	for (unsigned count = 0; count < TURN; count++) {
		struct queued_frame *frame = frame_queue_reserve(queue, QUEUED_FRAME_MAX);
		/*
		 * A frame cut short here is still too long for any mbuf, and is dropped as a giant.
		 */
		ssize_t length =
			frame != NULL ? read(punt->twin_fds[port], frame->bytes, QUEUED_FRAME_MAX)
				      : 0;

		if (length < 0 && errno == EBADFD)
			punt->twin_fds[port] = -1;
		if (length <= 0)
			break;
		*frame = (struct queued_frame){.length = length, .port = port};
		frame_queue_push(queue, frame);
	}
	doorbell_ring(punt->exchange->sender_bells[port]);
}

static bool has_punts(const struct punt_exchange *exchange)
{
	for (unsigned worker = 0; worker < exchange->workers; worker++) {
		for (int class = 0; class < PUNT_CLASSES; class ++) {
			if (!frame_queue_is_empty(&exchange->to_linux[worker][class]))
				return true;
		}
	}
	return false;
}

/* Leaves a result for each twin in `waits`, which has room for the doorbell after them. */
static void await_work(struct punt_thread *punt, struct pollfd *waits)
{
	struct punt_exchange *exchange = punt->exchange;
	struct pollfd *bell = &waits[exchange->ports];
	int timeout = -1;

	for (unsigned port = 0; port < exchange->ports; port++) {
		bool has_room =
			frame_queue_reserve(&exchange->from_linux[port], QUEUED_FRAME_MAX) != NULL;

		/* While a worker is behind, Linux's frames wait in the twin's own queue. */
		waits[port] = (struct pollfd){.fd = has_room ? punt->twin_fds[port] : -1,
		                              .events = POLLIN};
		if (!has_room)
			timeout = BACKLOG_WAIT_MS;
	}
	*bell = (struct pollfd){.fd = exchange->punt_bell.fd, .events = POLLIN};
	doorbell_arm(&exchange->punt_bell);
	poll(waits, exchange->ports + 1, has_punts(exchange) || punt->stopping ? 0 : timeout);
	doorbell_disarm(&exchange->punt_bell, bell->revents != 0);
}

static void *run(void *argument)
{
	struct punt_thread *punt = argument;
	struct punt_exchange *exchange = punt->exchange;
	struct pollfd waits[PORTS_MAX + 1] = {0};

	priority_raise(NICENESS_PUNT);
	sem_post(&punt->running);
	while (!punt->stopping) {
		await_work(punt, waits);
		for (int class = 0; class < PUNT_CLASSES; class ++) {
			for (unsigned worker = 0; worker < exchange->workers; worker++)
				give_to_linux(punt, &exchange->to_linux[worker][class]);
		}
		for (unsigned port = 0; port < exchange->ports; port++) {
			if (waits[port].revents != 0)
				take_from_linux(punt, port);
		}
	}
	return NULL;
}

int punt_thread_start(struct punt_thread *punt, struct punt_exchange *exchange,
                      const struct netns *netns, const struct twin *twins, struct error *error)
{
	int result;

	punt->exchange = exchange;
	punt->twins = twins;
	raw_output_open(&punt->raw_output, netns);
	for (unsigned port = 0; port < exchange->ports; port++)
		punt->twin_fds[port] = twins[port].fd;
	sem_init(&punt->running, 0, 0);
	result = pthread_create(&punt->thread, NULL, run, punt);
	if (result != 0) {
		raw_output_close(&punt->raw_output);
		return error_set(error, result,
		                 "cannot start the punt thread: %s\n  raise the limit on threads",
		                 strerror(result));
	}
	/* Wait until the thread has raised its priority, which fwd soon gives up the right to. */
	while (sem_wait(&punt->running) != 0)
		continue;
	pthread_setname_np(punt->thread, "fwd-punt");
	punt->started = true;
	return 0;
}

void punt_thread_stop(struct punt_thread *punt)
{
	if (!punt->started)
		return;
	punt->stopping = true;
	doorbell_ring(&punt->exchange->punt_bell);
	pthread_join(punt->thread, NULL);
	raw_output_close(&punt->raw_output);
	punt->started = false;
}
