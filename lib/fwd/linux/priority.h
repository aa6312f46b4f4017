/* Lets a thread of fwd's go ahead of the routing daemon with which it may share a CPU. */
#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

enum niceness {
	NICENESS_CONTROL = -5, /* or a daemon could add routes faster than they are mirrored */
	NICENESS_PUNT = -10,   /* and a keepalive goes before either */
};

/* Not for threads that it starts later. It needs CAP_SYS_NICE, and yields to an operator's choice.
 */
static inline void priority_raise(enum niceness niceness)
{
	if (sched_getscheduler(0) == SCHED_OTHER && getpriority(PRIO_PROCESS, 0) == 0 &&
	    setpriority(PRIO_PROCESS, 0, niceness) == 0)
		sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0});
}
