/* Tells the XDP programs what is addressed to the router, and which of that is for a service. */
#pragma once

#include "router/router.h"

/* After addresses or services may have changed. It does nothing without an XDP port. */
void locals_publish(struct router *router);

/*
 * Logs each listener on an address that the router lacks. That is no error, since a daemon such as
 * keepalived may add the address later.
 */
void locals_warn_of_unreachable_listeners(struct router *router);
