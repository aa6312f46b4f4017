/* `fwd --make-twins`. */
#pragma once

#include "config/config.h"

/*
 * Makes the namespace and those twins that are missing, without carrier, so that a ruleset can name
 * them before fwd starts. Prints what identifies the namespace and each twin.
 */
int make_twins(const struct config *config, struct error *error);
