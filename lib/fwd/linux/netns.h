/*
 * The network namespace in which the twins live.
 *
 * No thread stays in it, because kernel-backed DPDK drivers look their interfaces up by name in
 * the calling thread's namespace. Descriptors are opened inside and used from outside.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "fwd/error.h"

struct netns {
	int fd;
	int home_fd;
	bool created;
	char path[PATH_MAX]; /* empty for fwd's own namespace */
};

/* Opens the namespace that `ip netns` knows as `name`, creating it if missing. NULL is our own. */
int netns_open(struct netns *netns, const char *name, struct error *error);

/* With `undo`, a namespace that netns_open() created is deleted. */
void netns_close(struct netns *netns, bool undo);

/* As socket() and open() inside the namespace, close-on-exec. They return a descriptor or -errno.
 */
int netns_socket(const struct netns *netns, int domain, int type, int protocol);
int netns_open_file(const struct netns *netns, const char *path, int flags);
