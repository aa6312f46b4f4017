#include "sockrx/stack/listener.h"

#include "sockrx/stack/connection.h"

static uint32_t family_and_port(const struct sockrx_address *address)
{
	return (uint32_t)address->family << 16 | address->port;
}

void listener_set_match(struct sockrx_listener *listener, const struct sockrx_address *address)
{
	uint64_t ip[2];

	memcpy(ip, address->ip, sizeof(ip));
	atomic_store(&listener->match.ip[0], ip[0]);
	atomic_store(&listener->match.ip[1], ip[1]);
	atomic_store(&listener->match.family_and_port, family_and_port(address));
}

static bool matches(const struct sockrx_listener *listener, const struct sockrx_address *local)
{
	if (atomic_load(&listener->match.family_and_port) != family_and_port(local))
		return false;
	uint64_t ip[2] = {atomic_load(&listener->match.ip[0]), atomic_load(&listener->match.ip[1])};

	return (ip[0] | ip[1]) == 0 || memcmp(ip, local->ip, sizeof(ip)) == 0;
}

bool listener_exists(const struct sockrx *stack, const struct sockrx_address *local)
{
	for (uint32_t i = 0, slots = atomic_load(&stack->listener_slots); i < slots; i++)
		if (matches(&stack->listeners[i], local) &&
		    atomic_load(&stack->listeners[i].references))
			return true;
	return false;
}

bool listener_expects_cookies(const struct sockrx *stack, const struct sockrx_address *local,
                              int64_t now)
{
	for (uint32_t i = 0, slots = atomic_load(&stack->listener_slots); i < slots; i++) {
		const struct sockrx_listener *listener = &stack->listeners[i];

		if (matches(listener, local) && atomic_load(&listener->open))
			return now < atomic_load(&listener->cookies_until);
	}
	return false;
}

static bool retain_if_in_use(struct sockrx_listener *listener)
{
	uint32_t references = atomic_load(&listener->references);

	while (references)
		if (atomic_compare_exchange_weak(&listener->references, &references,
		                                 references + 1))
			return true;
	return false;
}

struct sockrx_listener *listener_acquire(struct sockrx *stack, const struct sockrx_address *local)
{
	for (uint32_t i = 0, slots = atomic_load(&stack->listener_slots); i < slots; i++) {
		struct sockrx_listener *listener = &stack->listeners[i];

		if (!matches(listener, local) || !retain_if_in_use(listener))
			continue;
		/* Check again: the slot may have been reused before we held a reference. */
		if (matches(listener, local) && atomic_load(&listener->open))
			return listener;
		listener_release(listener);
	}
	return NULL;
}

void listener_release(struct sockrx_listener *listener)
{
	atomic_fetch_sub(&listener->references, 1);
}

static bool covers(const struct sockrx_prefix *prefix, const struct sockrx_address *address)
{
	unsigned bytes = prefix->length / 8, bits = prefix->length % 8;

	return prefix->family == address->family && memcmp(prefix->ip, address->ip, bytes) == 0 &&
	       (bits == 0 || (prefix->ip[bytes] ^ address->ip[bytes]) >> (8 - bits) == 0);
}

bool listener_allows(const struct sockrx_listener *listener, const struct sockrx_address *peer)
{
	for (uint32_t i = 0; i < listener->config.allow_count; i++)
		if (covers(&listener->config.allow[i], peer))
			return true;
	return listener->config.allow_count == 0;
}

bool listener_offer(struct sockrx_listener *listener, struct sockrx_socket *socket)
{
	struct sockrx_socket *newest = atomic_load(&listener->arrivals);

	do {
		if (newest == LISTENER_SHUT(listener))
			return false;
		socket->next_arrival = newest;
	} while (!atomic_compare_exchange_weak(&listener->arrivals, &newest, socket));
	atomic_fetch_add(&listener->waiting, 1);
	return true;
}

static void reset_all(struct sockrx_socket *socket)
{
	for (struct sockrx_socket *next; socket; socket = next) {
		next = socket->next_arrival;
		worker_request(socket, REQUEST_ABORT | REQUEST_CLOSE);
	}
}

void listener_shut(struct sockrx_listener *listener)
{
	if (!atomic_exchange(&listener->open, false))
		return;
	atomic_fetch_sub(&listener->stack->open_listeners, 1);
	reset_all(atomic_exchange(&listener->arrivals, LISTENER_SHUT(listener)));
	reset_all(listener->ready);
	listener->ready = NULL;
	listener_wake_waiters(listener);
}
