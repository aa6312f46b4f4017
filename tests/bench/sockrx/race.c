#include "race.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

#include <rte_debug.h>

struct caller {
	const struct bench_race *race;
	struct outcome *outcome;
};

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* A new thread starts with its creator's CPUs. */
static void move_to(long cpu, const cpu_set_t *allowed)
{
	cpu_set_t set = *allowed;

	if (cpu != UNPINNED) {
		CPU_ZERO(&set);
		CPU_SET(cpu, &set);
	}
	RTE_VERIFY(sched_setaffinity(0, sizeof(set), &set) == 0);
}

static void *run_caller(void *context)
{
	const struct caller *caller = context;

	pthread_setname_np(pthread_self(), "caller");
	caller->outcome->bytes = caller->race->call(caller->race->context);
	caller->outcome->caller_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	return NULL;
}

struct outcome race_run(const struct bench_race *race)
{
	const struct trial *trial = race->trial;
	bool may_share_cpu =
		trial->caller_cpu == trial->worker_cpu || trial->caller_cpu == UNPINNED;
	struct outcome outcome = {0};
	struct caller caller = {race, &outcome};
	cpu_set_t allowed;
	pthread_t thread;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	move_to(trial->caller_cpu, &allowed);
	RTE_VERIFY(pthread_create(&thread, NULL, run_caller, &caller) == 0);
	move_to(trial->worker_cpu, &allowed);

	int64_t cpu_at_start = clock_ns(CLOCK_THREAD_CPUTIME_ID), start = now_ns();

	for (int64_t now = start; now < start + trial->milliseconds * SECOND / 1000; now = now_ns())
		if (!race->work(race->context, now) && may_share_cpu)
			sched_yield();
	outcome.elapsed_ns = now_ns() - start;
	outcome.worker_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_at_start;
	race->stop(race->context);
	pthread_join(thread, NULL);
	move_to(UNPINNED, &allowed);
	return outcome;
}
