/*
 * Keeps the groups that stand for nexthop objects in step with Linux.
 *
 * It hears each event twice. On a socket of their own, events are handled at once, so that a
 * failover never waits behind route changes. Among the routes' notifications they come in order,
 * which alone tells the routes of a deleted object from those of a later one with the same id.
 */
#pragma once

#include "fwd/mirror/route/rib_group.h"

/* One of the two sockets. Times are readings of the group table's `clock`. */
struct object_watch {
	struct rib_group_table *groups;
	uint64_t empty_at;        /* when the socket was last found empty */
	uint64_t carrier_lost_at; /* when it last told of a link without a carrier */
};

/* netlink_readers whose context is the watch. They ignore all but links and nexthop objects. */
void object_watch_handle_at_once(const struct nlmsghdr *message, void *context);
void object_watch_handle_in_order(const struct nlmsghdr *message, void *context);

static inline void object_watch_note_empty(struct object_watch *watch)
{
	watch->empty_at = watch->groups->clock;
}
