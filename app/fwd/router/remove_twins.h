/* `fwd --remove-twins`. */
#pragma once

#include "config/config.h"

/*
 * Deletes the twins of the config's present and earlier ports, and all the addresses, neighbours
 * and routes that fwd has added. It refuses while an fwd has them.
 */
int remove_twins(const struct config *config, struct error *error);
