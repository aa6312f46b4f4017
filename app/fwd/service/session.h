/* One connection of a service. These calls are for the session's reader, and none of them waits. */
#pragma once

#include <sockrx/stats.h>

#include "service/service.h"

enum {
	SESSION_TIMER = 1 << 16 /* an event, beside enum sockrx_events */
};

struct service_session {
	struct service *service;
	struct reader_thread *reader;
	struct sockrx_socket *socket; /* NULL once the session has ended */
	uint64_t serial;              /* in the order of accepting */
	uint32_t awaited;             /* enum sockrx_events */
	uint64_t due;                 /* of its timer, or 0 */
	bool has_begun;

	LIST_ENTRY(service_session) link;
	TAILQ_ENTRY(service_session) timer_link;
	SLIST_ENTRY(service_session) ended_link;
};

/* Gives `socket` to `reader`, from any thread. Once begun, the session awaits SOCKRX_READABLE. */
void session_create(struct reader_thread *reader, struct sockrx_socket *socket);
void session_serve(struct service_session *session, uint32_t events);

/* With no events, it hears only of its timer, and not even of a failure. */
void session_await(struct service_session *session, uint32_t events);

/* Replaces its one timer. `due` is on the clock of the reader's `now`; 0 means never. */
void session_set_timer(struct service_session *session, uint64_t due);

/*
 * Reads and forgets, with few wake-ups. It needs the timer, and must get every event.
 * Returns as sockrx_recv does.
 */
ssize_t session_discard(struct service_session *session, uint32_t events);

/*
 * These end it: with a FIN behind what is queued, with a reset, or with a reset that is counted and
 * logged. Its memory lasts until the reader's turn is over.
 */
void session_close(struct service_session *session);
void session_reset(struct service_session *session);
void session_fail(struct service_session *session, const char *cause);

void session_log_error(struct service_session *session, const char *text);
