#include "service/reader.h"

#include <signal.h>
#include <stdio.h>

#include <rte_jhash.h>
#include <rte_pause.h>

#include "fwd/base/clock.h"

enum {
	EVENTS_PER_TURN = 64,
	ACCEPTS_PER_TURN = 64,
};

/* An event's context is a session, or else a listener with this bit set. */
#define LISTENER_MARK ((uintptr_t)1)

static struct reader_thread *choose_reader(const struct service *service,
                                           const struct sockrx_socket *socket)
{
	_Alignas(uint32_t) struct sockrx_address peer = sockrx_peer_address(socket);
	uint64_t lot = service->ops->groups_by_peer ? rte_jhash(peer.ip, sizeof(peer.ip), 0)
	                                            : service->accepted;

	return service->readers[lot % service->reader_count];
}

static void accept_some(const struct service *service, struct sockrx_listener *listener)
{
	struct sockrx_socket *socket;

	for (int i = 0; i < ACCEPTS_PER_TURN && sockrx_accept(listener, 0, &socket) == 0; i++)
		session_create(choose_reader(service, socket), socket);
}

void reader_watch_listener(struct reader_thread *reader, struct sockrx_listener *listener)
{
	sockrx_watch_listener(listener, reader->poller, (char *)listener + LISTENER_MARK);
}

static int64_t next_timeout(const struct reader_thread *reader)
{
	const struct service_session *first = TAILQ_FIRST(&reader->timers);

	if (first == NULL)
		return SOCKRX_FOREVER;
	return first->due > reader->now ? (int64_t)(first->due - reader->now) : 0;
}

static int poll_events(struct reader_thread *reader, struct sockrx_event *events, int64_t timeout)
{
	int count = sockrx_poller_wait(reader->poller, events, EVENTS_PER_TURN, timeout);

	reader->now = clock_now();
	return count;
}

/*
 * Waking a thread costs the worker a system call. So a reader spins first, but only while that
 * pays: if work last came too late to be caught, it sleeps at once.
 */
static int await_events(struct reader_thread *reader, struct sockrx_event *events)
{
	uint64_t began = reader->now;
	uint64_t spin_until = began + (reader->last_wait < reader->spin_ns ? reader->spin_ns : 0);
	int count = 0;

	while (count == 0 && reader->now < spin_until && next_timeout(reader) != 0) {
		rte_pause();
		count = poll_events(reader, events, 0);
	}
	/* Check `stopping` first: an earlier poll may have taken its interruption. */
	if (count == 0 && !reader->stopping)
		count = poll_events(reader, events, next_timeout(reader));
	reader->last_wait = reader->now - began;
	return count;
}

/* Takes ready events without timing a wait, which would mislead the choice to spin. */
static int next_events(struct reader_thread *reader, struct sockrx_event *events)
{
	return poll_events(reader, events, 0) ?: await_events(reader, events);
}

static void free_ended(struct reader_thread *reader)
{
	while (!SLIST_EMPTY(&reader->ended)) {
		struct service_session *session = SLIST_FIRST(&reader->ended);

		SLIST_REMOVE_HEAD(&reader->ended, ended_link);
		free(session);
	}
}

static void *run(void *argument)
{
	struct reader_thread *reader = argument;

	while (!reader->stopping) {
		struct sockrx_event events[EVENTS_PER_TURN];
		int count = next_events(reader, events);

		for (int i = 0; i < count; i++) {
			char *context = events[i].context;

			if ((uintptr_t)context & LISTENER_MARK)
				accept_some(reader->service, (void *)(context - LISTENER_MARK));
			else
				session_serve((void *)context, events[i].events);
		}
		while (next_timeout(reader) == 0)
			session_serve(TAILQ_FIRST(&reader->timers), SESSION_TIMER);
		free_ended(reader);
	}
	return NULL;
}

/* With a CPU for each reader, each is pinned to its own. Otherwise they share them all. */
static cpu_set_t cpus_for(const struct service_settings *settings, unsigned index)
{
	cpu_set_t cpus = settings->reader_cpus;

	if (CPU_COUNT(&cpus) == 0) {
		sched_getaffinity(0, sizeof(cpus), &cpus);
	} else if (CPU_COUNT(&cpus) == (int)settings->readers) {
		for (unsigned cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
			if (CPU_ISSET(cpu, &cpus) && seen++ != index)
				CPU_CLR(cpu, &cpus);
		}
	}
	return cpus;
}

/* Starts the thread and checks its affinity: Linux silently leaves out CPUs that it cannot give. */
static int create_thread(struct reader_thread *reader, const cpu_set_t *cpus)
{
	pthread_attr_t attributes;
	cpu_set_t granted;
	sigset_t signals;
	int result;

	sigfillset(&signals);
	sigdelset(&signals, SIGURG); /* by which host/privileges.c reaches it */
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &signals);
	pthread_attr_setaffinity_np(&attributes, sizeof(*cpus), cpus);
	result = -pthread_create(&reader->thread, &attributes, run, reader);
	pthread_attr_destroy(&attributes);
	if (result != 0)
		return result;
	pthread_getaffinity_np(reader->thread, sizeof(granted), &granted);
	if (CPU_EQUAL(&granted, cpus))
		return 0;
	reader_stop(reader);
	return -EINVAL;
}

int reader_start(struct reader_thread **made, struct service *service, unsigned index,
                 struct error *error)
{
	const struct service_settings *settings = &service->settings;
	struct reader_thread *reader = calloc(
		1, sizeof(*reader) + RTE_MAX(settings->read_size, (size_t)READER_BUFFER_MIN));
	cpu_set_t cpus = cpus_for(settings, index), shared;
	char name[16];
	int result;

	if (reader == NULL ||
	    sockrx_poller_create(service->environment.stack, &reader->poller) != 0) {
		free(reader);
		return error_set(error, ENOMEM, "out of memory");
	}
	reader->service = service;
	TAILQ_INIT(&reader->timers);
	CPU_AND(&shared, &cpus, &service->environment.worker_cpus);
	reader->spin_ns = CPU_COUNT(&shared) == 0 ? settings->busy_poll * UINT64_C(1000) : 0;
	result = create_thread(reader, &cpus);
	if (result != 0) {
		reader_destroy(reader);
		if (result == -EINVAL)
			return error_set(
				error, EINVAL,
				"reader_cpus lists a CPU that does not exist, or is not open to fwd\n"
				"  choose among those that lscpu lists as on-line");
		return error_set(
			error, -result,
			"cannot start a reader: %s\n  raise the limit on threads, or lower readers",
			strerror(-result));
	}
	snprintf(name, sizeof(name), "svc-%s", settings->name);
	pthread_setname_np(reader->thread, name);
	*made = reader;
	return 0;
}

void reader_stop(struct reader_thread *reader)
{
	reader->stopping = true;
	sockrx_poller_interrupt(reader->poller);
	pthread_join(reader->thread, NULL);
}

void reader_destroy(struct reader_thread *reader)
{
	free_ended(reader);
	sockrx_poller_close(reader->poller);
	free(reader);
}

double reader_cpu_seconds(const struct reader_thread *reader)
{
	struct timespec used = {0};
	clockid_t clock;

	if (pthread_getcpuclockid(reader->thread, &clock) == 0)
		clock_gettime(clock, &used);
	return used.tv_sec + (double)used.tv_nsec / NANOSECONDS_PER_SECOND;
}
