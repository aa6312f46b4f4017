/* What a worker does besides receiving: other threads' requests, timers, and flushing. */
#include "sockrx/driver/worker_loop.h"
#include "sockrx/tcp/tcp.h"

/* Limits on one poll, so that many timers or requests cannot hold up the caller's other work. */
enum {
	ALARMS_PER_POLL = 64,
	REQUESTS_PER_POLL = 64
};

struct sockrx_worker *sockrx_worker(struct sockrx *stack, unsigned index)
{
	return index < stack->config.workers ? &stack->workers[index] : NULL;
}

void worker_flush_sockets(struct sockrx_worker *worker)
{
	while (worker->dirty) {
		struct sockrx_socket *socket = worker->dirty;

		worker->dirty = socket->next_dirty;
		tcp_flush(socket);
	}
}

void worker_finish(struct sockrx_worker *worker)
{
	worker_flush_sockets(worker);
	worker_flush_output(worker);
	mbuf_batch_free(&worker->to_free);
}

static void handle_requests(struct sockrx_worker *worker)
{
	if (!worker->pending_requests)
		worker->pending_requests = atomic_exchange(&worker->requests, NULL);
	for (int i = 0; i < REQUESTS_PER_POLL && worker->pending_requests; i++) {
		struct sockrx_socket *socket = worker->pending_requests;

		/* Clearing the requests lets another thread list the socket again. */
		worker->pending_requests = socket->next_request;
		tcp_handle_requests(socket, atomic_exchange(&socket->requests, 0));
	}
}

static struct sockrx_socket *earliest(const struct sockrx_worker *worker)
{
	return container_of(worker->alarms.heap[1], struct sockrx_socket, alarm);
}

static void run_alarms(struct sockrx_worker *worker)
{
	for (int i = 0; i < ALARMS_PER_POLL && alarms_next(&worker->alarms) <= worker->now; i++) {
		struct sockrx_socket *socket = earliest(worker);

		alarms_cancel(&worker->alarms, &socket->alarm);
		tcp_run_timers(socket);
	}
}

static bool must_stop(const struct sockrx_worker *worker)
{
	return atomic_load(&worker->stack->stopped) && worker->alarms.count;
}

uint64_t sockrx_deadline(const struct sockrx_worker *worker)
{
	if (worker->pending_requests || atomic_load(&worker->requests) ||
	    atomic_load(&worker->inbox) || must_stop(worker))
		return 0;
	return worker->alarms.count ? (uint64_t)alarms_next(&worker->alarms) : SOCKRX_NEVER;
}

bool sockrx_poll(struct sockrx_worker *worker, uint64_t now_ns)
{
	if (sockrx_deadline(worker) > now_ns)
		return false;
	worker->now = max64(worker->now, now_ns);
	handle_requests(worker);
	worker_read_inbox(worker);
	run_alarms(worker);
	worker_flush_sockets(worker);
	while (must_stop(worker))
		tcp_abort(earliest(worker), -ESHUTDOWN);
	worker_finish(worker);
	return true;
}
