#include "fwd/linux/priority.h"

#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* Raises the session too, if fwd leads it: Linux may share a CPU among sessions first. */
static void raise_session(void)
{
	FILE *group = getsid(0) == getpid() ? fopen("/proc/self/autogroup", "we") : NULL;

	if (group == NULL)
		return;
	fprintf(group, "%d", NICENESS_PUNT);
	fclose(group);
}

void priority_raise(enum niceness niceness)
{
	if (sched_getscheduler(0) != SCHED_OTHER || getpriority(PRIO_PROCESS, 0) != 0 ||
	    setpriority(PRIO_PROCESS, 0, niceness) != 0)
		return;
	sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0});
	raise_session();
}
