/*
 * Moves frames between the punt exchange and the twins. It is a thread of its own so that nothing
 * the control thread does, such as loading a million routes, delays a keepalive.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "fwd/linux/twin.h"
#include "fwd/port/counters.h"
#include "fwd/punt/punt_exchange.h"
#include "fwd/punt/raw_output.h"
#include "fwd/punt/twin_io.h"

/* How far the thread has come with a worker's struct punt_flush. */
struct flush_progress {
	uint32_t asked;
	uint32_t ends[PUNT_CLASSES]; /* of the worker's queues, when it was seen to ask */
	bool is_given;               /* Linux has had all up to those */
	uint64_t unread;             /* then: a bit for each twin that has not been emptied since */
};

/* The ends of a worker's queues, when the thread last looked for first replies. */
struct reply_barrier {
	uint32_t replies, local, new_flows;
};

struct punt_thread {
	struct punt_exchange *exchange;
	const struct twin *twins;
	struct raw_output raw_output;
	struct netlink netfilter; /* closed if the kernel has none */
	struct flush_progress flushes[WORKERS_MAX];
	struct reply_barrier barriers[WORKERS_MAX];
	struct twin_io *ios;      /* for each port */
	uint64_t likely_readable; /* a bit for each twin that has had a large write in this turn */
	pthread_t thread;
	sem_t running;
	bool started;
	atomic_bool stopping;
	struct port_counters counters[PORTS_MAX];
};

/* `punt` is zeroed. The thread inherits the caller's CPUs. */
int punt_thread_start(struct punt_thread *punt, struct punt_exchange *exchange,
                      const struct netns *netns, const struct twin *twins, struct error *error);
void punt_thread_stop(struct punt_thread *punt);

/*
 * Merges segments only for the twins that have GRO on, as `ethtool -K` sets it. It is for the
 * control thread to call now and then, since asking can wait long for a lock in Linux.
 */
void punt_thread_follow_gro(struct punt_thread *punt);
