#include "dashboard/publisher.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fwd/base/clock.h"

#define SHELF_LIFE (20 * NANOSECONDS_PER_MILLISECOND)
#define PATIENCE (2 * NANOSECONDS_PER_SECOND)

int publisher_init(struct publisher *publisher)
{
	*publisher = (struct publisher){
		.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	return publisher->fd >= 0 ? 0 : -errno;
}

bool publisher_is_wanted(struct publisher *publisher)
{
	eventfd_t count;

	return eventfd_read(publisher->fd, &count) == 0;
}

void publisher_put(struct publisher *publisher, json_t *snapshot)
{
	json_t *old;

	pthread_mutex_lock(&publisher->lock);
	old = publisher->snapshot;
	publisher->snapshot = snapshot;
	publisher->published_at = clock_now();
	publisher->wanted_at = 0;
	pthread_mutex_unlock(&publisher->lock);
	pthread_cond_broadcast(&publisher->changed);
	json_decref(old);
}

/*
 * Waits for a fresh snapshot. The timeout runs from the first request, so a stuck control thread
 * delays the readers only once.
 */
static bool await_snapshot(struct publisher *publisher)
{
	uint64_t stale = publisher->published_at, deadline;
	struct timespec until;

	if (publisher->wanted_at == 0) {
		publisher->wanted_at = clock_now();
		eventfd_write(publisher->fd, 1);
	}
	deadline = publisher->wanted_at + PATIENCE;
	until = (struct timespec){deadline / NANOSECONDS_PER_SECOND,
	                          deadline % NANOSECONDS_PER_SECOND};
	while (publisher->published_at == stale && !publisher->stopped && clock_now() < deadline)
		pthread_cond_clockwait(&publisher->changed, &publisher->lock, CLOCK_MONOTONIC,
		                       &until);
	return publisher->published_at != stale;
}

json_t *publisher_get(struct publisher *publisher)
{
	json_t *snapshot = NULL;

	pthread_mutex_lock(&publisher->lock);
	if (clock_now() - publisher->published_at < SHELF_LIFE || await_snapshot(publisher))
		snapshot = json_incref(publisher->snapshot);
	pthread_mutex_unlock(&publisher->lock);
	return snapshot;
}

void publisher_stop(struct publisher *publisher)
{
	pthread_mutex_lock(&publisher->lock);
	publisher->stopped = true;
	pthread_mutex_unlock(&publisher->lock);
	pthread_cond_broadcast(&publisher->changed);
}

void publisher_destroy(struct publisher *publisher)
{
	json_decref(publisher->snapshot);
	close(publisher->fd);
}
