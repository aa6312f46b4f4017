/*
 * The mirror's part for routes and nexthop objects, which writes the workers' routing tables.
 * ../mirror.h describes the entry points that all parts have.
 *
 * route_update.c applies Linux's messages to the RIB, and select.h derives the tables from that.
 * silent_deletion.h and resync.h make up for what Linux does not announce. reached_tables.h
 * says which tables there are.
 */
#pragma once

#include "fwd/linux/subscription.h"
#include "fwd/mirror/link/link_changes.h"
#include "fwd/mirror/route/object_watch.h"
#include "fwd/mirror/route/silent_deletion.h"
#include "fwd/mirror/route/walk.h"

/* The route that the dump showed last. */
struct dump_position {
	struct ip_prefix prefix;
	uint32_t table;    /* 0 before the first */
	bool was_selected; /* by a notification, perhaps before all its routes had been dumped */
};

struct route_part {
	struct route_selection selection;
	struct resync resync;
	bool has_marked; /* a table's `marked_length` has risen; for the owner to clear */

	const struct netns *netns;
	struct silent_deletions deletions;
	struct object_watch objects_at_once, objects_in_order;
	struct path_mtu_watch path_mtu_watch;
	void *reserve; /* given up when memory runs out, so that the rest of fwd can go on */
	struct table_walk walk;
	struct table_cursor dump_cursor; /* the next table that may need a dump of its own */
	bool dump_is_whole;              /* so far */
	struct dump_position dumped;
	struct table_cursor sweep_cursor;

	struct netlink requests, dump;
	struct subscription notifications; /* of routes, and of all that deletes them in silence */
	struct subscription object_notifications; /* see object_watch.h */
};

int route_part_open(struct route_part *part, const struct netns *netns, struct fib *fib,
                    const struct interface_table *interfaces, struct neighbor_table *neighbors,
                    int epoll_fd);
void route_part_close(struct route_part *part);
void route_part_resync(struct route_part *part);
bool route_part_step(struct route_part *part);
void route_part_tick(struct route_part *part);
bool route_part_is_settled(const struct route_part *part);

/* Reads at once what Linux does not announce, and would else wait for a tick. */
void route_part_sync(struct route_part *part);

/* What the parts below report. The second is a neighbor_listener. */
void route_part_follow_links(struct route_part *part, struct link_changes changes);
void route_part_follow_neighbor(void *context, struct neighbor_entry *neighbor);

/* route_update.c: netlink_readers for RTM_NEWROUTE and RTM_DELROUTE, whose context is the part. */
void route_update_notified(const struct nlmsghdr *message, void *context);
void route_update_dumped(const struct nlmsghdr *message, void *context);
