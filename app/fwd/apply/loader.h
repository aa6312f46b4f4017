/* Gives Linux the entries of a provision, and keeps its undo log so that they can be taken back. */
#pragma once

#include "apply/batch.h"
#include "apply/record.h"
#include "provision/undo_log.h"

struct loader {
	const struct provision *provision;
	/* If Linux refuses an entry that this one had too, that is only a warning. */
	const struct provision *previous;
	struct record *record;
	struct request_batch *batch;
	int result; /* of the first failure; after one, nothing more is added */
	unsigned warnings;
	size_t lost; /* as in struct provision_changes */
	struct error first_lost;
	struct error *error;
};

/* Takes what a survey returned, and makes a failure the loader's. */
void loader_check_survey(struct loader *loader, int result);

/*
 * Adds all that the undo log does not show to be in Linux already, each after the record has it.
 * Addresses and neighbours must have been surveyed.
 */
void loader_add_all(struct loader *loader);

/* Deletes all that was added, restores all that was displaced, and clears the undo log. */
void loader_undo(struct loader *loader);
