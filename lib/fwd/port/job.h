/*
 * Makes one slow call to a port's driver, on a thread of its own. A start can take 2 s on ice or on
 * multispeed fibre, and a transceiver is read a byte at a time; meanwhile the control thread has
 * routes to follow.
 *
 * A driver takes one caller at a time, so the port is busy from port_job_begin() until
 * port_job_end() returns true. The control thread then leaves the device alone.
 */
#pragma once

#include <pthread.h>

#include "fwd/port/optics.h"
#include "fwd/port/port.h"

enum port_job_kind {
	PORT_JOB_NONE,
	/* For these two, no worker may be using the port. */
	PORT_JOB_START, /* after a reset, if the device needs one */
	PORT_JOB_STOP,
	PORT_JOB_READ_OPTICS,
};

struct port_job {
	/* For the caller to fill in. */
	enum port_job_kind kind;
	struct port *port;
	struct pool_set *pools; /* for a start */
	unsigned mtu;

	/* The outcome. */
	int result;
	struct error error;
	struct optics_memory optics;

	bool needs_reset;
	bool has_thread;
	atomic_bool is_done;
	pthread_t thread;
};

/* The port must not be busy. */
void port_job_begin(struct port_job *job);

/*
 * Returns whether the job is over, and waits for that if `waits`. After a start that worked, it is
 * for the caller to set the port `running`.
 */
bool port_job_end(struct port_job *job, bool waits);
