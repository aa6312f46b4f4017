/* Listening and accepting. */
#include <stdlib.h>

#include "sockrx/stack/connection.h"

enum {
	MIN_BUFFER = 4 << 10,
	DEFAULT_BUFFER = 256 << 10,
	MAX_BUFFER = 256 << 20
};

static const char *prefix_problem(const struct sockrx_prefix *prefix)
{
	unsigned bits = prefix->family == AF_INET ? 32 : 128;

	if (prefix->family != AF_INET && prefix->family != AF_INET6)
		return "an allowed prefix has an unknown family: use AF_INET or AF_INET6";
	if (prefix->length > bits)
		return "an allowed prefix is longer than its address: use at most /32 or /128";
	for (unsigned bit = prefix->length; bit < bits; bit++)
		if (prefix->ip[bit / 8] & 0x80 >> bit % 8)
			return "an allowed prefix has host bits set: clear them, or lengthen it";
	return NULL;
}

static const char *complete(const struct sockrx_listen_config *given,
                            struct sockrx_listen_config *config)
{
	if (given->size != sizeof(*config))
		return "size is not that of this sockrx: set it with sizeof, and compile again";
	*config = *given;
	config->backlog = config->backlog ?: 1024;
	config->rcvbuf = config->rcvbuf ?: DEFAULT_BUFFER;
	config->sndbuf = config->sndbuf ?: DEFAULT_BUFFER;

	if (config->address.family == AF_INET)
		memset(config->address.ip + 4, 0, sizeof(config->address.ip) - 4);
	else if (config->address.family != AF_INET6)
		return "the address has an unknown family: use AF_INET or AF_INET6";
	if (!config->address.port)
		return "the port is 0: use 1 to 65535";
	if (config->rcvbuf < MIN_BUFFER || config->rcvbuf > MAX_BUFFER)
		return "rcvbuf is out of range: use 4 KiB to 256 MiB";
	if (config->sndbuf < MIN_BUFFER || config->sndbuf > MAX_BUFFER)
		return "sndbuf is out of range: use 4 KiB to 256 MiB";
	if (config->receive > SOCKRX_GENERIC)
		return "the receive mode is unknown: use SOCKRX_STREAM or SOCKRX_GENERIC";
	if (config->allow_count && !config->allow)
		return "allow_count is set but allow is not: set both or neither";
	for (uint32_t i = 0; i < config->allow_count; i++)
		if (prefix_problem(&config->allow[i]))
			return prefix_problem(&config->allow[i]);
	return NULL;
}

const char *sockrx_listen_problem(const struct sockrx_listen_config *config)
{
	struct sockrx_listen_config completed;

	return complete(config, &completed);
}

static bool overlap(const struct sockrx_address *a, const struct sockrx_address *b)
{
	static const uint8_t any[sizeof(a->ip)];

	return a->family == b->family && a->port == b->port &&
	       (memcmp(a->ip, b->ip, sizeof(any)) == 0 || memcmp(a->ip, any, sizeof(any)) == 0 ||
	        memcmp(b->ip, any, sizeof(any)) == 0);
}

static int find_slot(struct sockrx *stack, const struct sockrx_address *address)
{
	int slot = -EMFILE;

	if (atomic_load(&stack->stopped))
		return -ESHUTDOWN;
	for (int i = stack->config.max_listeners; i-- > 0;) {
		const struct sockrx_listener *listener = &stack->listeners[i];

		if (atomic_load(&listener->open) && overlap(&listener->config.address, address))
			return -EADDRINUSE;
		if (!atomic_load(&listener->references))
			slot = i;
	}
	return slot;
}

static int fill_slot(struct sockrx *stack, unsigned slot, const struct sockrx_listen_config *config)
{
	struct sockrx_listener *listener = &stack->listeners[slot];
	struct counter_set *worker_counters =
		calloc_aligned(stack->config.workers * sizeof(*worker_counters));
	struct sockrx_prefix *allow = calloc(config->allow_count + 1UL, sizeof(*allow));

	if (!worker_counters || !allow) {
		free(worker_counters);
		free(allow);
		return -ENOMEM;
	}
	if (config->allow_count)
		memcpy(allow, config->allow, config->allow_count * sizeof(*allow));
	free(listener->worker_counters);
	free((void *)listener->config.allow);
	listener->stack = stack;
	listener->worker_counters = worker_counters;
	listener->config = *config;
	listener->config.allow = allow;
	memset(listener->closed_totals, 0, sizeof(listener->closed_totals));
	listener_set_match(listener, &config->address);
	atomic_store(&listener->cookies_until, 0);
	atomic_store(&listener->arrivals, NULL);
	atomic_store(&listener->waiting, 0);
	atomic_store(&listener->open, true);
	atomic_fetch_add(&stack->open_listeners, 1);
	atomic_store(&listener->references, 1);
	if (slot >= atomic_load(&stack->listener_slots))
		atomic_store(&stack->listener_slots, slot + 1);
	return 0;
}

int sockrx_listen(struct sockrx *stack, const struct sockrx_listen_config *config,
                  struct sockrx_listener **listener)
{
	struct sockrx_listen_config completed;

	if (complete(config, &completed))
		return -EINVAL;
	pthread_mutex_lock(&stack->lock);
	int slot = find_slot(stack, &completed.address);
	int result = slot < 0 ? slot : fill_slot(stack, slot, &completed);

	pthread_mutex_unlock(&stack->lock);
	if (result == 0)
		*listener = &stack->listeners[slot];
	return result;
}

static struct sockrx_socket *take_oldest(struct sockrx_listener *listener)
{
	if (!listener->ready) {
		struct sockrx_socket *socket = atomic_exchange(&listener->arrivals, NULL), *older;

		for (; socket; socket = older) {
			older = socket->next_arrival;
			socket->next_arrival = listener->ready;
			listener->ready = socket;
		}
	}
	struct sockrx_socket *oldest = listener->ready;

	if (oldest) {
		listener->ready = oldest->next_arrival;
		atomic_fetch_sub(&listener->waiting, 1);
	}
	return oldest;
}

static bool is_ready(const void *listener)
{
	return listener_events(listener);
}

int sockrx_accept(struct sockrx_listener *listener, int64_t timeout_ns,
                  struct sockrx_socket **socket)
{
	struct sockrx *stack = listener->stack;
	int64_t deadline = deadline_after(timeout_ns);

	while (waitq_wait(&listener->waitq, is_ready, listener, deadline, 0)) {
		pthread_mutex_lock(&stack->lock);
		bool open = atomic_load(&listener->open);
		struct sockrx_socket *taken = open ? take_oldest(listener) : NULL;

		if (taken)
			LIST_INSERT_HEAD(&stack->accepted, taken, accepted_link);
		pthread_mutex_unlock(&stack->lock);
		if (!open)
			return -ESHUTDOWN;
		if (taken) {
			*socket = taken;
			return 0;
		}
	}
	return -EAGAIN;
}

void sockrx_listener_shutdown(struct sockrx_listener *listener)
{
	pthread_mutex_lock(&listener->stack->lock);
	listener_shut(listener);
	pthread_mutex_unlock(&listener->stack->lock);
}

void sockrx_listener_close(struct sockrx_listener *listener)
{
	atomic_store(&listener->watch.poller, NULL);
	sockrx_listener_shutdown(listener);
	listener_release(listener);
}
