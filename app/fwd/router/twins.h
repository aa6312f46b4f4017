/* Gives each port its twin at start, from an earlier fwd if one has left it, and lets go at exit.
 */
#pragma once

#include "router/router.h"

/* Opens the namespace and the record, creates or adopts the twins, and sets their sysctls. */
int twins_open(struct router *router, struct error *error);

/* Gives the twin of a DPDK port, which has been started, its MAC and MTU. */
int twins_bring_up(struct router *router, unsigned index, struct error *error);

/* Closes the ports too. With `undo`, all is left as it was before twins_open(). */
void twins_close(struct router *router, bool undo);

/*
 * `fwd --remove-twins`: deletes the twins of the config's present and earlier ports, and all the
 * addresses, neighbours and routes that fwd has added. It refuses while an fwd has them.
 */
int twins_remove(const struct config *config, struct error *error);
