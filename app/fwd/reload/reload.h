/*
 * Reads the config file again, and applies all that can change while fwd runs, or nothing.
 *
 * A route file can take seconds to read and to give to Linux, so a thread of its own does those two
 * steps while the control thread goes on. Whatever can fail comes before whatever cannot be undone.
 * What is not in force after that is listed in the report, under `needs_restart` or `failed`.
 */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "reload/mtu.h"
#include "reload/waiting.h"

/* Starts zeroed, but for the first two. */
struct reload {
	struct router *router;
	const struct options *options;
	enum {
		RELOAD_IDLE,
		RELOAD_READING,
		RELOAD_PROVISIONING,
		RELOAD_SETTLING, /* ports are restarting for a new MTU */
	} phase;
	pthread_t thread;
	uint64_t wanted, begun, ended; /* readings are numbered from 1 */

	/* While the thread runs, these are its alone. */
	struct config *fresh;
	int result;
	struct error error;
	struct provision_changes changes;
	struct waiting_entries waiting;

	struct mtu_changes mtus;
	json_t *draft;             /* of the report, while ports settle */
	struct reload_lists lists; /* in the draft */

	/* Of the last reading that ended. */
	json_t *report; /* NULL if it was refused */
	struct error refusal;
};

/*
 * A file may never end, so its reader is left running: `reload` must last as long as the process.
 */
void reload_stop(struct reload *reload);

/* Asks for a reading that begins after this call. Returns a ticket, which is never 0. */
uint64_t reload_request(struct reload *reload);

/* Takes the next step, if it is due. Returns whether one is still to come. */
bool reload_work(struct reload *reload);

/* The report of `fwdctl reload`, or NULL with an error. The error is empty if it is too early. */
json_t *reload_outcome(const struct reload *reload, uint64_t ticket, struct error *error);
