#include "fwd/punt/punt_thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/linux/priority.h"
#include "fwd/punt/resets.h"

enum {
	TAKEN_PER_TURN = 128, /* frames from a twin, of Linux's own */
	TAKEN_PER_GIVEN =
		8, /* and more for each that it was given, which may come back in fragments */
	BACKLOG_WAIT_MS = 1,
};

static bool hand_over(struct punt_thread *punt, const struct queued_frame *frame,
                      const struct twin_write *write)
{
	if (reason_is_reply(frame->reason))
		return raw_output_send(&punt->raw_output, frame->bytes, frame->length,
		                       punt->twins[frame->port].ifindex);
	if (frame->reason == PUNT_FLOW_RESET)
		reset_prepare(&punt->netfilter, frame->bytes, frame->length);
	return twin_io_write(&punt->ios[frame->port], write);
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

/* Writes the batch's oldest frame and all that can be merged with it. Returns how many frames. */
static unsigned write_next(struct punt_thread *punt, struct merge_batch *batch)
{
	const struct queued_frame *first = batch->frames[__builtin_ctzll(batch->pending)].frame;
	struct port_counters *counters = &punt->counters[first->port];
	struct twin_write write;
	unsigned count = 0;
	bool is_taken;

	merge_next(batch, &write);
	is_taken = hand_over(punt, first, &write);
	for (uint64_t rest = write.members; rest != 0; rest &= rest - 1, count++) {
		const enum reason reason = batch->frames[__builtin_ctzll(rest)].frame->reason;

		counter_add(&counters->reasons[is_taken ? reason : DROP_TWIN_REFUSED], 1);
	}
	counter_add(&counters->merged, is_taken ? count - 1 : 0);
	if (count >= BULK_FRAMES_MIN)
		punt->likely_readable |= UINT64_C(1) << first->port;
	return count;
}

/* Frees the room, in the batch and in the queue, of the frames before the oldest pending one. */
static void pop_written(struct merge_batch *batch, struct frame_queue *queue)
{
	const unsigned count =
		batch->pending != 0 ? (unsigned)__builtin_ctzll(batch->pending) : batch->count;

	for (unsigned i = 0; i < count; i++)
		frame_queue_pop(queue, batch->frames[i].frame);
	merge_forget(batch, count);
}

/*
 * Gives Linux one batch from a worker's queue, and returns how many frames. A bulk transfer to a
 * socket refills its batch after each large write. That keeps the next write from being cut short
 * by the batch's end, and lets one look at the twins fetch the ACKs for several.
 */
static unsigned give_to_linux(struct punt_thread *punt, unsigned worker, enum punt_class class)
{
	struct frame_queue *queue = &punt->exchange->to_linux[worker][class];
	uint32_t position = queue->read, end = readable_end(punt, worker, class);
	struct merge_batch batch;
	unsigned given = 0;
	bool may_fill = true;

	batch.count = batch.pending = 0;
	for (;;) {
		unsigned written;

		while (may_fill && batch.count < MERGE_BATCH && position != end) {
			const struct queued_frame *frame = frame_queue_step(queue, &position, end);

			merge_add(&batch, frame, punt->ios[frame->port].merges);
		}
		if (batch.pending == 0)
			return given;
		written = write_next(punt, &batch);
		given += written;
		pop_written(&batch, queue);
		may_fill = class == CLASS_CONNECTION && written >= BULK_FRAMES_MIN &&
		           given < BULK_FRAMES_MAX;
		if (may_fill)
			end = readable_end(punt, worker, class);
	}
}

/* Returns whether the twin has no more. */
static bool take_from_linux(struct punt_thread *punt, unsigned port, unsigned most)
{
	bool is_empty;

	if (twin_io_read(&punt->ios[port], &punt->exchange->from_linux[port], port, most,
	                 &is_empty) > 0)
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
	bool is_cutting = false;
	int timeout = -1;

	for (unsigned port = 0; port < exchange->ports; port++) {
		bool has_room =
			frame_queue_reserve(&exchange->from_linux[port], QUEUED_FRAME_MAX) != NULL;

		/* While a worker is behind, Linux's frames wait in the twin's own queue. */
		waits[port] =
			(struct pollfd){.fd = has_room ? punt->ios[port].fd : -1, .events = POLLIN};
		if (!has_room)
			timeout = BACKLOG_WAIT_MS;
		is_cutting |= has_room && cutter_has_more(&punt->ios[port].cutter);
	}
	*bell = (struct pollfd){.fd = exchange->punt_bell.fd, .events = POLLIN};
	doorbell_arm(&exchange->punt_bell);
	if (is_cutting || has_punts(exchange) || has_flushes(punt, timeout > 0) || punt->stopping)
		timeout = 0;
	poll(waits, exchange->ports + 1, timeout);
	doorbell_disarm(&exchange->punt_bell, bell->revents != 0);
}

/* Each class has a bounded part of a turn, so one that has no rate takes what the others leave. */
static void take_turn(struct punt_thread *punt, const struct pollfd *waits)
{
	struct punt_exchange *exchange = punt->exchange;
	uint64_t awaited = 0, emptied = 0;
	unsigned given = 0;

	punt->likely_readable = 0;
	for (int class = 0; class < PUNT_CLASSES; class ++) {
		for (unsigned worker = 0; worker < exchange->workers; worker++)
			given += give_to_linux(punt, worker, class);
	}
	for (unsigned worker = 0; worker < exchange->workers; worker++)
		awaited |= advance_flush(punt, worker);
	/* All that was given may come back by one twin, whose queue would otherwise overflow. */
	for (unsigned port = 0; port < exchange->ports; port++) {
		if ((waits[port].revents != 0 || (awaited | punt->likely_readable) >> port & 1 ||
		     cutter_has_more(&punt->ios[port].cutter)) &&
		    take_from_linux(punt, port, TAKEN_PER_TURN + TAKEN_PER_GIVEN * given))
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

void punt_thread_follow_gro(struct punt_thread *punt)
{
	for (unsigned port = 0; punt->ios != NULL && port < punt->exchange->ports; port++)
		punt->ios[port].merges =
			punt->ios[port].has_header &&
			twin_has_gro(&punt->twins[port], punt->raw_output.fds[IPV4]);
}

static void release(struct punt_thread *punt)
{
	raw_output_close(&punt->raw_output);
	netlink_close(&punt->netfilter);
	free(punt->ios);
	punt->ios = NULL;
}

int punt_thread_start(struct punt_thread *punt, struct punt_exchange *exchange,
                      const struct netns *netns, const struct twin *twins, struct error *error)
{
	int result;

	punt->exchange = exchange;
	punt->twins = twins;
	punt->ios = calloc(exchange->ports, sizeof(*punt->ios));
	if (punt->ios == NULL)
		return error_set(
			error, ENOMEM,
			"cannot start the punt thread: out of memory\n  raise the limit on memory");
	raw_output_open(&punt->raw_output, netns);
	netlink_open(&punt->netfilter, netns, NETLINK_NETFILTER);
	for (unsigned port = 0; port < exchange->ports; port++) {
		punt->ios[port].fd = twins[port].fd;
		punt->ios[port].has_header = twins[port].has_vnet_header;
	}
	punt_thread_follow_gro(punt);
	sem_init(&punt->running, 0, 0);
	result = pthread_create(&punt->thread, NULL, run, punt);
	if (result != 0) {
		release(punt);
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
	release(punt);
	punt->started = false;
}
