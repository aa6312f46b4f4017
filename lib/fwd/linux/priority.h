/* Lets a thread of fwd's go ahead of the routing daemon with which it may share a CPU. */
#pragma once

enum niceness {
	NICENESS_CONTROL = -5, /* or a daemon could add routes faster than they are mirrored */
	NICENESS_PUNT = -10,   /* and a keepalive goes before either */
};

/*
 * For the calling thread, and not those that it starts. It needs CAP_SYS_NICE, and yields to an
 * operator's choice.
 */
void priority_raise(enum niceness niceness);
