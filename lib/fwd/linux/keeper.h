/*
 * A small process that keeps the twins for a while after fwd has ended, however it ended. To Linux
 * nothing then happens, so routes, nexthop objects and sessions are all there for the next fwd.
 */
#pragma once

#include <sys/types.h>

#include "fwd/linux/twin.h"

/* Forks, so it comes before any thread or hugepage. Returns the process's id, or -errno. */
pid_t keeper_start(const struct netns *netns, const struct twin *twins, unsigned count,
                   unsigned seconds, struct error *error);

/* Ends it at once. */
void keeper_dismiss(pid_t keeper);
