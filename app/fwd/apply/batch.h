/* Sends requests to Linux many at a time, and hears only of those that it refuses. */
#pragma once

#include <net/if.h>

#include "fwd/base/bounds.h"
#include "fwd/linux/netlink.h"

enum {
	BATCH_MESSAGE_BYTES_MAX = 32768,
	BATCH_LINKS = 64,
};

/* `tag` is the request's; `code` is a -errno, and `words` are Linux's own. */
typedef void batch_listener(uint32_t tag, int code, const char *words, void *context);

struct batch_link {
	char name[IFNAMSIZ];
	int index;
};

/* Twins by the names that entries have for them, which hold also after a rename in Linux. */
struct twin_names {
	struct batch_link links[PORTS_MAX];
	unsigned count;
};

struct request_batch {
	struct netlink netlink;
	struct twin_names twins; /* none at first */
	batch_listener *refused; /* may be NULL */
	void *context;
	struct batch_link links[BATCH_LINKS];
	unsigned links_seen;
	unsigned count;
	size_t used;
	_Alignas(8) char buffer[2 * BATCH_MESSAGE_BYTES_MAX];
};

int batch_open(struct request_batch **batch, const struct netns *netns);
void batch_close(struct request_batch *batch);

/* The index of the interface, or 0 if there is none. `name` is padded with zeros. */
int batch_link_index(struct request_batch *batch, const char name[IFNAMSIZ]);

/* The other way. Returns false if no name leads to that interface. */
bool batch_link_name(struct request_batch *batch, int index, char name[IFNAMSIZ]);

/* Starts a request, which counts only once it is committed. A commit may send the batch. */
struct nlmsghdr *batch_begin(struct request_batch *batch, uint16_t type, uint16_t flags,
                             uint32_t tag);
void batch_commit(struct request_batch *batch, const struct nlmsghdr *message);

/* When this returns, Linux has dealt with every request, and the listener has heard. */
void batch_flush(struct request_batch *batch);
