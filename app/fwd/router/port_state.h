/*
 * Brings each DPDK port to the state that its twin and its driver ask for: stopped, running with a
 * larger MTU, or reset. Each step is a job (port/job.h), so the mirror never waits for a driver.
 * Nothing is queued: when a job ends, the next follows from how things then stand.
 */
#pragma once

#include "fwd/port/job.h"

struct router;

/* Starts zeroed. */
struct port_state {
	struct port_job job;
	bool is_stopped;      /* because its twin is down */
	unsigned carried_mtu; /* the twin's latest that the port could carry; 0 until it is known */
	uint64_t retry_at, retry_pause; /* after a start that failed */

	/* The last reading of the transceiver, and how many there have been. */
	uint64_t optics_readings;
	int optics_result;
	struct error optics_error;
	struct optics_memory optics;
};

/*
 * Takes a twin's new settings, before the tables do. Returns false if the port cannot carry its
 * MTU, and the twin has been given the old one again.
 */
bool port_state_follow(struct router *router, unsigned index, const struct link *twin);

/* Ends and begins jobs. */
void port_states_work(struct router *router);

/* Whether any job is under way. Nothing announces its end. */
bool port_states_are_busy(const struct router *router);

/* Whether no port is starting or stopping, or about to. One that waits to try again is settled. */
bool port_states_are_settled(const struct router *router);

/* Begins to read the transceiver, if the port is free. `optics_readings` grows when that ends. */
void port_state_read_optics(struct router *router, unsigned index);

/* Waits for the jobs that are under way. */
void port_states_stop(struct router *router);
