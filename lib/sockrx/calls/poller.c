/* One thread waiting on many handles. stack/watch.h explains the hints. */
#include <sys/eventfd.h>

#include "sockrx/stack/connection.h"

static struct sockrx_poller *find_or_make(struct sockrx *stack)
{
	struct sockrx_poller *poller = SLIST_FIRST(&stack->pollers);
	uint32_t words = (stack->sockets.capacity + stack->config.max_listeners + 63) / 64;

	while (poller && poller->open)
		poller = SLIST_NEXT(poller, link);
	if (poller)
		return poller;
	poller = calloc_aligned(sizeof(*poller) + words * sizeof(*poller->hints));
	if (poller) {
		poller->stack = stack;
		poller->fd = -1;
		SLIST_INSERT_HEAD(&stack->pollers, poller, link);
	}
	return poller;
}

int sockrx_poller_create(struct sockrx *stack, struct sockrx_poller **poller)
{
	pthread_mutex_lock(&stack->lock);
	*poller = find_or_make(stack);
	if (*poller)
		(*poller)->open = true;
	pthread_mutex_unlock(&stack->lock);
	return *poller ? 0 : -ENOMEM;
}

static void forget(struct watch *watch, struct sockrx_poller *poller)
{
	atomic_compare_exchange_strong(&watch->poller, &poller, NULL);
}

void sockrx_poller_close(struct sockrx_poller *poller)
{
	struct sockrx *stack = poller->stack;
	struct sockrx_socket *socket;

	pthread_mutex_lock(&stack->lock);
	LIST_FOREACH(socket, &stack->accepted, accepted_link)
		forget(&socket->watch, poller);
	for (uint32_t i = 0; i < atomic_load(&stack->listener_slots); i++)
		forget(&stack->listeners[i].watch, poller);
	atomic_store(&poller->interrupted, false);
	atomic_store(&poller->fd_is_armed, false);
	poller->shows_fd = false;
	poller->open = false;
	pthread_mutex_unlock(&stack->lock);
}

/*
 * From the store of `poller`, its thread may close the handle. So nothing of the handle is touched
 * after that, and the hint is given whether or not there is anything to see.
 */
static void set_watch(struct watch *watch, struct sockrx_poller *poller, uint32_t bit,
                      uint32_t events, void *context)
{
	atomic_store(&watch->events, events | SOCKRX_FAILED);
	atomic_store(&watch->context, context);
	atomic_store(&watch->poller, poller);
	if (poller)
		poller_hint(poller, bit);
}

void sockrx_watch(struct sockrx_socket *socket, struct sockrx_poller *poller, uint32_t events,
                  void *context)
{
	set_watch(&socket->watch, poller, socket_bit(socket), events, context);
}

void sockrx_watch_listener(struct sockrx_listener *listener, struct sockrx_poller *poller,
                           void *context)
{
	set_watch(&listener->watch, poller, listener_bit(listener), SOCKRX_READABLE, context);
}

static bool inspect(const struct sockrx_poller *poller, uint32_t bit, struct sockrx_event *event)
{
	const struct sockrx *stack = poller->stack;
	uint32_t listeners = stack->config.max_listeners;
	const struct sockrx_socket *socket =
		bit < listeners ? NULL : slab_item(&stack->sockets, bit - listeners);
	const struct watch *watch = socket ? &socket->watch : &stack->listeners[bit].watch;

	if (atomic_load(&watch->poller) != poller)
		return false;
	event->context = atomic_load(&watch->context);
	event->events = atomic_load(&watch->events) &
	                (socket ? socket_events(socket) : listener_events(&stack->listeners[bit]));
	return event->events;
}

/* A ready handle keeps its hint. Any other loses it, and is looked at again in case of a race. */
static bool follow_hint(struct sockrx_poller *poller, uint32_t bit, struct sockrx_event *event)
{
	uint64_t mask = UINT64_C(1) << bit % 64;

	if (inspect(poller, bit, event))
		return true;
	atomic_fetch_and(&poller->hints[bit / 64], ~mask);
	if (!inspect(poller, bit, event))
		return false;
	atomic_fetch_or(&poller->hints[bit / 64], mask);
	return true;
}

static uint32_t bits_in_use(const struct sockrx_poller *poller)
{
	return poller->stack->config.max_listeners + atomic_load(&poller->stack->sockets.touched);
}

static uint32_t next_hint(const struct sockrx_poller *poller, uint32_t bit, uint32_t end)
{
	for (; bit < end; bit = (bit | 63) + 1) {
		uint64_t word = atomic_load(&poller->hints[bit / 64]) >> bit % 64;

		if (word)
			return bit + __builtin_ctzll(word);
	}
	return end;
}

static unsigned scan(struct sockrx_poller *poller, uint32_t bit, uint32_t end,
                     struct sockrx_event *events, unsigned capacity)
{
	unsigned count = 0;

	for (; count < capacity && (bit = next_hint(poller, bit, end)) < end; bit++) {
		count += follow_hint(poller, bit, &events[count]);
		poller->resume_at = bit + 1;
	}
	return count;
}

static bool has_events(const void *subject)
{
	const struct sockrx_poller *poller = subject;
	uint32_t end = bits_in_use(poller);

	return next_hint(poller, 0, end) < end || atomic_load(&poller->interrupted) ||
	       atomic_load(&poller->stack->stopped);
}

/* Empties the descriptor and arms it. What came before the arming woke nobody, so look again. */
static void rearm_fd(struct sockrx_poller *poller)
{
	eventfd_t unused;

	eventfd_read(poller->fd, &unused);
	atomic_store(&poller->fd_is_armed, true);
	if (has_events(poller))
		poller_wake(poller);
}

int sockrx_poller_fd(struct sockrx_poller *poller)
{
	if (poller->fd < 0)
		poller->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (poller->fd < 0)
		return -errno;
	poller->shows_fd = true;
	rearm_fd(poller);
	return poller->fd;
}

int sockrx_poller_wait(struct sockrx_poller *poller, struct sockrx_event *events, unsigned capacity,
                       int64_t timeout_ns)
{
	int64_t deadline = deadline_after(timeout_ns);

	if (capacity == 0)
		return -EINVAL;
	while (waitq_wait(&poller->waitq, has_events, poller, deadline, 0)) {
		if (atomic_load(&poller->stack->stopped))
			return -ESHUTDOWN;
		uint32_t start = poller->resume_at;
		unsigned count = scan(poller, start, bits_in_use(poller), events, capacity);

		count += scan(poller, 0, start, events + count, capacity - count);
		if (count)
			return count;
		if (atomic_exchange(&poller->interrupted, false))
			break;
	}
	if (poller->shows_fd)
		rearm_fd(poller);
	return 0;
}

void sockrx_poller_interrupt(struct sockrx_poller *poller)
{
	atomic_store(&poller->interrupted, true);
	poller_wake(poller);
}
