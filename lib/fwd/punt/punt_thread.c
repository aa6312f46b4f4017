#include "fwd/punt/punt_thread.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "fwd/linux/priority.h"
#include "fwd/punt/resets.h"

enum {
	TURN = 16, /* frames from one queue before the next has its turn */
	BACKLOG_WAIT_MS = 1,
};

static bool hand_over(struct punt_thread *punt, const struct queued_frame *frame)
{
	if (reason_is_reply(frame->reason))
		return raw_output_send(&punt->raw_output, frame->bytes, frame->length,
		                       punt->twins[frame->port].ifindex);
	if (frame->reason == PUNT_FLOW_RESET)
		reset_prepare(&punt->netfilter, frame->bytes, frame->length);
	return write(punt->twin_fds[frame->port], frame->bytes, frame->length) > 0;
}

static bool has_reached(const struct frame_queue *queue, uint32_t end)
{
	return (int32_t)(end - queue->read) <= 0;
}

/*
 * How far a worker's queue may be read now. Replies that came before fwd knew of their connection
 * are in other classes, and those that follow must not overtake them.
 */
static uint32_t readable_end(struct punt_thread *punt, unsigned worker, enum punt_class class)
{
	const struct frame_queue *queues = punt->exchange->to_linux[worker];
	struct reply_barrier *barrier = &punt->barriers[worker];

	if (class != CLASS_FIRST_REPLY)
		return queues[class].written;
	if (has_reached(&queues[class], barrier->replies)) {
		barrier->replies = queues[class].written;
		barrier->local = queues[CLASS_LOCAL].written;
		barrier->new_flows = queues[CLASS_NEW_FLOW].written;
	}
	return has_reached(&queues[CLASS_LOCAL], barrier->local) &&
	                       has_reached(&queues[CLASS_NEW_FLOW], barrier->new_flows)
	               ? barrier->replies
	               : queues[class].read;
}

/* Returns how many. */
static unsigned give_to_linux(struct punt_thread *punt, struct frame_queue *queue, uint32_t end)
{
	for (unsigned count = 0; count < TURN; count++) {
		const struct queued_frame *frame = frame_queue_peek(queue);
		enum reason reason;

		if (has_reached(queue, end))
			return count;
		reason = hand_over(punt, frame) ? frame->reason : DROP_TWIN_REFUSED;
		counter_add(&punt->counters[frame->port].reasons[reason], 1);
		frame_queue_pop(queue, frame);
	}
	return TURN;
}

/* Returns whether the twin has no more. */
static bool take_from_linux(struct punt_thread *punt, unsigned port, unsigned most)
{
	struct frame_queue *queue = &punt->exchange->from_linux[port];
	bool is_empty = false;
	unsigned count;

	for (count = 0; count < most; count++) {
		struct queued_frame *frame = frame_queue_reserve(queue, QUEUED_FRAME_MAX);
		/*
		 * A frame cut short here is still too long for any mbuf, and is dropped as a giant.
		 */
		ssize_t length =
			frame != NULL ? read(punt->twin_fds[port], frame->bytes, QUEUED_FRAME_MAX)
				      : 0;

		if (length < 0 && errno == EBADFD)
			punt->twin_fds[port] = -1;
		is_empty = length < 0;
		if (length <= 0)
			break;
		*frame = (struct queued_frame){.length = length, .port = port};
		frame_queue_push(queue, frame);
	}
	if (count > 0)
		doorbell_ring(punt->exchange->sender_bells[port]);
	return is_empty;
}

/* Returns the twins that the worker's flush waits for. */
static uint64_t advance_flush(struct punt_thread *punt, unsigned worker)
{
	const struct frame_queue *queues = punt->exchange->to_linux[worker];
	struct flush_progress *progress = &punt->flushes[worker];
	const struct punt_flush *flush = &punt->exchange->flushes[worker];
	const uint32_t asked = flush->asked;

	if (asked == flush->done)
		return 0;
	if (asked != progress->asked) {
		*progress = (struct flush_progress){.asked = asked};
		for (int class = 0; class < PUNT_CLASSES; class ++)
			progress->ends[class] = queues[class].written;
	}
	if (progress->is_given)
		return progress->unread;
	for (int class = 0; class < PUNT_CLASSES; class ++) {
		if (!has_reached(&queues[class], progress->ends[class]))
			return 0;
	}
	progress->is_given = true;
	progress->unread = (UINT64_C(1) << punt->exchange->ports) - 1;
	return progress->unread;
}

static void end_flush(struct punt_thread *punt, unsigned worker, uint64_t emptied)
{
	struct flush_progress *progress = &punt->flushes[worker];
	struct punt_flush *flush = &punt->exchange->flushes[worker];

	progress->unread &= ~emptied;
	if (!progress->is_given || progress->unread != 0)
		return;
	progress->is_given = false;
	flush->done = progress->asked;
	doorbell_ring(flush->bell);
}

/* While a worker is behind with Linux's frames, a flush that has begun cannot get on. */
static bool has_flushes(const struct punt_thread *punt, bool has_backlog)
{
	for (unsigned worker = 0; worker < punt->exchange->workers; worker++) {
		const struct punt_flush *flush = &punt->exchange->flushes[worker];

		if (flush->asked != (has_backlog ? punt->flushes[worker].asked : flush->done))
			return true;
	}
	return false;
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
	if (has_punts(exchange) || has_flushes(punt, timeout > 0) || punt->stopping)
		timeout = 0;
	poll(waits, exchange->ports + 1, timeout);
	doorbell_disarm(&exchange->punt_bell, bell->revents != 0);
}

static void take_turn(struct punt_thread *punt, const struct pollfd *waits)
{
	struct punt_exchange *exchange = punt->exchange;
	uint64_t awaited = 0, emptied = 0;
	unsigned given = 0;

	for (int class = 0; class < PUNT_CLASSES; class ++) {
		for (unsigned worker = 0; worker < exchange->workers; worker++)
			given += give_to_linux(punt, &exchange->to_linux[worker][class],
			                       readable_end(punt, worker, class));
	}
	for (unsigned worker = 0; worker < exchange->workers; worker++)
		awaited |= advance_flush(punt, worker);
	/* All that was given may come back by one twin, whose queue would otherwise overflow. */
	for (unsigned port = 0; port < exchange->ports; port++) {
		if ((waits[port].revents != 0 || awaited >> port & 1) &&
		    take_from_linux(punt, port, TURN + given))
			emptied |= UINT64_C(1) << port;
	}
	for (unsigned worker = 0; awaited != 0 && worker < exchange->workers; worker++)
		end_flush(punt, worker, emptied);
}

static void *run(void *argument)
{
	struct punt_thread *punt = argument;
	struct pollfd waits[PORTS_MAX + 1] = {0};

	priority_raise(NICENESS_PUNT);
	sem_post(&punt->running);
	while (!punt->stopping) {
		await_work(punt, waits);
		take_turn(punt, waits);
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
	netlink_open(&punt->netfilter, netns, NETLINK_NETFILTER);
	for (unsigned port = 0; port < exchange->ports; port++)
		punt->twin_fds[port] = twins[port].fd;
	sem_init(&punt->running, 0, 0);
	result = pthread_create(&punt->thread, NULL, run, punt);
	if (result != 0) {
		raw_output_close(&punt->raw_output);
		netlink_close(&punt->netfilter);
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
	netlink_close(&punt->netfilter);
	punt->started = false;
}
