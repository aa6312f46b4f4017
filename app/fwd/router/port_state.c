#include "router/port_state.h"

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "router/interface.h"

#define RETRY_FIRST (100 * NANOSECONDS_PER_MILLISECOND)
#define RETRY_LONGEST (5 * NANOSECONDS_PER_SECOND)

/*
 * A larger MTU always takes a restart. em would accept a small rise while running, but then hands
 * over the pieces of an oversized frame as if each were a packet.
 */
static bool is_fit(const struct port *port, const struct link *twin)
{
	return !port->wants_reset && (!twin->exists || twin->mtu <= port->mtu);
}

/* A virtual port runs on while its twin is down, as stopping it would upset its peer for good. */
static bool should_run(const struct port *port, const struct link *twin)
{
	return port->is_virtual || (twin->exists && twin->up);
}

static enum port_job_kind job_needed(const struct port_state *state, const struct port *port,
                                     const struct link *twin)
{
	if (port->xdp != NULL || state->carried_mtu == 0)
		return PORT_JOB_NONE;
	if (!should_run(port, twin))
		return state->is_stopped ? PORT_JOB_NONE : PORT_JOB_STOP;
	if ((port->running && is_fit(port, twin)) || clock_now() < state->retry_at)
		return PORT_JOB_NONE;
	return PORT_JOB_START;
}

static void withdraw_from_workers(struct router *router, struct port *port)
{
	if (!port->running)
		return;
	port_device_counters(port); /* they stand still from here on */
	port->running = false;
	reclaim_wait(&router->fib->reclaim);
}

static void begin_job(struct router *router, unsigned index, enum port_job_kind kind, unsigned mtu)
{
	struct port_job *job = &router->port_states[index].job;

	*job = (struct port_job){kind, &router->ports[index], &router->pools, .mtu = mtu};
	port_job_begin(job);
}

static void begin_next_job(struct router *router, unsigned index, const struct link *twin)
{
	struct port_state *state = &router->port_states[index];
	struct port *port = &router->ports[index];
	enum port_job_kind kind = job_needed(state, port, twin);

	if (kind == PORT_JOB_NONE)
		return;
	withdraw_from_workers(router, port);
	if (port->is_busy)
		return;
	if (kind == PORT_JOB_START && port->wants_reset) {
		log_warning("%s: the device asks for a reset", port->name);
		/* Without carrier, its bond turns to the other members meanwhile. */
		if (twin->master_kind == LINK_BOND)
			interface_poll_link(router, index);
	}
	state->is_stopped = kind == PORT_JOB_STOP;
	begin_job(router, index, kind, twin->exists ? twin->mtu : port->mtu);
}

/* Returns whether Linux took the old MTU. */
static bool refuse_mtu(struct router *router, unsigned index, unsigned mtu, const char *why)
{
	unsigned old = router->port_states[index].carried_mtu;

	log_warning("%s: keeping MTU %u in place of %u: %s", router->ports[index].name, old, mtu,
	            why);
	return link_change(&router->netlink, router->twins[index].ifindex,
	                   (struct link_change){.mtu = old}) == 0;
}

static void take_failed_start(struct router *router, unsigned index)
{
	struct port_state *state = &router->port_states[index];
	const struct port *port = &router->ports[index];
	const struct port_job *job = &state->job;

	if (job->mtu > port->mtu && !port->is_broken) {
		/* If the twin has had another MTU since, that is the one to try. */
		if (router->views[index].link.mtu != job->mtu)
			return;
		refuse_mtu(router, index, job->mtu, job->error.text);
		/* The next start comes sooner, when the mirror sees the old MTU. */
		state->retry_at = clock_now() + RETRY_LONGEST;
		return;
	}
	if (state->retry_pause == 0)
		log_warning("%s: the port is out of use, and fwd will keep trying: %s", port->name,
		            job->error.text);
	state->retry_pause = RTE_MIN(2 * state->retry_pause ?: RETRY_FIRST, RETRY_LONGEST);
	state->retry_at = clock_now() + state->retry_pause;
	interface_poll_link(router, index);
}

static void take_start(struct router *router, unsigned index)
{
	struct port_state *state = &router->port_states[index];
	struct port *port = &router->ports[index];
	const struct link *twin = &router->views[index].link;

	if (state->retry_pause != 0)
		log_info("%s: the port is back in use", port->name);
	state->retry_pause = 0;
	state->carried_mtu = twin->exists && twin->mtu <= port->mtu ? twin->mtu : state->job.mtu;
	datapath_watch_port(&router->datapath, port);
	port->running = should_run(port, twin) && is_fit(port, twin);
}

static void take_outcome(struct router *router, unsigned index)
{
	struct port_state *state = &router->port_states[index];
	const struct port_job *job = &state->job;

	if (job->kind == PORT_JOB_READ_OPTICS) {
		state->optics_readings++;
		state->optics_result = job->result;
		state->optics_error = job->error;
		state->optics = job->optics;
		/* Or one reading after another could keep the link from ever being polled. */
		if (router->ports[index].running)
			interface_poll_link(router, index);
	} else if (job->kind == PORT_JOB_START) {
		(job->result == 0 ? take_start : take_failed_start)(router, index);
	}
}

bool port_state_follow(struct router *router, unsigned index, const struct link *twin)
{
	struct port_state *state = &router->port_states[index];
	const struct port *port = &router->ports[index];
	const struct link *before = &router->views[index].link;

	state->carried_mtu = state->carried_mtu ?: port->mtu;
	if (twin->exists && twin->mtu > port->negotiated.max_mtu) {
		char why[64];

		snprintf(why, sizeof(why), "the port carries at most %u", port->negotiated.max_mtu);
		if (refuse_mtu(router, index, twin->mtu, why))
			return false;
	}
	if (twin->exists && twin->mtu <= port->mtu)
		state->carried_mtu = twin->mtu;
	if (twin->mtu != before->mtu || twin->up != before->up)
		state->retry_at = 0;
	begin_next_job(router, index, twin);
	return true;
}

void port_states_work(struct router *router)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		if (router->ports[i].is_busy && port_job_end(&router->port_states[i].job, false))
			take_outcome(router, i);
		begin_next_job(router, i, &router->views[i].link);
	}
}

bool port_states_are_busy(const struct router *router)
{
	bool any = false;

	for (unsigned i = 0; i < router->config->port_count; i++)
		any |= router->ports[i].is_busy;
	return any;
}

bool port_states_are_settled(const struct router *router)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		const struct port_state *state = &router->port_states[i];
		const struct port *port = &router->ports[i];

		if ((port->is_busy && state->job.kind != PORT_JOB_READ_OPTICS) ||
		    job_needed(state, port, &router->views[i].link) != PORT_JOB_NONE)
			return false;
	}
	return true;
}

void port_state_read_optics(struct router *router, unsigned index)
{
	if (port_answers(&router->ports[index]))
		begin_job(router, index, PORT_JOB_READ_OPTICS, 0);
}

void port_states_stop(struct router *router)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		if (router->ports[i].is_busy)
			port_job_end(&router->port_states[i].job, true);
	}
}
