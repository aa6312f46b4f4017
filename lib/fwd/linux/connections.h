/* Tells the workers which TCP connections Linux has. Linux announces none, so this is polled. */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/table/fib.h"

/* `netlink` speaks NETLINK_SOCK_DIAG. On failure the last set stays. */
void connections_refresh(struct netlink *netlink, struct fib *fib);
