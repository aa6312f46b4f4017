#include "sockrx/stack/worker.h"

#include "sockrx/tcp/tcp.h"

/* Keeps a crowd of timers or requests from holding up the caller's other work. */
enum {
	ALARMS_PER_POLL = 64,
	REQUESTS_PER_POLL = 64
};

struct sockrx_worker *sockrx_worker(struct sockrx *stack, unsigned index)
{
	return index < stack->config.workers ? &stack->workers[index] : NULL;
}

void worker_wake(const struct sockrx_worker *worker)
{
	const struct sockrx_config *config = &worker->stack->config;

	if (config->wake)
		config->wake(config->context, worker->index);
}

void worker_request(struct sockrx_socket *socket, enum request request)
{
	struct sockrx_worker *worker = socket->worker;

	if (atomic_fetch_or(&socket->requests, request | REQUEST_LOOK))
		return;
	struct sockrx_socket *first = atomic_load(&worker->requests);

	do
		socket->next_request = first;
	while (!atomic_compare_exchange_weak(&worker->requests, &first, socket));
	if (!first)
		worker_wake(worker);
}

void worker_touch(struct sockrx_socket *socket)
{
	if (socket->touched)
		return;
	socket->touched = true;
	socket->next_touched = socket->worker->touched;
	socket->worker->touched = socket;
}

void worker_settle(struct sockrx_worker *worker)
{
	while (worker->touched) {
		struct sockrx_socket *socket = worker->touched;

		worker->touched = socket->next_touched;
		tcp_settle(socket);
	}
}

static void flush_output(struct sockrx_worker *worker)
{
	const struct sockrx_config *config = &worker->stack->config;

	if (worker->output.count)
		config->output(config->context, worker->index, worker->output.mbufs,
		               worker->output.count);
	worker->output.count = 0;
}

struct rte_mbuf *worker_start_packet(struct sockrx_worker *worker, struct segment *segment)
{
	struct rte_mbuf *packet = rte_pktmbuf_alloc(worker->stack->config.pool);

	if (packet)
		segment_write(segment, packet);
	else
		worker_count(worker, SOCKRX_LIMIT_OUTPUT_POOL);
	return packet;
}

void worker_transmit(struct sockrx_worker *worker, const struct segment *segment,
                     struct rte_mbuf *packet)
{
	segment_seal(segment, packet);
	worker->output.mbufs[worker->output.count++] = packet;
	if (worker->output.count == MBUF_BATCH)
		flush_output(worker);
}

void worker_finish(struct sockrx_worker *worker)
{
	worker_settle(worker);
	flush_output(worker);
	mbuf_batch_free(&worker->garbage);
}

static void serve_requests(struct sockrx_worker *worker)
{
	if (!worker->unserved)
		worker->unserved = atomic_exchange(&worker->requests, NULL);
	for (int i = 0; i < REQUESTS_PER_POLL && worker->unserved; i++) {
		struct sockrx_socket *socket = worker->unserved;

		/* Clearing the requests lets another thread list the socket again. */
		worker->unserved = socket->next_request;
		tcp_serve(socket, atomic_exchange(&socket->requests, 0));
	}
}

static struct sockrx_socket *earliest(const struct sockrx_worker *worker)
{
	return container_of(worker->alarms.heap[1], struct sockrx_socket, alarm);
}

static void ring_alarms(struct sockrx_worker *worker)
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
	if (worker->unserved || atomic_load(&worker->requests) || atomic_load(&worker->inbox) ||
	    must_stop(worker))
		return 0;
	return worker->alarms.count ? (uint64_t)alarms_next(&worker->alarms) : SOCKRX_NEVER;
}

bool sockrx_poll(struct sockrx_worker *worker, uint64_t now_ns)
{
	if (sockrx_deadline(worker) > now_ns)
		return false;
	worker->now = max64(worker->now, now_ns);
	serve_requests(worker);
	worker_read_inbox(worker);
	ring_alarms(worker);
	worker_settle(worker);
	while (must_stop(worker))
		tcp_abort(earliest(worker), -ESHUTDOWN);
	worker_finish(worker);
	return true;
}
