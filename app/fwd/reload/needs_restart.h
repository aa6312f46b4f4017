/* Finds the changes to a config file that a running fwd cannot follow. */
#pragma once

#include <jansson.h>

#include "config/config.h"

/* Returns an array of names such as "[port em0] mtu", or "[port em9]" for a whole section. */
json_t *needs_restart_list(const struct config *running, const struct config *fresh);

/* Whether `fresh` means the same twins in the same namespace, so that its routes fit them. */
bool twins_are_the_same(const struct config *running, const struct config *fresh);
