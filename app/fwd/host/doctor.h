/* Checks the config against the machine, and reports each problem with its cure. */
#pragma once

#include "config/config.h"

enum doctor_audience {
	DOCTOR_REPORT, /* every finding, on standard output */
	DOCTOR_START,  /* errors and warnings, in the log */
};

/* Changes nothing. Returns the number of errors: findings with which fwd cannot start. */
unsigned doctor_examine(const struct config *config, const struct options *options,
                        enum doctor_audience audience);
