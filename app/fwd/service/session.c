#include "service/session.h"

#include "fwd/base/clock.h"
#include "service/reader.h"

/* The longest that bytes under the low-water mark wait, and so pin their mbufs. */
#define GATHER_TIME (4 * NANOSECONDS_PER_MILLISECOND)

void session_create(struct reader_thread *reader, struct sockrx_socket *socket)
{
	struct service *service = reader->service;
	struct service_session *session = calloc(1, service->ops->session_size);

	if (session == NULL) {
		service_log_error(service, socket, "out of memory");
		sockrx_abort(socket);
		sockrx_close(socket);
		return;
	}
	*session = (struct service_session){.service = service,
	                                    .reader = reader,
	                                    .socket = socket,
	                                    .serial = service->accepted++};
	pthread_mutex_lock(&service->lock);
	LIST_INSERT_HEAD(&service->sessions, session, link);
	pthread_mutex_unlock(&service->lock);
	/* Await WRITABLE, which a new socket is, so that its reader hears of it at once. */
	session_await(session, SOCKRX_WRITABLE);
}

void session_serve(struct service_session *session, uint32_t events)
{
	const struct service_ops *ops = session->service->ops;

	if (events & SESSION_TIMER)
		session_set_timer(session, 0);
	if (session->socket == NULL)
		return;
	if (session->has_begun) {
		ops->serve(session, events);
		return;
	}
	session->has_begun = true;
	session_await(session, SOCKRX_READABLE);
	if (ops->begin != NULL)
		ops->begin(session);
}

void session_await(struct service_session *session, uint32_t events)
{
	if (events == session->awaited)
		return;
	session->awaited = events;
	sockrx_watch(session->socket, events != 0 ? session->reader->poller : NULL, events,
	             session);
}

/* Inserts in order, searching from the nearer end: timers are either very short or very long. */
static void insert_timer(struct session_queue *timers, struct service_session *session)
{
	struct service_session *first = TAILQ_FIRST(timers),
			       *last = TAILQ_LAST(timers, session_queue);

	if (first == NULL || session->due >= last->due) {
		TAILQ_INSERT_TAIL(timers, session, timer_link);
	} else if (session->due <= first->due + (last->due - first->due) / 2) {
		while (first->due < session->due)
			first = TAILQ_NEXT(first, timer_link);
		TAILQ_INSERT_BEFORE(first, session, timer_link);
	} else {
		while (last->due > session->due)
			last = TAILQ_PREV(last, session_queue, timer_link);
		TAILQ_INSERT_AFTER(timers, last, session, timer_link);
	}
}

void session_set_timer(struct service_session *session, uint64_t due)
{
	if (session->due != 0)
		TAILQ_REMOVE(&session->reader->timers, session, timer_link);
	session->due = due;
	if (due != 0)
		insert_timer(&session->reader->timers, session);
}

/* After a read, the next waits for `low_water` bytes, or for the timer to lower the mark again. */
ssize_t session_discard(struct service_session *session, uint32_t events)
{
	const struct service_settings *settings = &session->service->settings;
	struct reader_thread *reader = session->reader;
	ssize_t size;

	if (events & SESSION_TIMER) {
		sockrx_set(session->socket, SOCKRX_LOW_WATER, 1);
		return -EAGAIN;
	}
	size = sockrx_recv(session->socket, reader->buffer, settings->read_size, SOCKRX_DONTWAIT);
	if (size > 0 && settings->low_water > 1 && session->due == 0) {
		sockrx_set(session->socket, SOCKRX_LOW_WATER, settings->low_water);
		session_set_timer(session, reader->now + GATHER_TIME);
	}
	return size;
}

void session_close(struct service_session *session)
{
	struct service *service = session->service;

	if (session->has_begun && service->ops->end != NULL)
		service->ops->end(session);
	session_set_timer(session, 0);
	sockrx_close(session->socket);
	session->socket = NULL;
	pthread_mutex_lock(&service->lock);
	LIST_REMOVE(session, link);
	pthread_mutex_unlock(&service->lock);
	SLIST_INSERT_HEAD(&session->reader->ended, session, ended_link);
	service->ended++;
}

void session_reset(struct service_session *session)
{
	sockrx_abort(session->socket);
	session_close(session);
}

void session_log_error(struct service_session *session, const char *text)
{
	service_log_error(session->service, session->socket, text);
}

void session_fail(struct service_session *session, const char *cause)
{
	session_log_error(session, cause);
	session_reset(session);
}
