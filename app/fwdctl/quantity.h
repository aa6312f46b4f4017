/* The numbers that flags take. Each leaves `value` alone if the flag is absent. */
#pragma once

#include <stdint.h>

#include "command.h"

/* These return 0, or say what is wrong and return the exit status. */

/* A whole number from 1, perhaps with K, M or G, which multiply by `kilo`. */
int flag_count(const struct invocation *invocation, int flag, unsigned kilo, uint64_t *value);

/* From a hundredth of a second to a year. */
int flag_seconds(const struct invocation *invocation, int flag, double *value);
