/* The control socket's file: who may open it, and what is done about one that is already there. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "fwd/base/error.h"

struct control_listener {
	int fd; /* does not block */
	struct sockaddr_un address;
	bool made_folder;
};

/*
 * Listens at `path`, for fwd's own user alone. Replaces a socket that a dead process left, but
 * never a live one or another kind of file.
 */
int control_listener_open(struct control_listener *listener, const char *path, struct error *error);
void control_listener_close(struct control_listener *listener);

/* Lets in the members of a group, given by name or number. NULL lets in no more. */
int control_listener_share(const struct control_listener *listener, const char *group,
                           struct error *error);
