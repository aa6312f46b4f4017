/* Tells the XDP programs what is addressed to the router, and which of that is for a service. */
#pragma once

#include "router/router.h"

/* After addresses or services may have changed. It does nothing without an XDP port. */
void locals_publish(struct router *router);
