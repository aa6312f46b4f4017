/* Runs one comparison of the tables at a time, for however many clients want one. */
#pragma once

#include <jansson.h>

#include "fwd/mirror/verify.h"

/* Starts zeroed. */
struct verifier {
	struct verification *run;      /* or NULL */
	uint64_t wanted, begun, ended; /* runs are numbered from 1 */
	json_t *report;                /* of the last that ended; NULL if it failed */
	struct error failure;
};

/* For when the mirror is not busy. Takes a step, and returns whether another is due. */
bool verifier_work(struct verifier *verifier, const struct mirror *mirror);
void verifier_stop(struct verifier *verifier);
