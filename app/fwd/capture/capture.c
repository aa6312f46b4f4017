#include "capture/capture.h"

#include <sys/mman.h>

#include "fwd/base/clock.h"

_Static_assert(sizeof(struct capture_record) + CAPTURE_SNAPLEN_MAX <= QUEUED_FRAME_MAX,
               "a record and its frame travel as one queued frame");

struct capture_lane {
	struct frame_queue queue;
	_Alignas(64) counter_t lost; /* since the worker's last record */
};

struct capture {
	struct control_stream stream;
	struct captures *captures;
	struct capture_selection selection;
	enum {
		PHASE_RUNNING,
		PHASE_STOPPING, /* workers may still write, until `token` has passed */
		PHASE_ENDED
	} phase;
	uint64_t token;
	unsigned slot, lane_count;
	struct capture_lane lanes[];
};

static enum capture_event point_of(struct capture_point point)
{
	if (point.reason == REASON_NONE)
		return point.leaving ? CAPTURE_OUT : CAPTURE_IN;
	return reason_is_drop(point.reason) ? CAPTURE_DROPPED : CAPTURE_PUNTED;
}

static uint64_t time_of_day(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

static void record_packets(const struct capture_selection *selection, struct capture_lane *lane,
                           struct capture_point point, struct rte_mbuf *const *packets,
                           unsigned count)
{
	struct capture_record record = {
		.point = point_of(point), .port = point.port, .reason = point.reason};

	for (unsigned i = 0; i < count; i++) {
		const struct rte_mbuf *packet = packets[i];
		struct queued_frame *frame;
		const void *bytes;
		uint8_t *copy;

		if (!selection_matches(selection, point, packet))
			continue;
		record.captured = RTE_MIN(packet->pkt_len, selection->snaplen);
		frame = frame_queue_reserve(&lane->queue, sizeof(record) + record.captured);
		if (frame == NULL) {
			counter_add(&lane->lost, 1);
			continue;
		}
		record.time = record.time ?: time_of_day();
		record.length = packet->pkt_len;
		record.rule_slot = point.reason == DROP_FIREWALL ? dropping_slot(packet) : NO_SLOT;
		record.lost = atomic_load_explicit(&lane->lost, memory_order_relaxed);
		atomic_store_explicit(&lane->lost, 0, memory_order_relaxed);
		frame->length = sizeof(record) + record.captured;
		copy = mempcpy(frame->bytes, &record, sizeof(record));
		bytes = rte_pktmbuf_read(packet, 0, record.captured, copy);
		if (bytes != copy)
			memcpy(copy, bytes, record.captured);
		frame_queue_push(&lane->queue, frame);
	}
}

static void see(struct observer *observer, unsigned worker, struct capture_point point,
                struct rte_mbuf *const *packets, unsigned count)
{
	struct captures *captures = container_of(observer, struct captures, observer);

	for (unsigned slot = 0; slot < CAPTURES_MAX; slot++) {
		struct capture *capture =
			atomic_load_explicit(&captures->running[slot], memory_order_acquire);

		if (capture != NULL && selection_covers(&capture->selection, point))
			record_packets(&capture->selection, &capture->lanes[worker], point, packets,
			               count);
	}
}

static void publish(struct captures *captures, unsigned slot, struct capture *capture)
{
	bool any = false;

	captures->running[slot] = capture;
	for (unsigned i = 0; i < CAPTURES_MAX; i++)
		any |= captures->running[i] != NULL;
	captures->datapath->live.observer = any ? &captures->observer : NULL;
}

/* The queue whose next record is the oldest, or NULL if all are empty. */
static struct frame_queue *oldest_queue(struct capture *capture)
{
	struct frame_queue *oldest = NULL;
	uint64_t earliest = UINT64_MAX;

	for (unsigned i = 0; i < capture->lane_count; i++) {
		const struct queued_frame *frame = frame_queue_peek(&capture->lanes[i].queue);
		const struct capture_record *record;

		if (frame == NULL)
			continue;
		record = (const struct capture_record *)frame->bytes;
		if (record->time < earliest) {
			earliest = record->time;
			oldest = &capture->lanes[i].queue;
		}
	}
	return oldest;
}

static size_t write_end(struct capture *capture, char *buffer)
{
	struct capture_record end = {.time = time_of_day(), .point = CAPTURE_END};

	for (unsigned i = 0; i < capture->lane_count; i++)
		end.lost += capture->lanes[i].lost;
	capture->phase = PHASE_ENDED;
	memcpy(buffer, &end, sizeof(end));
	return sizeof(end);
}

static size_t copy_records(struct capture *capture, char *buffer, size_t size)
{
	struct mirror *mirror = capture->captures->mirror;
	const struct firewall_report *report = mirror_hold_firewall(mirror);
	struct rule_watch *watch = &capture->selection.rule;
	struct frame_queue *queue;
	size_t used = 0;

	rule_watch_update(watch, report);
	while (size - used >= QUEUED_FRAME_MAX + CAPTURE_RULE_MAX &&
	       (queue = oldest_queue(capture)) != NULL) {
		const struct queued_frame *frame = frame_queue_peek(queue);
		struct capture_record *record = memcpy(buffer + used, frame->bytes, frame->length);

		used += frame->length;
		if (record->reason == DROP_FIREWALL)
			record->rule_length =
				rule_watch_name(watch, report, record->rule_slot, buffer + used);
		used += record->rule_length;
		frame_queue_pop(queue, frame);
	}
	mirror_release_firewall(mirror);
	return used;
}

static ssize_t read_stream(struct control_stream *stream, char *buffer, size_t size)
{
	struct capture *capture = container_of(stream, struct capture, stream);
	bool has_stopped =
		capture->phase == PHASE_STOPPING &&
		rte_rcu_qsbr_check(capture->captures->reclaim->readers, capture->token, false) == 1;
	size_t used;

	if (capture->phase == PHASE_ENDED)
		return -1;
	used = copy_records(capture, buffer, size);
	return used == 0 && has_stopped ? write_end(capture, buffer) : used;
}

static void finish_stream(struct control_stream *stream)
{
	struct capture *capture = container_of(stream, struct capture, stream);

	if (capture->phase != PHASE_RUNNING)
		return;
	publish(capture->captures, capture->slot, NULL);
	capture->token = rte_rcu_qsbr_start(capture->captures->reclaim->readers);
	capture->phase = PHASE_STOPPING;
}

static size_t capture_size(unsigned lane_count)
{
	return sizeof(struct capture) + lane_count * sizeof(struct capture_lane);
}

static void unmap(void *owner __rte_unused, void *capture)
{
	munmap(capture, capture_size(((struct capture *)capture)->lane_count));
}

static void close_stream(struct control_stream *stream)
{
	struct capture *capture = container_of(stream, struct capture, stream);

	finish_stream(stream);
	reclaim_defer(capture->captures->reclaim, unmap, NULL, capture);
}

struct control_stream *capture_start(struct captures *captures,
                                     const struct capture_selection *selection, struct error *error)
{
	unsigned slot = 0, workers = captures->datapath->worker_count;
	struct capture *capture;

	while (slot < CAPTURES_MAX && captures->running[slot] != NULL)
		slot++;
	if (slot == CAPTURES_MAX) {
		error_format(error, "%d captures are running, and no more can\n  end one of them",
		             CAPTURES_MAX);
		return NULL;
	}
	/* Fault the pages in now, so that no worker has to wait for that. */
	capture = mmap(NULL, capture_size(workers), PROT_READ | PROT_WRITE,
	               MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (capture == MAP_FAILED) {
		error_format(error, "no memory for the capture's queues: %m");
		return NULL;
	}
	capture->stream = (struct control_stream){read_stream, finish_stream, close_stream};
	capture->captures = captures;
	capture->selection = *selection;
	capture->slot = slot;
	capture->lane_count = workers;
	publish(captures, slot, capture);
	return &capture->stream;
}

void captures_init(struct captures *captures, struct datapath *datapath, struct reclaim *reclaim,
                   struct mirror *mirror)
{
	*captures = (struct captures){
		.observer = {see}, .datapath = datapath, .reclaim = reclaim, .mirror = mirror};
}

void captures_destroy(struct captures *captures)
{
	reclaim_wait(captures->reclaim);
}
