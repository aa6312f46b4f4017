/*
 * Finds the routes that Linux deletes without a notification, from the events that it does
 * announce.
 *
 * - An interface goes down or is removed, and Linux deletes its routes. The mirror removes them
 *   likewise, or resyncs if they are many or have several nexthops.
 *
 * After the other events, the mirror resyncs each table that still has a route that Linux may have
 * deleted:
 * - An IPv4 address goes, and with it the routes that have it as their source. An interface's last
 *   address takes all its IPv4 routes along.
 * - IPv6 stops on an interface, by disable_ipv6 or an MTU under 1280, and its IPv6 routes go.
 * - An interface joins or leaves a VRF, and all its routes go, also those of its own addresses.
 * - A nexthop object goes, or its link loses the carrier, and the object's routes go.
 *
 * Linux does announce the end of an interface's IPv6 routes, unless skip_notify_on_dev_down is set.
 *
 * An event that concerns no route costs one lookup. All of them must be handled in order with the
 * routes' own notifications.
 */
#pragma once

#include "fwd/mirror/route/dependents.h"
#include "fwd/mirror/route/resync.h"
#include "fwd/mirror/route/route_message.h"
#include "fwd/mirror/route/select.h"

struct silent_deletions {
	struct route_selection *selection;
	struct resync *resync;

	struct dependents_index index;
	/* What has gone. Each is looked up once the announced deletions have been applied. */
	ARRAY(struct dependency) suspects;
};

void silent_deletions_destroy(struct silent_deletions *deletions);

/* Notes what the decoder's last route depends on. */
void silent_deletions_watch(struct silent_deletions *deletions, const struct route_table *table,
                            const struct route_message *decoder, const struct rib_route *route);

/* For notifications of links, addresses and nexthop objects. It ignores others. */
void silent_deletions_handle(struct silent_deletions *deletions, const struct nlmsghdr *message);

/* Drops the suspects that have no route left, which is the usual case. Returns how many remain. */
size_t silent_deletions_dismiss(struct silent_deletions *deletions);

/*
 * Looks up the first `count` suspects. Linux must have finished the changes that raised them, and
 * all notifications of those must have been applied.
 */
void silent_deletions_check(struct silent_deletions *deletions, size_t count);

/* Forgets all, before a resync that will show every route again. */
void silent_deletions_reset(struct silent_deletions *deletions);
