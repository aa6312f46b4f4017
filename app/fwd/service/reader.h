/*
 * A thread that serves any number of one service's sessions, from one poller. The first reader also
 * accepts, and deals the sessions out.
 */
#pragma once

#include "service/session.h"

enum {
	READER_BUFFER_MIN = 128 << 10
};

struct reader_thread {
	struct service *service;
	struct sockrx_poller *poller;
	pthread_t thread;
	atomic_bool stopping;

	/* The rest is the thread's own while it runs. */
	uint64_t now;       /* when its last wait ended */
	uint64_t spin_ns;   /* the longest that it may spin; 0 if it shares a CPU with a worker */
	uint64_t last_wait; /* how long it last had to wait for work */
	TAILQ_HEAD(session_queue, service_session) timers; /* the earliest first */
	SLIST_HEAD(, service_session) ended;               /* freed once no event can name them */
	void *state;                                       /* the service type's */
	uint8_t buffer[]; /* scratch, of `read_size` bytes or the minimum */
};

int reader_start(struct reader_thread **made, struct service *service, unsigned index,
                 struct error *error);

/* Returns once the thread has ended, and so leaves its sessions to the caller. */
void reader_stop(struct reader_thread *reader);
void reader_destroy(struct reader_thread *reader);

void reader_watch_listener(struct reader_thread *reader, struct sockrx_listener *listener);
double reader_cpu_seconds(const struct reader_thread *reader);
