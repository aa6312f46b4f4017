/*
 * The mirror's part for the neighbours on the followed interfaces.
 * ../mirror.h describes the entry points that all parts have.
 */
#pragma once

#include "fwd/linux/subscription.h"
#include "fwd/mirror/link/interface_table.h"
#include "fwd/mirror/neighbor/neighbor_table.h"

struct neighbor_listener {
	/* The entry has a new state. One that is unresolved may be freed during the call. */
	void (*changed)(void *context, struct neighbor_entry *neighbor);
	void *context;
};

enum neighbor_resync_state {
	NEIGHBORS_IDLE,
	NEIGHBORS_DUMPING,
	NEIGHBORS_SWEEPING, /* asking about each entry that the dump did not show */
};

struct neighbor_part {
	struct neighbor_table table;

	const struct interface_table *interfaces;
	struct neighbor_listener listener;

	bool wants_resync;
	enum neighbor_resync_state state;
	uint8_t generation;
	struct neighbor_entry swept; /* the address and ifindex that the sweep has reached */

	struct netlink requests, dump;
	struct subscription notifications;
};

int neighbor_part_open(struct neighbor_part *part, const struct netns *netns,
                       const struct interface_table *interfaces, struct neighbor_listener listener,
                       int epoll_fd);
void neighbor_part_close(struct neighbor_part *part);
void neighbor_part_resync(struct neighbor_part *part);
bool neighbor_part_step(struct neighbor_part *part);
/* Has Linux probe the stale or unresolved entries that are `in_use`, and clears that mark. */
void neighbor_part_tick(struct neighbor_part *part);
bool neighbor_part_is_settled(const struct neighbor_part *part);
