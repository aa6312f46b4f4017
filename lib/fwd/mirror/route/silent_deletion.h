/*
 * Finds the routes that Linux deletes without a notification, from the events that it does
 * announce.
 *
 *   Event                       Linux deletes                   This
 *   An interface goes down,     its routes; in IPv6 with a      removes them likewise, or resyncs
 * if or is removed               notification unless a sysctl    they are many or have several
 * nexthops says otherwise An IPv4 address goes        routes with it as source; with  resyncs if
 * any such route is left the last, the interface's all An interface joins a VRF    all its routes
 * the same A nexthop object goes, or   the object's routes             resyncs if any is left its
 * link loses the carrier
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
	/* What has gone, and is looked up once the deletions that Linux announces have been
	 * applied. */
	ARRAY(struct dependency) suspects;
};

void silent_deletions_destroy(struct silent_deletions *deletions);

/* Notes what the decoder's last route depends on. `is_held` says that it is in the RIB. */
void silent_deletions_watch(struct silent_deletions *deletions, const struct route_message *decoder,
                            const struct rib_route *route, bool is_held);

/* For notifications of links, IPv4 addresses and nexthop objects. It ignores others. */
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
