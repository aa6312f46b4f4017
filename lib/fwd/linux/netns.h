/*
 * The network namespace in which the twins live.
 *
 * No thread stays in it, because kernel-backed DPDK drivers look their interfaces up by name in
 * the calling thread's namespace. Descriptors are opened inside and used from outside.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "fwd/base/error.h"

struct netns {
	int fd;
	int home_fd;
	bool created;
	bool is_other;       /* not fwd's own */
	char path[PATH_MAX]; /* where it has a name */
};

/* Tells a namespace from all others, earlier and later ones too. */
struct netns_id {
	char boot[40];   /* the kernel's boot_id */
	uint64_t cookie; /* never used again in that boot */
	uint64_t inode;  /* given to another namespace once this one has ended */
	/* If it has a name: that, and which folder /run/netns was, as containers have their own. */
	uint64_t folder_device, folder_inode;
	char name[NAME_MAX + 1];
};

/* Opens the namespace that `ip netns` knows as `name`, creating it if missing. NULL is our own. */
int netns_open(struct netns *netns, const char *name, struct error *error);

bool netns_exists(const char *name);

/* Returns 0 or -errno. It needs Linux 5.14. */
int netns_identify(const struct netns *netns, struct netns_id *id);

/*
 * Whether `earlier` is sure to have ended, or to have lost the name by which it was reached.
 * `current` is the id of any namespace that exists.
 */
bool netns_is_gone(const struct netns_id *earlier, const struct netns_id *current);

/* What a shell command must begin with to run inside: "ip netns exec NAME ", or "". */
struct netns_prefix {
	char text[NAME_MAX + 16];
};
struct netns_prefix netns_command_prefix(const struct netns *netns);

/* With `undo`, a namespace that netns_open() created is deleted. */
void netns_close(struct netns *netns, bool undo);

/*
 * As socket() and open() inside the namespace, close-on-exec.
 * They return a descriptor or -errno.
 */
int netns_socket(const struct netns *netns, int domain, int type, int protocol);
int netns_open_file(const struct netns *netns, const char *path, int flags);

/* Calls `function` inside the namespace, and returns its result or -errno. */
int netns_run(const struct netns *netns, int (*function)(void *context), void *context);
