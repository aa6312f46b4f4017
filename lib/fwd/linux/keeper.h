/*
 * A small process that holds a twin's descriptor, so that the twin keeps its carrier after fwd, and
 * hands it to the next fwd. Opening the TAP afresh would do as well, but each time Linux would go
 * through all its IPv6 routes.
 *
 * A keeper listens on an abstract socket in the twins' namespace, named after the twin.
 */
#pragma once

#include <sys/types.h>

#include "fwd/linux/netns.h"

struct held_fds {
	int twin_fd, listener_fd; /* or -1 */
};

/* Gives nothing if there is no keeper, or its fwd still runs. Otherwise the keeper ends. */
struct held_fds keeper_ask(const struct netns *netns, const char *twin);

/*
 * Call it before any thread is started. It takes over the listener, or opens one. The keeper ends
 * `seconds` after this process. Returns its id, or -errno with an error.
 */
pid_t keeper_start(const struct netns *netns, const char *twin, struct held_fds held,
                   unsigned seconds, struct error *error);

/* Ends it at once. */
void keeper_dismiss(pid_t keeper);
