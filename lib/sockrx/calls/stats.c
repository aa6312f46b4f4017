#include "sockrx/stats.h"

#include "sockrx/stack/connection.h"

static void sum_counters(const struct counter_set *counters, uint64_t *totals)
{
	for (unsigned i = CALLER_COUNTERS; i < SOCKRX_COUNTERS; i++)
		totals[i] += atomic_load_explicit(&counters->values[i], memory_order_relaxed);
}

static void hand_over(const uint64_t *totals, uint64_t *values, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		values[i] = i < SOCKRX_COUNTERS ? totals[i] : 0;
}

/* For one listener, or for all if it is NULL. */
static void total(struct sockrx *stack, const struct sockrx_listener *listener, uint64_t *values,
                  unsigned count)
{
	uint64_t totals[SOCKRX_COUNTERS] = {0};
	const struct sockrx_socket *socket;

	pthread_mutex_lock(&stack->lock);
	memcpy(totals, listener ? listener->closed_totals : stack->closed_totals,
	       sizeof(stack->closed_totals));
	LIST_FOREACH(socket, &stack->accepted, accepted_link)
		if (!listener || socket->listener == listener)
			socket_sum_calls(socket, totals);
	pthread_mutex_unlock(&stack->lock);
	for (unsigned i = 0; i < stack->config.workers; i++)
		sum_counters(listener ? &listener->worker_counters[i] : &stack->workers[i].counters,
		             totals);
	hand_over(totals, values, count);
}

void sockrx_counters(struct sockrx *stack, uint64_t *values, unsigned count)
{
	total(stack, NULL, values, count);
}

void sockrx_listener_counters(struct sockrx_listener *listener, uint64_t *values, unsigned count)
{
	total(listener->stack, listener, values, count);
}

void sockrx_socket_counters(const struct sockrx_socket *socket, uint64_t *values, unsigned count)
{
	uint64_t totals[SOCKRX_COUNTERS] = {0};

	socket_sum_calls(socket, totals);
	sum_counters(&socket->counters, totals);
	hand_over(totals, values, count);
}

static uint64_t pinned_mbufs(const struct sockrx *stack)
{
	uint64_t mbufs = 0;

	for (unsigned i = 0; i < stack->config.workers; i++)
		mbufs += atomic_load(&stack->workers[i].mbufs) +
		         atomic_load(&stack->workers[i].inbox_count);
	return mbufs;
}

uint64_t sockrx_gauge(const struct sockrx *stack, enum sockrx_gauge gauge)
{
	switch (gauge) {
	case SOCKRX_CONNECTIONS:
		return atomic_load(&stack->connections);
	case SOCKRX_HALF_OPEN:
		return atomic_load(&stack->half_open);
	case SOCKRX_TIME_WAIT:
		return atomic_load(&stack->time_wait);
	case SOCKRX_MBUFS:
		return pinned_mbufs(stack);
	case SOCKRX_RECEIVE_MEMORY:
		return (uint64_t)atomic_load(&stack->receive_pages.used) * SOCKBUF_PAGE;
	case SOCKRX_SEND_MEMORY:
		return (uint64_t)atomic_load(&stack->send_pages.used) * SOCKBUF_PAGE;
	case SOCKRX_GAUGES:
		break;
	}
	return 0;
}

/* Reading the follower first keeps the difference from going negative. */
static int64_t lead(const _Atomic int64_t *leader, const _Atomic int64_t *follower)
{
	int64_t behind = atomic_load(follower);

	return atomic_load(leader) - behind;
}

int64_t sockrx_get(const struct sockrx_socket *socket, enum sockrx_property property)
{
	switch (property) {
	case SOCKRX_UNREAD_BYTES:
		return lead(&socket->inbound.tail, &socket->reader.head);
	case SOCKRX_UNACKED_BYTES:
		return lead(&socket->outbound.tail, &socket->acked);
	case SOCKRX_RTT_NS:
		return atomic_load(&socket->stat_rtt);
	case SOCKRX_CWND_BYTES:
		return atomic_load(&socket->stat_cwnd);
	case SOCKRX_MSS_BYTES:
		return atomic_load(&socket->stat_mss);
	case SOCKRX_WORKER_INDEX:
		return socket->worker->index;
	}
	return -ENOPROTOOPT;
}

const char *sockrx_state(const struct sockrx_socket *socket)
{
	static const char *const names[] = {
		[STATE_CLOSED] = "CLOSED",           [STATE_SYN_RECEIVED] = "SYN-RECEIVED",
		[STATE_ESTABLISHED] = "ESTABLISHED", [STATE_CLOSE_WAIT] = "CLOSE-WAIT",
		[STATE_LAST_ACK] = "LAST-ACK",       [STATE_FIN_WAIT_1] = "FIN-WAIT-1",
		[STATE_FIN_WAIT_2] = "FIN-WAIT-2",   [STATE_CLOSING] = "CLOSING",
		[STATE_TIME_WAIT] = "TIME-WAIT",
	};

	return names[atomic_load(&socket->tcp.state)];
}

void sockrx_list(struct sockrx *stack,
                 void (*visit)(void *context, const struct sockrx_listener *listener,
                               struct sockrx_socket *socket),
                 void *context)
{
	struct sockrx_socket *socket;

	pthread_mutex_lock(&stack->lock);
	LIST_FOREACH(socket, &stack->accepted, accepted_link)
		visit(context, socket->listener, socket);
	pthread_mutex_unlock(&stack->lock);
}
