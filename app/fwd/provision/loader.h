/* Gives Linux the entries of a provision, and keeps its ledger so that they can be taken back. */
#pragma once

#include "provision/batch.h"
#include "provision/ledger.h"

struct loader {
	const struct provision *provision;
	struct ledger *ledger;
	struct batch *batch;
	int result; /* of the first failure; after one, nothing more is added */
	struct error *error;
};

int loader_open(struct loader *loader, const struct provision *provision, const struct netns *netns,
                struct error *error);
void loader_close(struct loader *loader);

/* As survey_routes(), but a failure becomes the loader's. */
void loader_survey(struct loader *loader, const struct provision *provision, struct ledger *ledger);

/* Adds all that the ledger does not show to be in Linux already. */
void loader_add_all(struct loader *loader);

/* Deletes all that was added, restores all that was displaced, and clears the ledger. */
void loader_undo(struct loader *loader);

/* The same, but only for what would outlive the twins. */
void loader_withdraw(struct loader *loader);
