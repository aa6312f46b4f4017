/*
 * Tells the workers which TCP connections Linux has, and on which ports it listens. Linux announces
 * neither, so this is polled.
 */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/table/fib.h"

/* `netlink` speaks NETLINK_SOCK_DIAG. On failure what was last read stays. */
void connections_refresh(struct netlink *netlink, struct fib *fib);
