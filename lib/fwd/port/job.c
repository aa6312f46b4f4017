#include "fwd/port/job.h"

static int start(struct port_job *job)
{
	int result = job->needs_reset ? port_reset(job->port, &job->error) : 0;

	job->needs_reset = result != 0;
	return result ?: port_start_device(job->port, job->pools, job->mtu, &job->error);
}

static void *run(void *argument)
{
	struct port_job *job = argument;

	if (job->kind == PORT_JOB_START)
		job->result = start(job);
	else if (job->kind == PORT_JOB_READ_OPTICS)
		job->result = optics_read(job->port->ethdev, &job->optics, &job->error);
	else
		port_stop(job->port);
	job->is_done = true;
	return NULL;
}

void port_job_begin(struct port_job *job)
{
	struct port *port = job->port;

	/* Take the request now, so that one which comes during the reset leads to another. */
	if (job->kind == PORT_JOB_START)
		job->needs_reset = atomic_exchange(&port->wants_reset, false) || port->is_broken;
	port->is_busy = true;
	job->has_thread = pthread_create(&job->thread, NULL, run, job) == 0;
	if (!job->has_thread)
		run(job);
}

bool port_job_end(struct port_job *job, bool waits)
{
	struct port *port = job->port;

	if (!waits && !job->is_done)
		return false;
	if (job->has_thread)
		pthread_join(job->thread, NULL);
	port->is_busy = false;
	if (job->kind == PORT_JOB_START)
		port->is_broken = job->needs_reset;
	if (job->kind == PORT_JOB_START && job->result == 0)
		port_finish_start(port, job->mtu);
	else
		port_update_filter(port);
	return true;
}
