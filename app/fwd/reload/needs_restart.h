/* Finds the changes to a config file that a running fwd cannot follow. */
#pragma once

#include <jansson.h>

#include "config/config.h"

/* Returns an array of names such as "[port em0] mac", or "[port em9]" for a whole section. */
json_t *needs_restart_list(const struct config *running, const struct config *fresh);

bool have_same_netns(const struct config *a, const struct config *b);

/* The port of `other` that means the same twin as the port of `config` at `index`, or NULL. */
const struct port_config *port_with_same_twin(const struct config *config, unsigned index,
                                              const struct config *other);
